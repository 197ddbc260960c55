"""Whether Smart Turn v3.2 ends turns better than the words alone, and what it costs."""

import argparse
import itertools
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from device.answer.end_of_turn import shape_of
from device.answer.intents.grammar import Grammar
from device.asr.engines.moonshine import Moonshine
from device.asr.providers.local import LocalRecogniser
from device.asr.session import PRE_ROLL
from device.audio.convert import Floats
from device.audio.files import read_clip
from device.audio.ring_buffer import Samples
from device.core.policy import WAITS_MS
from device.hearing.detector import SpeechDetector
from device.hearing.silero import FRAME, Silero
from device.locales import get_locale
from device.messages.base import PER_MS, RATE
from device.messages.listening import Shape, Voiced
from device.settings.load import load
from device.system.models.store import VAD, ModelStore
from device.system.workers.onnx import open_session

PAUSE_MS = 200  # the shortest pause looked at, and how much of it Smart Turn hears
HESITATION_MS = 1500
FREE_MS = 1100  # a cloud takes this long to answer, so a shorter wait delays nothing
WINDOW, FFT, HOP, BANDS = 8 * RATE, 400, 160, 80
WAITS = WAITS_MS["normal"]


class SmartTurn:
    def __init__(self, path: Path) -> None:
        self._session = open_session(path)
        self._taper = np.hanning(FFT + 1)[:-1].astype(np.float32)
        # Slaney's mel scale, as in Whisper: linear to 1 kHz, which is 15 mels, then logarithmic.
        step = np.log(6.4) / 27
        mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, BANDS + 2)
        edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
        hertz = np.fft.rfftfreq(FFT, 1 / RATE)
        bands = [edges[n : n + 3] for n in range(BANDS)]
        self._bank = np.array([np.interp(hertz, b, (0, 2 / (b[2] - b[0]), 0)) for b in bands], np.float32)
        self.cpu_ms: list[tuple[float, float]] = []  # of the features, and of the model

    def __call__(self, audio: Floats) -> float:
        """The probability that the speaker has finished."""
        began = time.thread_time()
        audio = np.pad(audio[-WINDOW:], (max(0, WINDOW - len(audio)), 0))
        audio = np.pad((audio - audio.mean()) / np.sqrt(audio.var() + 1e-7), FFT // 2, mode="reflect")
        windows = np.lib.stride_tricks.sliding_window_view(audio, FFT)[::HOP][:-1]
        power = np.abs(np.fft.rfft(windows * self._taper)) ** 2
        mel = np.log10(np.maximum(np.einsum("bf,tf->bt", self._bank, power), 1e-10))
        features = (np.maximum(mel, mel.max() - 8) + 4) / 4
        prepared = time.thread_time()
        (output,) = self._session.run(None, {"input_features": features[None].astype(np.float32)})
        self.cpu_ms.append(((prepared - began) * 1000, (time.thread_time() - prepared) * 1000))
        return float(output.item())


class Silence(NamedTuple):
    ms: int | None  # None at the true end
    shape: Shape
    finished: float  # Smart Turn's probability


def longer(silence: Silence) -> int:
    return WAITS[silence.shape] if silence.finished >= 0.5 else WAITS[Shape.DANGLING]


def shorter(silence: Silence) -> int:
    if silence.finished < 0.5:
        return WAITS[silence.shape]
    return WAITS[Shape.UNSURE if silence.shape == Shape.DANGLING else Shape.COMPLETE]


RULES: dict[str, Callable[[Silence], int]] = {
    "words alone": lambda s: WAITS[s.shape],
    "Smart Turn may lengthen": longer,
    "it may lengthen, but not after COMPLETE": lambda s: (
        WAITS[s.shape] if s.shape == Shape.COMPLETE else longer(s)
    ),
    "it may shorten": shorter,
    "it may do both": lambda s: shorter(s) if s.finished >= 0.5 else longer(s),
    "Smart Turn alone": lambda s: WAITS[Shape.COMPLETE if s.finished >= 0.5 else Shape.DANGLING],
}


def silences(
    detector: SpeechDetector, clip: Samples, words: Callable[[Floats], Shape], smart_turn: SmartTurn
) -> Iterator[Silence]:
    """Every pause in a clip, and then its end."""
    clip = np.pad(clip, (0, 32 * FRAME - len(clip) % FRAME))
    voiced = [
        (event, detector.position - FRAME)
        for event in map(detector.feed, clip.reshape(-1, FRAME))
        if isinstance(event, Voiced)
    ]
    if not voiced:
        return
    # A pause lasts until the core learns that it is over, which is a little after the sound begins.
    gaps = [(a.end, (resumed - a.end) // PER_MS) for (a, _), (_, resumed) in itertools.pairwise(voiced)]
    audio, start = (clip / 32768).astype(np.float32), max(0, voiced[0][0].start - PRE_ROLL)
    for end, ms in [*(gap for gap in gaps if gap[1] >= PAUSE_MS), (voiced[-1][0].end, None)]:
        shape = words(audio[start : end + LocalRecogniser.capabilities.flush_after_ms * PER_MS])
        yield Silence(ms, shape, smart_turn(audio[start : end + PAUSE_MS * PER_MS]))


def report(name: str, found: list[Silence]) -> None:
    pauses, ends = [s for s in found if s.ms is not None], [s for s in found if s.ms is None]
    print(f"\n{name}: {len(pauses)} pauses, {len(ends)} ends")
    for label, some in (("pauses", pauses), ("ends", ends)):
        shapes = ", ".join(f"{n} {shape}" for shape, n in Counter(s.shape for s in some).most_common())
        print(f"- {label}: Smart Turn calls {sum(s.finished >= 0.5 for s in some)} finished; words: {shapes}")
    print(
        f"\n| rule | cut-offs | if every pause lasted {HESITATION_MS} ms | wait median / p95, ms "
        f"| ends that wait over {FREE_MS} ms |\n|---|---|---|---|---|"
    )
    for label, wait in RULES.items():
        cut = sum(wait(s) <= (s.ms or 0) for s in pauses)
        hesitant = sum(wait(s) <= HESITATION_MS for s in pauses)
        waits = [wait(s) for s in ends]
        median, p95 = np.percentile(waits, (50, 95), method="inverted_cdf")
        print(
            f"| {label} | {cut} | {hesitant} | {median:.0f} / {p95:.0f} | {sum(w > FREE_MS for w in waits)} |"
        )


def memory_mib() -> tuple[float, ...]:
    """The peak, and the present."""
    return tuple(
        int(n) / 1024 for n in re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", Path("/proc/self/status").read_text())
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path, help="holds orders-en, commands-en and turns-zh")
    parser.add_argument("model", type=Path, help="smart-turn-v3.2-cpu.onnx, from the pipecat-ai wheel")
    args = parser.parse_args()
    for path in (args.model, *(args.speech / name for name in ("orders-en", "commands-en", "turns-zh"))):
        if not path.exists():
            parser.error(f"there is no {path}")
    if not args.model.is_file():
        parser.error(f"{args.model} is a folder: name the .onnx file")
    settings = load(read_files=False).settings
    store = ModelStore(settings.models)
    vad = Silero(store.path(VAD))
    _, before = memory_mib()
    smart_turn = SmartTurn(args.model)
    for _ in range(3):
        smart_turn(np.random.default_rng(0).standard_normal(WINDOW, np.float32))
    peak, after = memory_mib()
    moonshine, grammar = Moonshine(store.path(get_locale("en").recogniser)), Grammar("en")

    def english(audio: Floats) -> Shape:
        text = moonshine.transcribe(audio)
        return shape_of(text, grammar.match(text))

    def examine(path: Path, words: Callable[[Floats], Shape]) -> list[Silence]:
        vad.reset()
        return list(silences(SpeechDetector(vad, settings.vad), read_clip(path), words, smart_turn))

    for name in ("orders-en", "commands-en"):
        paths = sorted((args.speech / name).glob("*.flac"))
        report(name, [silence for path in paths for silence in examine(path, english)])
    print("\nturns-zh, without words since Moonshine has no Chinese: Smart Turn at each pause and the end")
    for path in sorted(args.speech.glob("turns-zh/*.flac")):
        found = examine(path, lambda _: Shape.UNSURE)
        print(
            f"- {path.stem}:", ", ".join(f"{f'{s.ms} ms' if s.ms else 'end'} {s.finished:.2f}" for s in found)
        )
    features, model = np.median(smart_turn.cpu_ms, axis=0)
    print(f"\nMedian CPU per call: {features:.0f} ms for the features and {model:.0f} ms for the model")
    print(f"Memory added: {after - before:.0f} MiB, and {peak - before:.0f} MiB at the peak")


if __name__ == "__main__":
    main()
