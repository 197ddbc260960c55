"""The training recordings, and made-up rooms and noises to put them in. Samples are on the 16-bit scale."""

import hashlib
from pathlib import Path

import numpy as np
import soundfile
import soxr
from scipy.signal import butter, fftconvolve, sosfilt

from device.audio.convert import Floats
from device.messages.base import RATE

rng = np.random.default_rng(1)

# The benchmarks' own recordings: one LibriSpeech reader, two Speech Commands speakers and five ESC-10 sounds.
BENCHMARKED = ("/1995/", "439c84f4", "51055bda", "-54505-", "-144692-", "-156844-", "-59513-", "-187207-")
EVENTS = ("Dog", "Baby", "sneeze", "Rooster")
_BANDS = [
    butter(2, edges, "bandpass", fs=RATE, output="sos")
    for edges in ((40, 300), (300, 900), (900, 2200), (2200, 4500), (4500, 7900))
]


def gain(db: float) -> np.float32:
    return np.float32(10 ** (db / 20))


def at_level(sound: Floats, dbfs: float) -> Floats:
    """By the RMS of the 20 ms frames within 20 dB of the loudest."""
    power = frame_powers(sound, 320)
    return sound * np.float32(32768 * gain(dbfs) / np.sqrt(power[power >= power.max() / 100].mean() + 1e-12))


def frame_powers(sound: Floats, size: int) -> Floats:
    power: Floats = np.square(np.pad(sound, (0, -len(sound) % size))).reshape(-1, size).mean(1)
    return power


def convolve(sound: Floats, response: Floats) -> Floats:
    wet: Floats = fftconvolve(sound, response)[: len(sound)].astype(np.float32)
    return wet


def _read(path: Path) -> Floats:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    sound: Floats = soxr.resample(samples[:, 0], rate, RATE) * 32768
    return sound


def _trimmed(sound: Floats) -> Floats:
    power = frame_powers(sound, 160)
    loud = np.flatnonzero(power >= power.max() / 3000)
    return sound[160 * max(0, loud[0] - 2) : 160 * (loud[-1] + 2)]


def _in_training_split(path: Path) -> bool:
    """Speech Commands' own rule, which keeps 20% of the speakers for validation and testing."""
    digest = int(hashlib.sha1(path.name.split("_nohash_")[0].encode()).hexdigest(), 16)
    return digest % 2**27 * 100 / (2**27 - 1) >= 20


class Corpus:
    """All recordings under the data folder, in memory. `docs/contributing.md` says what to put there."""

    def __init__(self, data: Path) -> None:
        def find(pattern: str) -> list[Path]:
            return [p for p in sorted(data.glob(pattern)) if not any(name in str(p) for name in BENCHMARKED)]

        lines = [
            line for path in find("librispeech/**/*.trans.txt") for line in path.read_text().splitlines()
        ]
        with_stop = {line.split()[0] for line in lines if "STOP" in line}
        read = [path for path in find("librispeech/**/*.flac") if path.stem not in with_stop]
        self.read = [soundfile.read(path, dtype="int16")[0] for path in read]
        commands = [path for path in find("speech-commands/*/*_nohash_*.wav") if _in_training_split(path)]
        # Kokoro's many voices and real people count for more than the other engines' few.
        made = {
            kind: find(f"words/{kind}/*") + 2 * find(f"words/{kind}/kokoro*") for kind in ("stop", "other")
        }
        stops = made["stop"] + 15 * [path for path in commands if path.parent.name == "stop"]
        others = made["other"] + 3 * [path for path in commands if path.parent.name != "stop"]
        clips = {path: _trimmed(_read(path)) for path in {*stops, *others}}
        self.stops, self.others = [clips[path] for path in stops], [clips[path] for path in others]
        self.replies = [_read(path) for path in find("words/reply/*")]
        sounds = {path: _read(path) for path in find("esc10/*/*.ogg")}
        self.events = [_trimmed(s) for p, s in sounds.items() if any(n in p.parent.name for n in EVENTS)]
        self.backgrounds = [s for p, s in sounds.items() if not any(n in p.parent.name for n in EVENTS)]

    def speech(self, count: int) -> Floats:
        """At most this many samples of someone reading."""
        clip = pick(self.read)
        start = rng.integers(max(1, len(clip) - count))
        return clip[start : start + count].astype(np.float32)

    def noise(self, count: int, babble: bool = False) -> Floats:
        """With an RMS of 1: one or two kinds together."""
        total = np.zeros(count, np.float32)
        for kind in rng.choice(4, rng.integers(1, 3), p=(0.35, 0.2, 0.35, 0.1)):
            if kind == 0:
                part = np.resize(np.roll(stretched(pick(self.backgrounds), 0.4), rng.integers(RATE)), count)
            elif kind == 1:
                part = _coloured_noise(count)
            elif kind == 2:
                part = _clatter(count)
            elif babble and rng.random() < 0.6:
                part = np.sum([np.resize(at_level(self.speech(count), -30), count) for _ in range(8)], 0)
            else:
                part = notes(count)
            total += part * gain(rng.uniform(-10, 0)) / (part.std() + 1e-9)
        total = convolve(total, equaliser(8))
        return total / np.float32(total.std() + 1e-9)


def pick(clips: list[Floats]) -> Floats:
    return clips[rng.integers(len(clips))]


def stretched(sound: Floats, most: float) -> Floats:
    """Played faster or slower, which also moves the pitch and the formants: another speaker."""
    moved: Floats = soxr.resample(sound, RATE, RATE * np.exp(rng.uniform(-most, most)), "QQ")
    return moved


def equaliser(spread_db: float) -> Floats:
    """A short filter with a random colour, as of a microphone or a loudspeaker."""
    knots = np.geomspace(60, 8000, 10)
    curve = np.interp(
        np.fft.rfftfreq(128, 1 / RATE), knots, rng.normal(0, rng.uniform(0, spread_db), len(knots))
    )
    return np.asarray(np.roll(np.fft.irfft(10 ** (curve / 20)), 32)[:64] * np.hanning(64), np.float32)


def room(rt60: float, direct_db: float) -> Floats:
    """A response whose direct sound is the first sample, `direct_db` over its reverberation."""
    time = np.arange(round(min(1.0, rt60 * 1.1) * RATE)) / RATE
    dense = np.minimum(1, 0.02 + (time / rng.uniform(0.02, 0.08)) ** 2)  # early reflections are few
    source = rng.normal(size=len(time)) * (rng.random(len(time)) < dense) / np.sqrt(dense)
    decays = rt60 * np.array([1.1, 1.05, 1, 0.85, 0.6]) * rng.uniform(0.75, 1.25, len(_BANDS))
    tail = sum(sosfilt(band, source) * 10 ** (-3 * time / t) for band, t in zip(_BANDS, decays, strict=True))
    response = np.asarray(tail) * (time > rng.uniform(0.001, 0.008))
    response *= gain(-direct_db) / np.sqrt(response @ response)
    response[0] = 1
    return np.asarray(response, np.float32)


def _coloured_noise(count: int) -> Floats:
    slope = (np.fft.rfftfreq(count, 1 / RATE) + 50) ** -rng.uniform(0, 1)
    return np.fft.irfft(np.fft.rfft(rng.normal(size=count)) * slope, count).astype(np.float32)


def _clatter(count: int) -> Floats:
    """Knocks and clinks, as of dishes and doors."""
    sound = _coloured_noise(count)
    sound *= gain(rng.uniform(-45, -20)) / sound.std()
    time = np.arange(RATE // 3, dtype=np.float32) / RATE
    for start in rng.integers(count, size=1 + rng.poisson(rng.uniform(1, 6) * count / RATE)):
        pitches = np.exp(rng.uniform(np.log(150), np.log(7500), (4, 1))).astype(np.float32)
        hit = np.sin(2 * np.pi * pitches * time).mean(0) * np.exp(-time / rng.uniform(0.005, 0.12))
        hit += (
            rng.standard_normal(len(time), np.float32)
            * rng.random()
            * np.exp(-time / rng.uniform(0.003, 0.06))
        )
        sound[start : start + len(hit)] += hit[: count - start] * gain(rng.uniform(-25, 0))
    return sound


def notes(count: int) -> Floats:
    """Plucked notes with overtones, in place of music."""
    sound, time = np.zeros(count, np.float32), np.arange(RATE // 2, dtype=np.float32) / RATE
    overtones = np.arange(1, 7, dtype=np.float32)[:, None]
    for start in rng.integers(count, size=1 + 4 * count // RATE):
        pitch = 110 * 2 ** (int(rng.integers(42)) / 12)
        note = (np.sin(2 * np.pi * pitch * overtones * time) / overtones ** rng.uniform(0.5, 2)).sum(0)
        sound[start : start + len(time)] += (note * (1 - 2 * time) ** rng.uniform(1, 5))[: count - start]
    return sound
