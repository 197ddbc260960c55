"""Makes a trace of each turn. The loop only hands things over: a thread of its own does the rest."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from device.asr.session import PRE_ROLL
from device.audio.convert import wav
from device.core.conversation import Conversation
from device.core.policy import Policy
from device.diagnose.tracing import format as traces
from device.diagnose.tracing.format import Start, Summary, Words
from device.diagnose.tracing.splitter import TraceSplitter, TurnSteps
from device.diagnose.tracing.stages import gaps_ms, stages_ms
from device.diagnose.tracing.store import TraceStore
from device.messages.base import RATE, Command, Event
from device.messages.listening import Heard, Voiced
from device.messages.replying import Typed
from device.runtime.components import Components
from device.runtime.turn_record import TurnRecord
from device.settings.schema import PrivacySettings
from device.system.net import connect as waits
from device.system.workers.threads import start_thread

log = logging.getLogger(__name__)

MOST_WAITING = 16  # jobs behind a slow disk; more are dropped
BURST, REFILL_S = 10, 600.0  # of each outcome that is no turn: this many at once, then one in that time
MOST_TEXTS, LONGEST_TEXT = 64, 500
LONGEST_AUDIO = 55 * RATE
REPLY_THREADS = ("think", "speak")


class TraceRecorder:
    def __init__(
        self, parts: Components, state_dir: Path, boot: str, privacy: Callable[[], PrivacySettings]
    ) -> None:
        self._parts, self._boot, self._privacy = parts, boot, privacy
        self.shelf = TraceStore(state_dir)
        self.on_summary: Callable[[Summary], None] | None = None
        self._jobs: queue.Queue[Callable[[], None]] = queue.Queue(MOST_WAITING)
        self._cutter: TraceSplitter | None = None
        self._era = self._noted_era = 0  # how often everything has been erased
        self._spent_until: dict[str, float] = {}
        self._asides = 0

    def start(self, core: Conversation, policy: Policy) -> None:
        """Without this it records nothing, and can still erase."""
        self._cutter = TraceSplitter(core)
        self.retune(policy)
        start_thread("traces", self._work)

    def retune(self, policy: Policy) -> None:
        """From the loop, between turns. A copy is kept, since the policy is changed in place."""
        self._policy: dict[str, Any] = msgspec.to_builtins(policy, str_keys=True)
        if self._cutter:
            self._cutter.rebase()

    def note(self, now: float, event: Event, commands: Sequence[Command], turn: TurnRecord | None) -> None:
        """From the loop, once a step has been carried out. `turn` is the one that it ended."""
        if not (cutter := self._cutter):
            return
        if self._noted_era != self._era:  # one of the open turns may be the very request to erase
            self._noted_era = self._era
            cutter.abandon()
        try:
            ended = cutter.note(now, event, commands)
        except Exception:
            log.exception("Turns are no longer traced")
            self._cutter = None
            return
        for take in (cutter.answering, *ended):
            if take and not take.notes:
                self._question_over(take)
        for take in ended:
            record = turn if take.report else None
            self._later(partial(self._finish, take, record, self._noted_era, _now()))

    def recogniser(self) -> dict[str, str]:
        """The provider that heard the turn now being answered, if it was spoken."""
        take = self._cutter and self._cutter.answering
        return dict(take.notes.get("asr", {})) if take else {}

    def near_miss(self, score: float, cutoff: float, own_voice: bool) -> None:
        if self._cutter:
            wake = {"score": round(score, 3), "cutoff": round(cutoff, 3)}
            summary = Summary(id="", time=_now(), outcome=traces.NEAR_MISS, wake=wake, own_voice=own_voice)
            self._later(partial(self._keep, summary, b"", b"", self._era))

    def erase(self) -> None:
        self._era += 1
        self.shelf.erase()

    def flush(self, timeout_s: float) -> None:
        if self._cutter:
            done, deadline = threading.Event(), time.monotonic() + timeout_s
            with suppress(queue.Full):
                self._jobs.put(done.set, timeout=timeout_s)
                done.wait(deadline - time.monotonic())

    def _question_over(self, take: TurnSteps) -> None:
        """What the next utterance would overwrite."""
        asr, listen = self._parts.backend.recognition(), take.listen
        take.notes["policy"] = self._policy
        take.notes["asr"] = {"asr": asr.provider} if listen else {}
        if not listen:
            return
        # A stream that has yet to open has been the whole wait.
        take.notes["stream_s"] = float("inf") if asr.connect_ms is None else asr.connect_ms / 1000
        if self._privacy().trace_audio:
            start = max(0, listen.start - PRE_ROLL)
            end = max((step[1].end for step in take.steps if isinstance(step[1], Voiced)), default=start)
            end = min(end + PRE_ROLL, start + LONGEST_AUDIO, self._parts.capture.ring.end)
            ring = self._parts.capture.ring
            self._later(lambda: take.notes.update(wav=wav(ring.read(start, end).tobytes())))

    def _later(self, job: Callable[[], None]) -> None:
        with suppress(queue.Full):
            self._jobs.put_nowait(job)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get()()
            except Exception:
                log.exception("A trace was lost")

    def _finish(self, take: TurnSteps, turn: TurnRecord | None, era: int, when: str) -> None:
        summary = Summary(id="", time=when, outcome=take.outcome, providers=take.notes["asr"])
        if turn:
            report, dials = turn.report, waits.of_threads(REPLY_THREADS)
            stages = stages_ms(take.steps, report, take.notes.get("stream_s", 0.0), dials)
            summary.id, summary.kind, summary.failure = turn.id, turn.kind, turn.failure
            summary.providers = turn.providers
            summary.stages_ms, summary.timings_ms = stages, report.timings_ms
            summary.slowest = max(stages, key=stages.__getitem__) if any(stages.values()) else ""
            summary.gaps_ms = gaps_ms(take.steps, report)
            summary.wasted_guesses, summary.pauses = report.wasted_guesses, report.pauses
        if self._privacy().trace_words:
            summary.words = self._words(take, turn)
        policy = take.notes["policy"]
        rest = traces.encode([Start(policy, take.core, take.first, take.whole), *take.steps])
        self._keep(summary, rest, take.notes.get("wav", b""), era)

    def _words(self, take: TurnSteps, turn: TurnRecord | None) -> Words:
        events = (event for _, event, _ in take.steps[take.first :])
        numbers = [event.text for event in events if isinstance(event, Heard | Typed)]
        latest = list(dict.fromkeys(numbers))[-MOST_TEXTS:]
        texts = {number: self._parts.texts.get(number)[-LONGEST_TEXT:] for number in latest}
        return Words(turn.heard, turn.reply, texts) if turn else Words(texts=texts)

    def _keep(self, summary: Summary, rest: bytes, sound: bytes, era: int) -> None:
        if era != self._era:
            return
        if not summary.id:
            self._asides += 1
            summary.id = f"{self._boot}-n{self._asides}"
        if on_summary := self.on_summary:
            on_summary(summary)
        if summary.outcome not in traces.UNANSWERED or self._affordable(summary.outcome):
            self.shelf.put(summary, rest, sound, self._privacy(), lambda: era == self._era)

    def _affordable(self, outcome: str) -> bool:
        """A television must not wear the flash out."""
        now = time.monotonic()
        until = max(now, self._spent_until.get(outcome, now)) + REFILL_S
        if affordable := until - now <= BURST * REFILL_S:
            self._spent_until[outcome] = until
        return affordable


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")
