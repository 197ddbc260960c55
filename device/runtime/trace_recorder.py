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
from device.audio.ring_buffer import RingBuffer
from device.backends.base import RecognitionInfo, TextStore
from device.core.conversation import Conversation
from device.core.policy import Policy
from device.diagnose.tracing.splitter import TraceSplitter, TurnSteps
from device.diagnose.tracing.stages import gaps_ms, stages_ms
from device.diagnose.tracing.store import TraceStore
from device.diagnose.tracing.traces import NEAR_MISS, UNANSWERED, Start, Summary, Words, encode
from device.messages.base import RATE, Command, Event
from device.messages.bounds import RateLimit
from device.messages.listening import Heard, Voiced
from device.messages.replying import Typed
from device.runtime.turn_record import TurnRecord
from device.settings.schema import PrivacySettings
from device.system.net.connect import connection_waits
from device.system.workers.threads import start_thread

log = logging.getLogger(__name__)

MOST_WAITING = 16  # jobs behind a slow disk; more are dropped
# The rate limit on traces of each unanswered outcome. It spares the flash card when a television is on.
BURST, REFILL_S = 10, 600.0
MOST_TEXTS, LONGEST_TEXT = 64, 500
LONGEST_AUDIO = 55 * RATE
FLUSH_S = 0.2  # the wait for the disk on closing
REPLY_THREADS = ("think", "speak")


class TraceRecorder:
    """Writes a trace of each turn. The event loop only queues the work, and a thread does the rest."""

    def __init__(
        self,
        state_dir: Path,
        boot: str,
        privacy: PrivacySettings,
        recognition: Callable[[], RecognitionInfo],
        texts: TextStore,
        microphone: RingBuffer,
        on_summary: Callable[[Summary], None] = lambda _: None,
    ) -> None:
        self.store, self.boot, self._privacy = TraceStore(state_dir), boot, privacy
        self._recognition, self._texts, self._microphone = recognition, texts, microphone
        self._on_summary = on_summary
        self._jobs: queue.Queue[Callable[[], None]] = queue.Queue(MOST_WAITING)
        self._splitter: TraceSplitter | None = None
        self._era = self._noted_era = 0  # counts the erasures, so that no older trace is written
        self._limits = {outcome: RateLimit(BURST, 1 / REFILL_S) for outcome in UNANSWERED}
        self._unanswered = 0

    def start(self, core: Conversation, policy: Policy) -> None:
        """Without this it records nothing, and can still erase."""
        self._splitter = TraceSplitter(core)
        self.reconfigure(policy)
        start_thread("traces", self._work)

    def reconfigure(self, policy: Policy) -> None:
        """Called on the loop, between turns."""
        self._policy: dict[str, Any] = msgspec.to_builtins(policy, str_keys=True)
        if self._splitter:
            self._splitter.rebase()

    def note(self, now: float, event: Event, commands: Sequence[Command], turn: TurnRecord | None) -> None:
        """Called on the loop after each step. `turn` is the turn that the step ended, if any."""
        if not (splitter := self._splitter):
            return
        if self._noted_era != self._era:  # one of the open turns may be the very request to erase
            self._noted_era = self._era
            splitter.abandon()
        try:
            ended = splitter.note(now, event, commands)
        except Exception:
            log.exception("Turns are no longer traced")
            self._splitter = None
            return
        for traced in (splitter.answering, *ended):
            if traced and not traced.notes:
                self._on_question_end(traced)
        for traced in ended:
            record = turn if traced.report else None
            self._enqueue(partial(self._finish, traced, record, self._noted_era, _now()))

    def recogniser(self) -> dict[str, str]:
        """The provider that heard the turn now being answered, if it was spoken."""
        traced = self._splitter and self._splitter.answering
        return dict(traced.notes.get("asr", {})) if traced else {}

    def near_miss(self, score: float, cutoff: float, own_voice: bool) -> None:
        if self._splitter:
            wake = {"score": round(score, 3), "cutoff": round(cutoff, 3)}
            summary = Summary(id="", time=_now(), outcome=NEAR_MISS, wake=wake, own_voice=own_voice)
            self._enqueue(partial(self._write, summary, b"", b"", self._era))

    def erase(self) -> None:
        self._era += 1
        self.store.erase()

    def flush(self, timeout_s: float = FLUSH_S) -> None:
        if self._splitter:
            done, deadline = threading.Event(), time.monotonic() + timeout_s
            with suppress(queue.Full):
                self._jobs.put(done.set, timeout=timeout_s)
                done.wait(deadline - time.monotonic())

    def _on_question_end(self, traced: TurnSteps) -> None:
        """Copies what the next utterance would overwrite."""
        asr, listen = self._recognition(), traced.listen
        traced.notes["policy"] = self._policy
        traced.notes["asr"] = {"asr": asr.provider} if listen else {}
        if not listen:
            return
        # If the stream has not opened yet, the whole wait counts as connecting.
        traced.notes["stream_s"] = float("inf") if asr.connect_ms is None else asr.connect_ms / 1000
        if self._privacy.trace_audio:
            start = max(0, listen.start - PRE_ROLL)
            end = max((step[1].end for step in traced.steps if isinstance(step[1], Voiced)), default=start)
            end = min(end + PRE_ROLL, start + LONGEST_AUDIO, self._microphone.end)
            self._enqueue(lambda: traced.notes.update(wav=wav(self._microphone.read(start, end).tobytes())))

    def _enqueue(self, job: Callable[[], None]) -> None:
        with suppress(queue.Full):
            self._jobs.put_nowait(job)

    def _work(self) -> None:
        while True:
            try:
                self._jobs.get()()
            except Exception:
                log.exception("A trace was lost")

    def _finish(self, traced: TurnSteps, turn: TurnRecord | None, era: int, when: str) -> None:
        summary = Summary(id="", time=when, outcome=traced.outcome, providers=traced.notes["asr"])
        if turn:
            report, connects = turn.report, connection_waits(REPLY_THREADS)
            stages = stages_ms(traced.steps, report, traced.notes.get("stream_s", 0.0), connects)
            summary.id, summary.kind, summary.failure = turn.id, turn.kind, turn.failure
            summary.providers = turn.providers
            summary.stages_ms, summary.timings_ms = stages, report.timings_ms
            summary.slowest = max(stages, key=stages.__getitem__) if any(stages.values()) else ""
            summary.gaps_ms = gaps_ms(traced.steps, report)
            summary.wasted_guesses, summary.pauses = report.wasted_guesses, report.pauses
        if self._privacy.trace_words:
            summary.words = self._words(traced, turn)
        policy = traced.notes["policy"]
        rest = encode([Start(policy, traced.core, traced.first, traced.whole), *traced.steps])
        self._write(summary, rest, traced.notes.get("wav", b""), era)

    def _words(self, traced: TurnSteps, turn: TurnRecord | None) -> Words:
        events = (event for _, event, _ in traced.steps[traced.first :])
        numbers = [event.text for event in events if isinstance(event, Heard | Typed)]
        latest = list(dict.fromkeys(numbers))[-MOST_TEXTS:]
        texts = {number: self._texts.get(number)[-LONGEST_TEXT:] for number in latest}
        return Words(turn.heard, turn.reply, texts) if turn else Words(texts=texts)

    def _write(self, summary: Summary, rest: bytes, sound: bytes, era: int) -> None:
        if era != self._era:
            return
        if not summary.id:
            self._unanswered += 1
            summary.id = f"{self.boot}-n{self._unanswered}"
        self._on_summary(summary)
        if summary.outcome not in UNANSWERED or self._limits[summary.outcome].take():
            self.store.put(summary, rest, sound, self._privacy, lambda: era == self._era)


def _now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")
