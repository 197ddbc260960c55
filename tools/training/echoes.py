"""Runs the real echo canceller on made-up loudspeakers and rooms, and saves what it leaves.

python -m tools.training.echoes DATA FIRST LAST
"""

import sys
from pathlib import Path

import numpy as np
import soxr
from scipy.signal import butter, sosfilt

from device.audio import tones
from device.audio.aec.canceller import EchoCanceller
from device.audio.convert import Floats, to_samples
from device.hearing.silero import FRAME
from device.messages.base import RATE
from tools.training.sounds import (
    Corpus,
    at_level,
    convolve,
    equaliser,
    gain,
    notes,
    pick,
    rng,
    room,
    stretched,
)

BLOCK = 5 * FRAME
COUNT = 80 * BLOCK  # 12.8 s


def _played(corpus: Corpus) -> Floats:
    """Replies, many of which say "stop", with bells and pauses between them."""
    bell, chime = (
        soxr.resample(np.frombuffer(tone(), np.int16).astype(np.float32), tones.RATE, RATE)
        for tone in (tones.bell, tones.chime)
    )
    parts, rings = [np.zeros(rng.integers(RATE // 2), np.float32)], rng.random() < 0.3
    while sum(map(len, parts)) < COUNT:
        kind = rng.random()
        if rings and kind < 0.5:
            part = bell * gain(rng.uniform(-6, 2))
        elif kind < 0.04:
            part = chime
        else:
            clips = (
                corpus.replies if kind < 0.6 else corpus.stops if kind < 0.8 else [corpus.speech(3 * RATE)]
            )
            part = at_level(
                notes(2 * RATE) if kind > 0.97 else stretched(pick(clips), 0.12), rng.uniform(-19, -15)
            )
        if rng.random() < 0.15:  # paused in mid-word
            part = part[: rng.integers(len(part))]
        parts += [
            part,
            np.zeros(round(RATE * rng.choice([0.02, 0.1, 0.3, 1.2], p=(0.4, 0.3, 0.18, 0.12))), np.float32),
        ]
    return (np.concatenate(parts)[:COUNT] * gain(rng.uniform(-16, 0))).clip(-32767, 32767)


def _distorted(played: Floats) -> Floats:
    knee = np.float32(np.abs(played).max() * np.exp(rng.uniform(np.log(0.4), np.log(4))))
    soft, cubic = knee * np.tanh(played / knee), played / (1 + (played / knee) ** 2) ** 0.5
    uneven = soft + played**2 / np.abs(played).max() * np.float32(rng.uniform(0, 0.15))
    return pick([played, soft, soft, cubic, uneven, played.clip(-1.3 * knee, 1.3 * knee)])


def _echo(played: Floats) -> Floats:
    """In half of the scenes the echo changes on the way: a dropout, a moved speaker or a turned knob."""
    high_pass = butter(2, rng.uniform(60, 350), "highpass", fs=RATE, output="sos")
    sound = convolve(sosfilt(high_pass, _distorted(played)).astype(np.float32), equaliser(5))
    rt60, direct_db = rng.uniform(0.15, 1.0), rng.choice([rng.uniform(5, 22), 50], p=(0.85, 0.15))
    delay = int(rng.uniform(0.01, rng.choice([0.12, 0.3])) * RATE)
    echo = np.pad(convolve(sound, room(rt60, direct_db)), (delay, 0))[:COUNT]
    at, change = rng.integers(2 * RATE, COUNT), rng.integers(8)
    if change < 2:
        echo[at:] = np.roll(echo, rng.integers(max(-delay + 100, -800), rng.choice([50, 1500])))[at:]
    elif change == 2:
        echo[at:] = np.pad(convolve(sound, room(rt60, direct_db)), (delay, 0))[at:COUNT]
    elif change == 3:
        echo[at:] *= gain(rng.uniform(-6, 6))
    return echo


def scene(corpus: Corpus) -> dict[str, np.ndarray]:
    played, kind = _played(corpus), rng.random()
    echo = at_level(_echo(played), rng.uniform(-38, -16))
    if kind < 0.14:  # headphones, or a card that cancels echo itself
        echo *= gain(rng.choice([-90, -35]))
    near = rng.normal(0, 32768 * gain(rng.uniform(-80, -58)), COUNT).astype(np.float32)
    if rng.random() < 0.3:
        near += corpus.noise(COUNT) * 32768 * gain(rng.uniform(-60, -42))
    if rng.random() < 0.4:
        talk, at = (
            at_level(corpus.speech(2 * RATE), rng.uniform(-40, -25)),
            int(rng.integers(COUNT - 2 * RATE)),
        )
        near[at : at + len(talk)] += talk
    heard, canceller = to_samples(echo + near), EchoCanceller(cancel=kind > 0.04)
    rows, progress = [], []
    for at in range(0, COUNT, BLOCK):
        left = canceller.process(at, heard[at : at + BLOCK], played[at : at + BLOCK])
        rows.append([left - near[at : at + BLOCK], *canceller.signals(at, at + BLOCK)])
        progress += [canceller.progress] * (BLOCK // FRAME)
    return {
        "signals": np.concatenate(rows, axis=1).astype(np.float16),
        "progress": np.array(progress, np.float32),
    }


def main() -> None:
    data, first, last = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    corpus = Corpus(data)
    rng.bit_generator.advance(first << 64)  # type: ignore[attr-defined]
    (data / "echoes").mkdir(exist_ok=True)
    for number in range(first, last):
        np.savez(data / f"echoes/{number}.npz", allow_pickle=False, **scene(corpus))


if __name__ == "__main__":
    main()
