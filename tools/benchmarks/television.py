"""Whole conversations under other talk: python -m tools.benchmarks.television SPEECH_FOLDER

Each recording in vad-meetings loops under "okay nabu", a command from commands-en and a reply of 4 s. Then
come the costs: whether a person's second sentence is still heard, with and without that talk.

The real VAD, wake word and core run on a clock of samples, with no echo. The recogniser and the voice are
taken to answer at once, so add their time. The recogniser gets the person right, and finds sure words in
any other sound that it is sent. Levels are those of the loudest fifth of a recording's 20 ms frames.
"""

import argparse
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from device.audio.convert import Floats, to_samples
from device.audio.ring_buffer import Samples
from device.core.conversation import Conversation
from device.core.policy import Policy
from device.hearing.detector import SpeechDetector, speech_span
from device.hearing.silero import FRAME, Silero
from device.hearing.wake import WakeWord
from device.messages.base import RATE, Command, Event, Tick
from device.messages.listening import Flush, Heard, Listen, Shape, Trust
from device.messages.replying import Outcome, Pause, Played, Release, Report, Sounded
from device.settings.load import load
from device.settings.schema import Settings, VadSettings
from device.system.models.store import ModelStore

VOICE_DB, HISS_DB = -22, -65
REPLY_S, AFTER_S = 4, 14
OVER_THE_REPLY_S, AFTER_THE_REPLY_S = 2, 6  # from the command to a second sentence
LONGEST_S = 4  # a longer clip has a stray sound and a long silence in it
LATE_S = 1.5  # leaves half a second of the 2 s for the recogniser and the voice


class Cost(NamedTuple):
    name: str
    second_s: float
    softer_db: float = 0
    television: bool = False
    spoke_before: bool = False
    command: bool = False


COSTS = (
    Cost("quiet room, a follow-up", AFTER_THE_REPLY_S),
    Cost("quiet room, a follow-up 15 dB softer", AFTER_THE_REPLY_S, 15),
    Cost("quiet room, words over the reply, 6 dB softer", OVER_THE_REPLY_S, 6),
    Cost("a sentence before the wake word, a follow-up 6 dB softer", AFTER_THE_REPLY_S, 6, spoke_before=True),
    Cost("television, a command over the reply", OVER_THE_REPLY_S, television=True, command=True),
    Cost("television, a follow-up", AFTER_THE_REPLY_S, television=True),
)


class Scene(NamedTuple):
    sound: Samples
    command_end: int
    second: range = range(0)  # the samples of the person's second sentence
    second_is_command: bool = False


@dataclass
class Result:
    """What the core did. It stands in for the recogniser and the speaker, too."""

    scene: Scene
    wait_s: float = inf  # for the first sound; under zero, it cut the command off
    paused_s: float = 0
    outcomes: list[Outcome] = field(default_factory=list)
    second_heard: bool = False
    turns: int = 0
    listened_after: bool = False  # something went to the recogniser after the reply
    _playing: int | None = None
    _played_s: float = 0
    _paused: bool = False
    _start: int = 0

    def carry_out(self, command: Command, at: int) -> Iterator[Event]:
        match command:
            case Listen():
                self._start = command.start
                self.listened_after |= bool(self.outcomes)
            case Flush():
                yield self._recognise(command, at)
            case Release():
                self._playing, self._played_s = command.reply, 0
                self.turns += 1
                self.second_heard |= self._holds_second(at)
            case Pause():
                self._paused = command.on
            case Report():
                self._playing = None
                self.outcomes.append(command.outcome)

    def play(self, at: int) -> Iterator[Event]:
        if self._playing is None:
            return
        if self._paused:
            self.paused_s += FRAME / RATE * (not self.outcomes)
            return
        if not self._played_s:
            self.wait_s = min(self.wait_s, (at - self.scene.command_end) / RATE)
            yield Sounded(self._playing, at / RATE)
        self._played_s += FRAME / RATE
        if self._played_s >= REPLY_S:
            yield Played(self._playing, at / RATE)

    def _holds_second(self, at: int) -> bool:
        second = self.scene.second
        return bool(second) and self._start < second.start + RATE // 5 and at > second.stop - RATE // 5

    def _recognise(self, flush: Flush, at: int) -> Heard:
        end = self.scene.command_end - RATE // 5
        if self._start < end:
            whole = command = at > end
        else:
            whole = self._holds_second(at)
            command = whole and self.scene.second_is_command
        shape = Shape.COMPLETE if whole else Shape.UNSURE
        return Heard(flush.turn, flush.turn if whole else at, at, True, shape, command, trust=Trust.SURE)


def at_level(sound: Floats, db: float) -> Floats:
    power = np.sort((sound[: len(sound) // 320 * 320].reshape(-1, 320) ** 2).mean(axis=1))
    scaled: Floats = sound * (32768 * 10 ** (db / 20) / np.sqrt(power[-len(power) // 5 :].mean()))
    return scaled


class Stage:
    def __init__(self, folder: Path, vad: Silero, under_db: float, before_s: int, seed: int) -> None:
        def voices(pattern: str) -> Iterator[Floats]:
            for path in sorted(folder.glob(pattern)):
                clip = soundfile.read(path, dtype="int16")[0]
                start, end = speech_span(vad, VadSettings(), clip) or (0, len(clip))
                yield at_level(clip[start:end].astype(np.float32), VOICE_DB)

        self._chance, self._before = random.Random(seed), before_s * RATE
        self._words = list(voices("wake-micro/okay-*.flac"))
        self._commands = [one for one in voices("commands-en/*.flac") if len(one) < LONGEST_S * RATE]
        self._hiss = np.random.default_rng(seed).normal(0, 32768 * 10 ** (HISS_DB / 20), 10 * RATE)
        self.meetings = [
            at_level(soundfile.read(path, dtype="float32")[0], VOICE_DB - under_db)
            for path in sorted(folder.glob("vad-meetings/*.flac"))
        ]

    def scene(self, talk: Floats, cost: Cost | None = None) -> Scene:
        chance = self._chance
        gap = np.zeros(round(chance.uniform(0.1, 0.5) * RATE))
        said = np.concatenate([chance.choice(self._words), gap, chance.choice(self._commands)])
        sound, end = np.pad(said, (self._before, AFTER_S * RATE)), self._before + len(said)
        room = self._hiss if cost and not cost.television else talk
        sound += np.resize(np.roll(room, chance.randrange(len(room))), len(sound))
        if not cost:
            return Scene(to_samples(sound.astype(np.float32)), end)
        if cost.spoke_before:
            earlier = chance.choice(self._commands)
            sound[RATE : RATE + len(earlier)] += earlier
        second, start = chance.choice(self._commands), end + round(cost.second_s * RATE)
        sound[start : start + len(second)] += second * 10 ** (-cost.softer_db / 20)
        span = range(start, start + len(second))
        return Scene(to_samples(sound.astype(np.float32)), end, span, cost.command)


def play(scene: Scene, settings: Settings, vad: Silero, woke: Callable[[Samples], bool]) -> Result | None:
    """None if it never woke."""
    vad.reset()
    detector, core = SpeechDetector(vad, settings.vad), Conversation(Policy.of(settings, 100, False), 0)
    woken, result = False, Result(scene)
    for frame in scene.sound[: len(scene.sound) // FRAME * FRAME].reshape(-1, FRAME):
        events: list[Event] = [detector.feed(frame) or Tick()]
        at = detector.position
        if not woken and (woken := woke(frame)):
            events.append(detector.wake())
        events += result.play(at)
        while events:
            for command in core.step(events.pop(0), at / RATE):
                events += result.carry_out(command, at)
        detector.focus.engaged = core.state(at / RATE) != "idle"
    return result if woken else None


def report(results: list[Result | None]) -> str:
    woken = [result for result in results if result]
    waits = np.array([min(result.wait_s, AFTER_S) for result in woken])
    median, p90 = np.percentile(waits, [50, 90])
    cancelled = sum(result.outcomes[:1] != [Outcome.ANSWERED] for result in woken)
    return (
        f"{len(woken)} of {len(results)} woke it. The reply began {median:.2f} s after the command "
        f"(p90 {p90:.2f}); {(waits > LATE_S).sum()} took over {LATE_S} s and {(waits < 0).sum()} were cut.\n"
        f"Talk cancelled {cancelled} replies, and paused {sum(one.paused_s > 0 for one in woken)} "
        f"for at most {max(one.paused_s for one in woken):.1f} s. After the reply it reached the recogniser "
        f"in {sum(one.listened_after for one in woken)}; it got an answer in "
        f"{sum(one.turns > 1 for one in woken)}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--each", type=int, default=6, help="commands for each meeting")
    parser.add_argument("--cost-each", type=int, default=2, help="the same, for each cost")
    parser.add_argument("--under-db", type=float, default=10)
    parser.add_argument("--before-s", type=int, default=16, help="talk before the wake word")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    settings = load(Path("/dev/null"), ["listen.mode=wake"]).settings
    vad = Silero(ModelStore(settings.models).path("silero-vad"))
    stage = Stage(args.folder, vad, args.under_db, args.before_s, args.seed)

    def run(each: int, cost: Cost | None = None) -> list[Result | None]:
        scenes = (stage.scene(talk, cost) for talk in stage.meetings for _ in range(each))
        return [play(scene, settings, vad, WakeWord(settings.listen).feed) for scene in scenes]

    print(report(run(args.each)))
    for cost in COSTS if args.cost_each else ():
        woken = [result for result in run(args.cost_each, cost) if result]
        print(f"{cost.name}: {sum(one.second_heard for one in woken)} of {len(woken)} heard whole")


if __name__ == "__main__":
    main()
