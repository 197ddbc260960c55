"""A few seconds of the microphone, for a check. Muting ends the recording and discards it."""

import threading
import time
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from device.audio.capture import Capture
from device.audio.card import CardFormat
from device.audio.convert import Floats
from device.audio.ring_buffer import Samples
from device.diagnose.doctor.checks import Fail, Warn
from device.messages.base import RATE

LONGEST_S = 12
STALL_S = 3.0
FULL_SCALE = 32768
SILENCE_DB = -96.0
CLIPPED_AT, MOST_CLIPPED = 32000, 0.01
MOST_ZEROS = 0.9


def muted() -> Fail:
    return Fail("muted", "The microphone is muted.", "Run `earshot mute off`, or press the mute button.")


def decibels(samples: Samples | Floats) -> float:
    """The RMS level in dBFS."""
    power = float(np.mean(np.square(samples, dtype=np.float64))) if len(samples) else 0.0
    return max(SILENCE_DB, float(10 * np.log10(power / FULL_SCALE**2 + 1e-12)))


@dataclass(frozen=True)
class Channel:
    """The levels of one raw input channel, measured in windows of 50 ms."""

    floor_db: float
    loudest_db: float
    zeros: float  # the share of windows with a constant value
    clipped: float  # the share of samples

    @classmethod
    def of(cls, samples: Samples, rate: int) -> Self:
        windows = np.array_split(samples, max(1, len(samples) * 20 // rate))
        levels = [decibels(window - window.mean()) for window in windows]  # I2S microphones add DC
        return cls(
            round(float(np.percentile(levels, 10)), 1),
            round(max(levels), 1),
            float(np.mean([not np.ptp(window.astype(np.int32)) for window in windows])),
            float(np.mean(np.abs(samples.astype(np.int32)) >= CLIPPED_AT)),
        )


def check_signal(channels: list[Channel], number: int) -> str:
    """Checks a second of room sound on the channel in use, which counts from 1."""
    own = channels[min(number, len(channels)) - 1]
    if own.clipped > MOST_CLIPPED:
        raise clipping(own, Fail)
    if own.zeros < MOST_ZEROS:
        return f"level {own.loudest_db:.0f} dBFS"
    if live := [n for n, channel in enumerate(channels, 1) if channel.zeros < MOST_ZEROS]:
        raise wrong_channel(f"Channel {number} gives only zeros, but channel {live[0]} has sound.", live[0])
    raise Warn(
        "zeros",
        f"The microphone gives {'only' if own.zeros == 1 else 'mostly'} zeros. "
        "It is dead, unless it has a noise gate and the room is quiet.",
        "Speak to it under `earshot doctor --listen`. If it is dead, check its switch and plug it in again.",
    )


def clipping(channel: Channel, kind: type[Fail]) -> Fail:
    cause = f"The microphone clips: {channel.clipped:.0%} of its samples are at full scale."
    return kind("clipping", cause, "Lower its gain in `alsamixer -V capture`, then `sudo alsactl store`.")


def wrong_channel(cause: str, better: int) -> Fail:
    return Fail("wrong_channel", cause, f"Set `input_channel = {better}` under [audio] in the settings.")


class _Block(NamedTuple):
    data: bytes  # as the card gave it
    form: CardFormat
    heard: Samples
    played: Floats
    clean: Samples


class Recording:
    """A context manager that records the capture. All but `channels` is mono at 16 kHz."""

    def __init__(self, capture: Capture) -> None:
        self.capture, self._grown = capture, threading.Condition()
        self._blocks: list[_Block] = []
        self._was_muted = False
        self.length = 0

    def __enter__(self) -> Self:
        self.obey_mute()
        self.capture.taps.append(self._keep)
        return self

    def __exit__(self, *_: object) -> None:
        self.capture.taps.remove(self._keep)

    def _keep(
        self, data: bytes, form: CardFormat, heard: Samples, played: Floats | None, clean: Samples
    ) -> None:
        with self._grown:
            self._was_muted |= self.capture.muted
            if not self._was_muted and self.length < LONGEST_S * RATE:
                played = np.zeros(len(heard), np.float32) if played is None else played
                self._blocks.append(_Block(data, form, heard, played, clean))
                self.length += len(clean)
            self._grown.notify_all()

    def obey_mute(self) -> None:
        if self._was_muted or self.capture.muted:
            with self._grown:
                self._was_muted, self._blocks = True, []
            raise muted()

    def wait(self, length: float) -> None:
        """Blocks until it holds that many samples."""
        deadline = time.monotonic() + (length - self.length) / RATE + STALL_S
        with self._grown:
            self._grown.wait_for(
                lambda: self._was_muted or self.length >= length, deadline - time.monotonic()
            )
        self.obey_mute()
        if self.length < length:
            cause = "The microphone stopped sending sound."
            raise Fail("stalled", cause, "Check its cable and power; `sudo dmesg` shows USB resets.")

    def _so_far(self) -> list[_Block]:
        blocks = list(self._blocks)
        self.obey_mute()
        return blocks

    def channels(self) -> list[Channel]:
        blocks = self._so_far()
        form = blocks[-1].form  # a card that was reopened may have another
        samples = np.frombuffer(b"".join(block.data for block in blocks if block.form == form), np.int16)
        return [Channel.of(samples[n :: form.channels], form.rate) for n in range(form.channels)]

    def clean(self) -> Samples:
        """What the VAD and the recogniser get."""
        return np.concatenate([block.clean for block in self._so_far()])

    def echo(self) -> tuple[Floats, Floats, Floats]:
        """What was played, what was heard, and what the canceller left of that."""
        rows = [(block.played, block.heard, block.clean) for block in self._so_far()]
        played, heard, left = (
            np.concatenate(column).astype(np.float32) for column in zip(*rows, strict=True)
        )
        return played, heard, left
