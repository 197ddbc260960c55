"""Catches, false wakes and delay of each bundled wake word: python -m tools.benchmarks.wake SPEECH_FOLDER

A clip whose name starts with the word, such as hey-jarvis-1.flac, holds it once. A clip named after
the word's last part alone (jarvis-1.flac) is left out for that word. All others must not wake it.
Each kind is played as one stream, with no reset and no gap. With `--reverb`, each clip is at -35 dBFS
across that room.
"""

import argparse
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from device.asr.base import Recogniser
from device.asr.engines.moonshine import LEVEL, levelled
from device.asr.registry import recogniser_from
from device.audio.convert import to_samples
from device.audio.ring_buffer import RingBuffer
from device.backends.cascade import MOONSHINE_CHILD
from device.hearing.wake import WakeWord, bundled
from device.hearing.wake_check import WakeCheck
from device.settings.load import load
from device.settings.schema import ListenSettings

RATE, FRAME = 16_000, 512
Samples = NDArray[np.int16]


def word_end(clip: Samples) -> int:
    """The last loud 10 ms in the clip's loudest 0.9 s. In a noisy clip this comes out late."""
    power = (clip[: len(clip) // 160 * 160].astype(float).reshape(-1, 160) ** 2).mean(axis=1)
    start = int(np.convolve(np.sqrt(power), np.hanning(90), "valid").argmax())
    word = power[start : start + 90]
    floor = min(word.max() / 10, max(word.max() / 300, 5 * float(np.percentile(power, 30))))
    return (start + int(np.flatnonzero(word >= floor)[-1]) + 1) * 160


def fires(settings: ListenSettings, clips: list[Samples], recogniser: Recogniser | None = None) -> list[int]:
    """The position of each wake. With a recogniser, doubtful ones get its second check."""
    word, stream = WakeWord(settings), np.concatenate([*clips, np.zeros(RATE, np.int16)])
    ring, wakes = RingBuffer(4 * RATE), []
    check = WakeCheck(word, ring, recogniser.score_phrase if recogniser else lambda phrase, pcm: None)
    for at in range(0, len(stream), FRAME):
        ring.write(frame := stream[at : at + FRAME])
        if (ago := check.wakes(frame, ring.end)) is not None:
            wakes.append(ring.end - ago)
        if check.checking:
            check.checking.join()
    return wakes


def across(room: Path, clip: Samples) -> Samples:
    """With a microphone's hiss, at -70 dBFS."""
    response, rate = soundfile.read(room)
    response = soxr.resample(response, rate, RATE)
    size = 1 << (len(clip) + len(response)).bit_length()
    wet = np.fft.irfft(np.fft.rfft(clip / 32768, size) * np.fft.rfft(response, size))[: len(clip)]
    level = levelled(wet.astype(np.float32)) * (32768 * 10 ** (-35 / 20) / LEVEL)
    return to_samples(level + np.random.default_rng(1).normal(0, 10, len(clip)))


def measure(settings: ListenSettings, clips: dict[str, Samples], recogniser: Recogniser | None) -> bool:
    name = settings.wake_word.replace("_", "-")
    own = [clip for stem, clip in clips.items() if stem.startswith(name)]
    others = [clip for stem, clip in clips.items() if not stem.startswith((name, name.split("-")[-1]))]
    wakes, start, delays = fires(settings, own, recogniser), 0, []
    for clip in own:
        end = start + word_end(clip)
        delays += [(at - end) * 1000 // RATE for at in wakes if abs(at - end) < 0.7 * RATE][:1]
        start += len(clip)
    # Clips of any other speech, begun at full voice right where the word ends.
    talk = [clip[max(0, int(np.abs(clip).argmax()) - 1600) :][: 2 * RATE] for clip in others[: len(own)]]
    joined = [
        (clip[: word_end(clip)], (after * (clip.max() / max(1, np.abs(after).max()))).astype(np.int16))
        for clip, after in zip(own, talk, strict=False)
    ]
    unpaused = len(fires(settings, [part for pair in joined for part in pair], recogniser))
    began = time.process_time()
    false = len(fires(settings, others, recogniser))
    seconds = sum(map(len, others)) / RATE
    cost = (time.process_time() - began) * 1000 / max(seconds, 1)
    print(f"{settings.wake_word}: caught {len(delays)} of {len(own)}, {len(wakes) - len(delays)} extra")
    if delays:
        median = statistics.median(delays)
        print(f"  ms after the word's end: least {min(delays)}, median {median:.0f}, most {max(delays)}")
    print(f"  {unpaused} of {len(joined)} when other speech follows with no pause")
    print(f"  {false} false in {seconds / 60:.1f} min of other sound; {cost:.1f} ms of CPU a second")
    return len(delays) >= 0.95 * len(own) > 0 and false <= 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="16 kHz mono FLAC clips, at any depth")
    parser.add_argument("--word", action="append", choices=bundled())
    parser.add_argument("--sensitivity", type=float, default=ListenSettings().sensitivity)
    parser.add_argument("--reverb", type=Path, help="a room's impulse response")
    parser.add_argument("--no-check", action="store_true", help="no second check, as with a cloud recogniser")
    args = parser.parse_args()
    paths = sorted(args.folder.rglob("*.flac"))
    if not paths:
        parser.error(f"{args.folder} holds no .flac file")
    clips = {f"{path.stem} {path.parent}": soundfile.read(path, dtype="int16")[0] for path in paths}
    if args.reverb:
        clips = {name: across(args.reverb, clip) for name, clip in clips.items()}
    settings = [
        ListenSettings(wake_word=word, sensitivity=args.sensitivity) for word in args.word or bundled()
    ]
    defaults = load(Path("/dev/null")).settings
    with closing(recogniser_from(defaults.asr, defaults, MOONSHINE_CHILD)) as local:
        failed = [
            one.wake_word for one in settings if not measure(one, clips, None if args.no_check else local)
        ]
    if failed:
        print(f"Under 95% caught, or more than one false wake: {', '.join(failed)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
