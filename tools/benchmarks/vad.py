"""The product's Detector on real recordings: accuracy, the fade after long noise, and idling."""

import argparse
import copy
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from device.asr.session import PRE_ROLL
from device.audio.convert import Floats, to_samples
from device.audio.files import read_clip
from device.audio.ring_buffer import Samples
from device.hearing.detector import SpeechDetector
from device.hearing.silero import FRAME, Silero
from device.messages.base import PER_MS, RATE
from device.messages.listening import Voiced
from device.settings.load import load
from device.settings.schema import VadSettings
from device.system.models.store import VAD, ModelStore

BRIDGES_MS = (0, 300, 800)
NOISES_DB = {
    "compressor-motor": -50,
    "running-tap": -50,
    "exercise-bike": -50,
    "kitchen": -50,
    "jazz-guitar": -35,
}
SPEECH_DB = {"quiet": -45, "normal": -26}
RESETS_S = ((0, 0), (30, 0), (30, 1), (30, 2), (30, 5), (30, 10))  # idle_reset_s, quiet_reset_s
APART = 36 * FRAME  # between the starts of commands, so that they meet every phase of the resets
SILERO_LAG = 2 * FRAME  # from the start of a word to the first frame that Silero calls speech
TURN_GAP = 800 * PER_MS
IDLE_S = 60


class Model(Silero):
    """Counts its calls, and its copies share one session."""

    calls = 0

    def __call__(self, frame: Floats) -> float:
        self.calls += 1
        return super().__call__(frame)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Model":
        clone = copy.copy(self)
        vars(clone).update({k: v.copy() for k, v in vars(self).items() if isinstance(v, np.ndarray)})
        return clone

    def detector(self, settings: VadSettings) -> SpeechDetector:
        self.reset()
        self.calls = 0
        return SpeechDetector(self, settings)


class Hit(NamedTuple):
    delay_ms: float  # from the first word to the first Voiced
    clipped: bool  # the recogniser's audio would begin after the first word does


def frames(samples: Samples) -> Samples:
    return samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)


def at_level(samples: Samples, dbfs: float) -> Floats:
    floats = samples.astype(np.float32)
    return floats * np.float32(32768 * 10 ** (dbfs / 20) / np.sqrt(np.mean(floats**2)))


def voiced(detector: SpeechDetector, samples: Samples, idle_reset_s: float = 0) -> Iterator[Voiced]:
    period = round(idle_reset_s * RATE / FRAME)
    for frame in frames(samples):
        if period and detector.position // FRAME % period == period - 1:
            detector.request_reset()
        if isinstance(event := detector.feed(frame), Voiced):
            yield event


def show(title: str, header: str, rows: list[list[object]]) -> None:
    lines: list[Sequence[object]] = [header.split("|"), ["---"] * (header.count("|") + 1), *rows]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n", flush=True)


def on_off(gate: bool) -> str:
    return "on" if gate else "off"


def accuracy(model: Model, folder: Path, settings: VadSettings) -> None:
    segments = defaultdict(list)
    for line in (folder / "segments.tsv").read_text().splitlines():
        name, start, end = line.split("\t")
        segments[name].append((float(start), float(end)))
    rows: list[list[object]] = []
    for gate in (True, False):
        truths, marks = [], []
        for path in sorted(folder.glob("*.flac")):
            clip, detector = read_clip(path), model.detector(replace(settings, energy_gate=gate))
            middles = (np.arange(len(clip) // FRAME) + 0.5) * FRAME / RATE
            truths += [any(a <= at < b for a, b in segments[path.name]) for at in middles]
            marks.append(np.array([isinstance(detector.feed(frame), Voiced) for frame in frames(clip)]))
        for bridge_ms in BRIDGES_MS:
            found = np.concatenate([bridged(mark, bridge_ms) for mark in marks])
            right = np.sum(found & truths)
            rows.append([on_off(gate), bridge_ms, f"{right / found.sum():.3f}", f"{right / sum(truths):.3f}"])
    show("Frames of 32 ms against the labels", "gate|gaps bridged up to, ms|precision|recall", rows)


def bridged(marks: Any, bridge_ms: int) -> Any:
    filled = marks.copy()
    for a, b in itertools.pairwise(np.flatnonzero(marks)):
        if (b - a - 1) * FRAME <= bridge_ms * PER_MS:
            filled[a:b] = True
    return filled


def words_only(model: Model, clip: Samples) -> Samples:
    """Cut by bare Silero on the clean clip, or the clip's own hiss would announce the first word."""
    model.reset()
    speech = np.flatnonzero([model(frame.astype(np.float32)) >= 0.5 for frame in frames(clip)])
    return clip[max(0, speech[0] * FRAME - SILERO_LAG) : (speech[-1] + 1) * FRAME]


def after_noise(
    detector: SpeechDetector, noise: Floats, commands: list[Samples], noise_s: int, idle_reset_s: float
) -> Iterator[tuple[str, Hit | None]]:
    """Each command is heard by a copy of the detector, so that none refreshes it for the next."""

    def stretch(length: int) -> Floats:
        return noise.take(np.arange(detector.position, detector.position + length), mode="wrap")

    for number, command in enumerate(commands):
        list(voiced(detector, to_samples(stretch(APART if number else noise_s * RATE)), idle_reset_s))
        for level, dbfs in SPEECH_DB.items():
            clone, speech = copy.deepcopy(detector), np.pad(at_level(command, dbfs), (0, 8 * FRAME))
            first = next(voiced(clone, to_samples(speech + stretch(len(speech)))), None)
            delay_ms = (clone.position - detector.position) / PER_MS
            yield level, Hit(delay_ms, first.start - PRE_ROLL > detector.position) if first else None


def read_noises(speech: Path) -> list[Floats]:
    return [at_level(read_clip(speech / f"room-noise/{name}.flac"), db) for name, db in NOISES_DB.items()]


def fade(model: Model, speech: Path, settings: VadSettings, noise_s: int) -> None:
    commands = [words_only(model, read_clip(path)) for path in sorted(speech.glob("commands-en/*.flac"))]
    noises = read_noises(speech)
    rows: dict[str, list[list[object]]] = defaultdict(list)
    for (idle_s, quiet_s), gate in itertools.product(RESETS_S, (True, False)):
        chosen = replace(settings, quiet_reset_s=quiet_s, energy_gate=gate)
        runs = [list(after_noise(model.detector(chosen), n, commands, noise_s, idle_s)) for n in noises]
        for level in SPEECH_DB:
            missed = [run.count((level, None)) for run in runs]
            hits = [hit for run in runs for which, hit in run if hit and which == level]
            delays = np.percentile([hit.delay_ms for hit in hits], (50, 95)) if hits else ()
            rows[level].append(
                [
                    *(idle_s or "none", quiet_s or "none", on_off(gate)),
                    f"{sum(missed)} ({', '.join(map(str, missed))})",
                    " / ".join(f"{ms:.0f}" for ms in delays),
                ]
            )
    print("\nNoises:", ", ".join(f"{name} at {db} dBFS" for name, db in NOISES_DB.items()))
    for level, dbfs in SPEECH_DB.items():
        show(
            f"{len(commands) * len(noises)} {level} commands ({dbfs} dBFS) after {noise_s} s of noise",
            "idle reset, s|quiet reset, s|gate|missed (by noise)|onset median / p95, ms",
            rows[level],
        )


def first_word(model: Model, speech: Path, settings: VadSettings) -> None:
    """On the clips with word times, since Silero's own start is sometimes a click before the words."""
    timed = json.loads((speech / "race.json").read_text())
    clips = [read_clip(speech / n)[round(w[0][1] * RATE) : round(w[-1][2] * RATE)] for n, w in timed.items()]
    results = [
        result
        for noise in read_noises(speech)
        for result in after_noise(model.detector(settings), noise, clips, IDLE_S, settings.idle_reset_s)
    ]
    rows: list[list[object]] = []
    for level in SPEECH_DB:
        hits = [hit for which, hit in results if hit and which == level]
        delays = " / ".join(f"{ms:.0f}" for ms in np.percentile([hit.delay_ms for hit in hits], (50, 95)))
        rows.append(
            [level, len(hits), results.count((level, None)), delays, sum(hit.clipped for hit in hits)]
        )
    show(
        f"The first word with the settings in force, after {IDLE_S} s of each noise",
        "speech|heard|missed|onset median / p95, ms|first word clipped",
        rows,
    )


def turns(events: Iterator[Voiced]) -> int:
    ends = [-TURN_GAP, *(event.end for event in events)]
    return sum(b - a >= TURN_GAP for a, b in itertools.pairwise(ends))


def idle(model: Model, folder: Path, settings: VadSettings) -> None:
    cases = [
        replace(settings, quiet_reset_s=quiet_s, energy_gate=gate)
        for quiet_s, gate in ((2, True), (2, False), (5, True), (0, True))
    ]
    paths, rows = sorted(folder.glob("*.flac")), list[list[object]]()
    events = [read_clip(path) for path in paths if path.name.startswith("event-")]
    sounds = {
        f"{path.stem}, {db} dBFS": to_samples(np.resize(at_level(read_clip(path), db), IDLE_S * RATE))
        for path in paths
        if not path.name.startswith("event-")
        for db in (-50, -35)
    }
    sounds[f"{len(events)} single sounds"] = np.concatenate([np.pad(one, (3 * RATE, 0)) for one in events])
    for name, sound in sounds.items():
        counts, calls = [], []
        for case in cases:
            counts.append(turns(voiced(model.detector(case), sound, settings.idle_reset_s)))
            calls.append(model.calls)
        rows.append([name, f"{1 - calls[0] / calls[1]:.0%}", *counts])
    columns = "|".join(
        f"quiet reset {c.quiet_reset_s or 'none'}, gate {on_off(c.energy_gate)}" for c in cases
    )
    show(f"False starts in {IDLE_S} s of each noise", f"noise|frames that the gate saves|{columns}", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="holds vad-meetings, commands-en, room-noise, race.json")
    parser.add_argument("--noise-s", type=int, default=300, help="how much noise comes before the commands")
    parser.add_argument("--only", choices=("accuracy", "fade", "first-word", "idle"))
    args = parser.parse_args()
    for name in ("vad-meetings", "commands-en", "room-noise", "race.json"):
        if not (args.speech / name).exists():
            parser.error(f"{args.speech} has no {name}")
    settings = load(read_files=False).settings
    model = Model(ModelStore(settings.models).path(VAD))
    if args.only in (None, "accuracy"):
        accuracy(model, args.speech / "vad-meetings", settings.vad)
    if args.only in (None, "idle"):
        idle(model, args.speech / "room-noise", settings.vad)
    if args.only in (None, "first-word"):
        first_word(model, args.speech, settings.vad)
    if args.only in (None, "fade"):
        fade(model, args.speech, settings.vad, args.noise_s)


if __name__ == "__main__":
    main()
