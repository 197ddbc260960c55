"""What the speaker plays: tracks in order, at the set volume, and silence between them.

The output never closes, so that an amplifier cannot eat a first word and the echo canceller
has a steady reference.
"""

import threading
import time
from dataclasses import dataclass

import numpy as np

from device.audio.aec.reference import EchoReference
from device.audio.convert import Floats
from device.audio.jitter_buffer import JitterBuffer, JitterTarget
from device.messages.base import Post
from device.messages.replying import Played, Sounded, Starved

DB_PER_STEP = 0.4  # equal steps sound equal; volume 1 is 40 dB under full


def gain_of(level: int) -> float:
    return 10 ** ((level - 100) * DB_PER_STEP / 20) if level else 0.0


@dataclass
class _Entry:
    track: JitterBuffer
    reply: int | None  # None for a sound that is not an answer, and so is not reported
    alarm: bool = False
    sounded: bool = False
    starved: bool = False


class Mixer:
    def __init__(self, post: Post, reference: EchoReference) -> None:
        self._post, self._reference = post, reference
        self.rate = 48_000
        self.gain = self.alarm_gain = 1.0
        self._gain = self._last_gain = 1.0
        self.paused = False
        self.depth = JitterTarget()
        self.blocks = 0
        self._entries: tuple[_Entry, ...] = ()  # replaced whole, so the callback needs no lock
        self._changing = threading.Lock()

    def open(self, rate: int) -> None:
        self.rate = rate
        self._reference.open(rate)

    def track(self) -> JitterBuffer:
        return JitterBuffer(self.rate, self.depth)

    def play(self, track: JitterBuffer, reply: int, alarm: bool = False) -> None:
        with self._changing:
            self._entries = (*self._entries, _Entry(track, reply, alarm))

    def play_first(self, track: JitterBuffer) -> None:
        with self._changing:
            self._entries = (_Entry(track, None), *(e for e in self._entries if e.reply or not e.track.done))

    def remove(self, track: JitterBuffer) -> None:
        track.drop()
        with self._changing:
            self._entries = tuple(entry for entry in self._entries if entry.track is not track)

    def clear(self) -> None:
        for entry in self._entries:
            self.remove(entry.track)

    @property
    def buffered_s(self) -> float:
        return sum(entry.track.buffered_s for entry in self._entries)

    @property
    def has_plenty(self) -> bool:
        """Whether playing faster than real time would not run dry."""
        playing = [e for e in self._entries if not e.track.done]
        if self.paused or not playing or playing[0].reply is None:
            return False
        return playing[0].track.finished or playing[0].track.buffered_s > 1

    def render(self, count: int, latency_s: float) -> bytes:
        self.blocks += 1
        now = time.monotonic()
        floats = self._next(count, now + latency_s) if self._entries else None
        if floats is None:
            self._last_gain = self._gain
            self._reference.add(None, count, now, latency_s)
            return bytes(2 * count)
        gain, self._last_gain = self._last_gain, self._gain
        out = np.zeros(count, np.int16)
        floats *= gain if gain == self._last_gain else np.linspace(gain, self._last_gain, len(floats))
        out[: len(floats)] = floats.clip(-32768, 32767)
        self._reference.add(out, count, now, latency_s)
        return out.tobytes()

    def _next(self, count: int, at: float) -> Floats | None:
        for entry in self._entries:
            track, reply = entry.track, entry.reply
            if track.done and reply is None:
                continue
            self._gain = self.alarm_gain if entry.alarm else self.gain
            floats = track.read(count, stopping=self.paused)
            if reply is not None:
                if floats is not None and not entry.sounded:
                    entry.sounded = True
                    self._post(Sounded(reply, at))
                if track.done:
                    entry.reply = None
                    self._post(Played(reply, at + count / self.rate))
                elif entry.sounded and not self.paused and entry.starved != (floats is None):
                    entry.starved = floats is None
                    self._post(Starved(reply, entry.starved))
            if floats is not None or not track.done:
                return floats
        return None
