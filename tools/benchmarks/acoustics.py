"""What a hard room does to sound: reverberation, a small loudspeaker's distortion, and a microphone's hiss.

The virtual room runs this file as a process, which mixes them into the microphone.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

RATE = 48000
ECHO_BLOCK = RATE * 20 // 1000
DIRECT_DB = 15  # The echo's direct sound over its reverberation: 10 cm, in a room of 50 m³.
HIGH_PASS_HZ = 200
FIRST_REFLECTION_MS = 5


def loudness(samples: NDArray[Any]) -> float:
    """dBFS RMS of the 20 ms frames within 20 dB of the loudest, so that pauses do not count."""
    power = np.add.reduceat(np.square(samples, dtype=float), np.arange(0, len(samples), RATE // 50)) / (
        RATE // 50
    )
    return float(10 * np.log10(power[power >= power.max() / 100].mean() / 32768**2))


def convolve(samples: NDArray[Any], response: NDArray[Any]) -> NDArray[np.float64]:
    size = 1 << (count := len(samples) + len(response) - 1).bit_length()
    return np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))[:count]


def made_up_response(rt60_s: float) -> NDArray[np.float64]:
    """An impulse response: the direct sound, then as much energy in noise that falls by 60 dB in `rt60_s`."""
    response = np.random.default_rng(1).normal(size=RATE) * 10 ** (-3 * np.arange(RATE) / RATE / rt60_s)
    response[: RATE * FIRST_REFLECTION_MS // 1000] = 0
    response /= np.linalg.norm(response)
    response[0] = 1
    return response


def normalised(response: NDArray[np.float64]) -> NDArray[np.float64]:
    """From 1 ms before its first sound, for at most 1 s, with a mean gain of 1 for speech."""
    first = int((abs(response) > abs(response).max() / 5).argmax())
    response = response[max(0, first - RATE // 1000) :][:RATE]
    return response / float(np.sqrt(np.mean(abs(np.fft.rfft(response, RATE)[200:4000]) ** 2)))


def echo_path(gain_db: float, response: NDArray[np.float64] | None, distort: bool) -> NDArray[np.float64]:
    """The linear part of the way from the speaker to the microphone."""
    path: NDArray[np.float64] = np.ones(1)
    if response is not None:
        path = response * 10 ** (-DIRECT_DB / 20)
        path[: RATE * 3 // 1000] = 0  # The direct sound is the speaker's own, not the distant source's.
        path[0] = 1
    if distort:
        s = 1j * np.fft.rfftfreq(RATE, 1 / RATE) / HIGH_PASS_HZ
        path = convolve(path, np.fft.irfft(s**2 / (s**2 + 2**0.5 * s + 1))[:ECHO_BLOCK])
    return path * 10 ** (gain_db / 20)


def clipper(thd: float) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Soft clipping that gives `thd` percent of harmonics to a sine that peaks at half of full scale."""
    drives = np.linspace(0.01, 8, 800)
    lines = abs(np.fft.rfft(np.tanh(np.outer(drives, np.sin(np.arange(64) * np.pi / 32)))))
    knee = 16384 / np.interp(thd, 100 * np.linalg.norm(lines[:, 2:], axis=1) / lines[:, 1], drives)
    return lambda samples: knee * np.tanh(samples / knee) if thd else samples


def mix(home: str, thd: float, hiss: float, echo_ms: int) -> None:
    """Add echo and hiss to the bus, which comes on stdin, and write the microphone and the tape.

    It counts samples and has no clock, so a busy machine delays the microphone but never moves the echo.
    """
    path, clip, noise = np.load(f"{home}/path.npy"), clipper(thd), np.random.default_rng(1)
    parts = np.fft.rfft(np.pad(path, (0, -len(path) % ECHO_BLOCK)).reshape(-1, ECHO_BLOCK), 2 * ECHO_BLOCK)
    past, played, due, rest = (
        np.zeros_like(parts),
        np.zeros(ECHO_BLOCK),
        np.zeros(RATE * echo_ms // 1000),
        b"",
    )
    with (
        open(f"{home}/air", "wb", 0) as mic,
        open(f"{home}/bus", "ab", 0) as raw,
        open(f"{home}/tape", "ab", 0) as tape,
    ):
        Path(home, "air-ready").touch()
        while data := os.read(0, 1 << 16):
            data = rest + data
            bus, rest = (
                np.frombuffer(data, np.int16, len(data) // 4 * 2).reshape(-1, 2),
                data[len(data) // 4 * 4 :],
            )
            played = np.append(played, clip(bus[:, 1].astype(float)))
            while len(played) >= 2 * ECHO_BLOCK:
                past[1:], past[0] = past[:-1], np.fft.rfft(played[: 2 * ECHO_BLOCK])
                due = np.append(due, np.fft.irfft(np.einsum("ij,ij->j", past, parts))[ECHO_BLOCK:])
                played = played[ECHO_BLOCK:]
            heard = bus[:, 0] + due[: len(bus)] + noise.normal(0, hiss, len(bus))
            heard, due = heard.round().clip(-32768, 32767).astype(np.int16), due[len(bus) :]
            mic.write(heard.repeat(8).tobytes())
            raw.write(bus.tobytes())
            tape.write(np.column_stack([heard, bus[:, 1]]).tobytes())


if __name__ == "__main__":
    mix(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
