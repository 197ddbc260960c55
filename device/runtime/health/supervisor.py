"""Detects a stuck or crashed thread or child process, reports it, and has it replaced.

It counts its own checks, never the time between them, so that a suspended or overloaded machine is not
mistaken for a stuck thread.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from math import inf

from device.hearing.capture_thread import CaptureThread
from device.runtime.components import Components
from device.runtime.health.problems import Problems
from device.runtime.pipeline import Pipeline
from device.system.workers import worker
from device.system.workers.threads import RestartableThread, Thread

log = logging.getLogger(__name__)

USUAL_S, SUSPICIOUS_S = 0.5, 0.25  # between checks
MISSES = 4  # so a fault is noticed after 1 to 1.5 s, and a hung child after 1.75 s at most
STALLED_CHECKS = 5
SPINNING_S = 0.15  # of processor time without progress; a step takes far less
SHOWN_S = 5.0  # how long health reports a failure, however quick the recovery
MOST_RECOVERIES, WITHIN_S = 5, 60.0
MOST_ABANDONED = 8


class _ThreadWatch:
    """`progress` changes as long as the thread works, and is None while it has nothing to do."""

    def __init__(self, owner: Pipeline | CaptureThread, progress: Callable[[], int | None]) -> None:
        self.owner, self._progress = owner, progress
        self.seen: int | None = None  # the progress at the last check, if it had work then
        self._used_s = inf
        self._misses = self._asleep = 0

    def stuck(self) -> bool:
        """Whether it sleeps with work pending, or spins. Waiting for a processor counts as neither."""
        seen, self.seen = self.seen, self._progress()
        if self.seen is None:
            return False
        task = worker.task_state("self", self.owner.thread.native_id)
        if seen != self.seen:
            self._misses, self._asleep, self._used_s = 0, 0, task.used_s if task else inf
        else:
            self._misses += 1
        self._asleep = 0 if task and task.held_up else self._asleep + 1
        spinning = task is not None and task.used_s - self._used_s >= SPINNING_S
        return self._misses >= MISSES and (spinning or self._asleep >= MISSES)


class Supervisor:
    """Restarts the event loop, the capture thread and child processes, and gives up if they keep failing."""

    def __init__(self, pipeline: Pipeline, components: Components, wake: Callable[[], None]) -> None:
        self._pipeline, self._components, self._wake = pipeline, components, wake
        capture = components.capture
        self._watches = (
            _ThreadWatch(pipeline, lambda: pipeline.steps if pipeline.behind else None),
            _ThreadWatch(components.hearing, lambda: capture.ring.end if capture.behind else None),
        )
        self._lock = threading.Lock()
        self._recoveries: deque[float] = deque(maxlen=MOST_RECOVERIES)
        self._abandoned: list[RestartableThread] = []
        self._shown = ("", -inf)
        self._counts, self._still = (0, 0, 0), 0
        self._checked_at, self._suspicious = -inf, False
        self.gave_up = False

    def start(self) -> None:
        threading.excepthook = self._on_crash
        RestartableThread.may_restart = self._tolerate

    @property
    def stalled(self) -> bool:
        return self._still >= STALLED_CHECKS

    @property
    def pause_s(self) -> float:
        due = self._checked_at + (SUSPICIOUS_S if self._suspicious else USUAL_S)
        return max(0.0, due - time.monotonic())

    def problems(self) -> Problems:
        message, until = self._shown
        found = [("thread_failed", message)] if time.monotonic() < until else []
        return found + [("child_down", problem) for one in worker.running() if (problem := one.problem)]

    def check(self) -> bool:
        """Returns whether audio and events have moved since the last check."""
        if (now := time.monotonic()) < self._checked_at + SUSPICIOUS_S:
            return False
        self._checked_at, components = now, self._components
        for watch in self._watches:
            if watch.stuck():
                self._replace(watch)
        suspects = [one.check(MISSES) for one in worker.running()]
        self._suspicious = any(suspects) or any(watch.seen is not None for watch in self._watches)
        counts = (components.detector.position, components.mixer.blocks, self._pipeline.steps)
        if moved := all(new > old for new, old in zip(counts, self._counts, strict=True)):
            self._counts = counts
        self._still = 0 if moved else self._still + 1
        return moved

    def _replace(self, watch: _ThreadWatch) -> None:
        stuck = watch.owner.thread
        watch.seen = None
        log.error("The thread %s is stuck%s", stuck.name, stuck.where())
        self._abandoned = [*filter(RestartableThread.is_alive, self._abandoned), stuck]
        if len(self._abandoned) > MOST_ABANDONED or not self._may_recover():
            self._give_up()
            return
        self._show(f'The thread "{stuck.name}" was stuck, and has been replaced.')
        watch.owner.thread = stuck.replace()

    def _tolerate(self, thread: Thread, error: BaseException | None) -> bool:
        if thread.critical and not self._may_recover():
            return False
        log.error("The thread %s broke", thread.name, exc_info=error)
        self._show(f'The thread "{thread.name}" broke ({type(error).__name__}). See the log.')
        return True

    def _on_crash(self, crash: threading.ExceptHookArgs) -> None:
        if isinstance(crash.thread, Thread) and not crash.thread.critical:
            self._tolerate(crash.thread, crash.exc_value)
        else:
            log.critical("A thread has died", exc_info=crash.exc_value)
            self._give_up()

    def _may_recover(self) -> bool:
        with self._lock:
            now = time.monotonic()
            if allowed := len(self._recoveries) < MOST_RECOVERIES or now - self._recoveries[0] > WITHIN_S:
                self._recoveries.append(now)
            return allowed

    def _give_up(self) -> None:
        log.critical("Earshot cannot recover from that, and stops so that systemd can restart it")
        self.gave_up = True
        self._wake()

    def _show(self, message: str) -> None:
        self._shown = (message, time.monotonic() + SHOWN_S)
        self._wake()
