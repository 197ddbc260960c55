"""Cut-offs against waiting, for each patience: the real detector, recogniser and core, in audio time.

The clock stands still while the recogniser works, so the result does not depend on the machine.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from device.asr.base import Recogniser, Transcript
from device.asr.probe import transcribe
from device.asr.session import PRE_ROLL
from device.audio.ring_buffer import Samples
from device.backends.base import TextStore
from device.backends.cascade.transcripts import TranscriptAnalyser, grammar_for
from device.bench.questions import BenchQuestion
from device.bench.summary import Document, spread
from device.core.conversation import Conversation
from device.core.policy import WAITS_MS, Policy
from device.hearing.detector import SpeechDetector
from device.hearing.silero import FRAME, Silero
from device.messages.base import PER_MS, RATE, Event, Tick
from device.messages.listening import Flush, Listen, Voiced
from device.messages.replying import Release
from device.settings.schema import Settings

TAIL = (max(ms for waits in WAITS_MS.values() for ms in waits.values()) + 1000) * PER_MS


@dataclass(frozen=True)
class TurnEnding:
    """Where the core ended the turn in one recording."""

    file: str
    heard: str
    at_ms: int  # the last speech before it did
    wait_ms: int
    lost_ms: int  # how much further the speech went; above 0, the speaker was cut off


class PatienceRun:
    """Runs recordings through each `turn.patience`, and counts the cut-offs and the waits."""

    def __init__(self, settings: Settings, vad: Silero, recogniser: Recogniser) -> None:
        self._settings, self._vad, self._recogniser = settings, vad, recogniser
        self._analyser = TranscriptAnalyser(grammar_for(settings), TextStore(), "", lambda: "")
        # Text comes only when asked for, whatever the recogniser could do live. No wake word is needed.
        self._policy = replace(
            Policy.of(settings, recogniser.capabilities.flush_after_ms, False), mode="open"
        )
        self._endings: dict[str, list[TurnEnding]] = {patience: [] for patience in WAITS_MS}
        self._files: list[str] = []

    def add(self, question: BenchQuestion) -> None:
        gain = 10 ** (self._settings.audio.input_gain_db / 20)
        clip = np.clip(question.clip * gain, -32768, 32767).astype(np.int16)
        clip = np.pad(clip, (0, TAIL + -(len(clip) + TAIL) % FRAME))
        self._vad.reset()
        detector = SpeechDetector(self._vad, self._settings.vad)
        events = [detector.feed(frame) or Tick() for frame in clip.reshape(-1, FRAME)]
        text = cache(partial(self._text, clip))  # the patiences ask at the same pauses
        found = {
            patience: self._play(question.name, replace(self._policy, wait_ms=waits), events, text)
            for patience, waits in WAITS_MS.items()
        }
        self._files.append(question.name)
        for patience, ending in found.items():
            self._endings[patience] += [ending] if ending else []

    def _text(self, clip: Samples, start: int, position: int, end: int) -> Transcript:
        return transcribe(self._recogniser, clip[start:position].tobytes(), "asr", speech=end - start)[0]

    def _play(
        self, name: str, policy: Policy, events: Sequence[Event], text: Callable[[int, int, int], Transcript]
    ) -> TurnEnding | None:
        core = Conversation(policy, 0.0)
        last_end = max((event.end for event in events if isinstance(event, Voiced)), default=0)
        start, end, words = 0, 0, ""
        for count, event in enumerate(events, 1):
            position, pending = count * FRAME, deque([event])
            end = event.end if isinstance(event, Voiced) else end
            while pending:
                for command in core.step(pending.popleft(), position / RATE):
                    match command:
                        case Listen():
                            start = max(0, command.start - PRE_ROLL)
                            read = self._analyser.for_turn(command)
                        case Flush():
                            result = text(start, command.position, command.end)
                            words = result.settled
                            pending.append(read(replace(result, covers=command.position, final=True)))
                        case Release():
                            ms = (end, position - end, last_end - end)
                            return TurnEnding(name, words, *(samples // PER_MS for samples in ms))
        return None

    def results(self) -> Document:
        patiences = {}
        for patience, endings in self._endings.items():
            ended = {ending.file for ending in endings}
            patiences[patience] = {
                "wait_ms": spread([ending.wait_ms for ending in endings if not ending.lost_ms]),
                "cut_offs": [vars(ending) for ending in endings if ending.lost_ms],
                "unheard": [file for file in self._files if file not in ended],
            }
        return {"recordings": len(self._files), "patience": patiences}
