"""Finding one sound in another by cross-correlation."""

import numpy as np
from numpy.typing import NDArray

from device.audio.convert import Floats
from device.messages.base import RATE

STANDS_OUT = 9  # times the spread of the correlation; chance alone reaches about 5
LEAST_FIT = 0.8  # of the sound's power, what a moved prediction must explain
BETTER = 4  # times less error than where it is
NEAR = 6  # samples; within this, another delay is the same peak
FADE = 320


def delay_of(played: Floats, heard: Floats, earliest: int, latest: int) -> int | None:
    """By how many samples `heard` follows `played`, if it holds it at all."""
    size = 1 << (len(played) + max(latest, -earliest)).bit_length()
    cross = np.fft.rfft(heard - heard.mean(), size) * np.fft.rfft(played, size).conj()
    pitches = np.fft.rfftfreq(size, 1 / RATE)
    # Phase alone, so that neither a hum nor a small speaker's colour hides the peak.
    whitened = cross / (np.abs(cross) + 1e-9) * ((pitches > 200) & (pitches < 6000))
    match = np.abs(np.roll(np.fft.irfft(whitened, size), -earliest)[: latest - earliest])
    return int(match.argmax()) + earliest if match.max() > STANDS_OUT * 1.25 * match.mean() else None


def _correlate(sound: Floats, longer: Floats) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """For each stretch of `longer`: its product with `sound`, and its own energy."""
    size = 1 << len(longer).bit_length()
    match = np.fft.irfft(np.fft.rfft(longer, size) * np.fft.rfft(sound, size).conj())
    running = np.concatenate([[0], np.cumsum(longer.astype(np.float64) ** 2)])
    energy = running[len(sound) :] - running[: -len(sound)]
    return match[: len(energy)], energy


def likeness(sound: Floats, played: Floats) -> float:
    """The best correlation of `sound` with any stretch of `played`, from 0 to 1."""
    sound, played = np.diff(sound), np.diff(played)  # or any two voices of one pitch would look alike
    match, energy = _correlate(sound, played)
    return float((np.abs(match) / np.sqrt((energy + 100 * len(sound)) * (float(sound @ sound) + 1))).max())


def shift_of(heard: Floats, played: Floats, response: Floats, delay: int) -> float | None:
    """A delay at which `response` predicts `heard` much better than at `delay`. Both sounds end together."""
    size = 1 << len(played).bit_length()
    echo = np.fft.irfft(np.fft.rfft(played, size) * np.fft.rfft(response, size))[len(response) : len(played)]
    heard = np.diff(heard)  # a stretch one pitch period away fits the low harmonics too
    match, energy = _correlate(heard, np.diff(echo))
    errors = (float(heard @ heard) - 2 * match + energy)[::-1]
    best = int(errors[1:-1].argmin()) + 1
    before, at, after = errors[best - 1 : best + 2]
    fraction = float(np.clip((before - after) / (2 * (before - 2 * at + after) + 1e-9), -0.5, 0.5))
    least = at - (before - after) * fraction / 4
    rival = min(errors[: max(1, best - NEAR)].min(), errors[min(best + NEAR, len(errors) - 1) :].min())
    here = errors[min(delay, len(errors) - 1)]
    # A steady tone fits at every period, and so tells nothing.
    fits = at * 2 < rival and least * BETTER < here and least < (1 - LEAST_FIT) * float(heard @ heard)
    return best + fraction if fits else None


def delayed(sound: Floats, samples: float) -> Floats:
    """`sound`, later by a fraction of a sample."""
    turn = np.exp(-2j * np.pi * np.fft.rfftfreq(len(sound)) * samples)
    return np.fft.irfft(np.fft.rfft(sound) * turn, len(sound)).astype(np.float32)


def faded(sound: Floats) -> Floats:
    """With soft ends, since two sounds that are cut off together look alike there."""
    ramp = np.sin(np.linspace(0, np.pi / 2, FADE, dtype=np.float32)) ** 2
    return np.concatenate([sound[:FADE] * ramp, sound[FADE:-FADE], sound[-FADE:] * ramp[::-1]])
