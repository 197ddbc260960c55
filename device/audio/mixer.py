"""What the speaker plays: the sum of its buses, each at its own volume.

The output never closes, so that an amplifier cannot lose a first word and the echo canceller
has a steady reference. The core's `AudioFocus` decides what may play.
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
    sounded: bool = False
    starved: bool = False


class Bus:
    """A queue of tracks that play one after the other, at one gain. It reports each reply's progress."""

    def __init__(self, post: Post) -> None:
        self._post = post
        self.gain = self._last_gain = 1.0
        self.entries: tuple[_Entry, ...] = ()  # replaced whole, so the callback needs no lock
        self._changing = threading.Lock()

    def play(self, track: JitterBuffer, reply: int) -> None:
        with self._changing:
            self.entries = (*self.entries, _Entry(track, reply))

    def play_first(self, track: JitterBuffer) -> None:
        with self._changing:
            self.entries = (_Entry(track, None), *(e for e in self.entries if e.reply or not e.track.done))

    def remove(self, track: JitterBuffer) -> None:
        with self._changing:
            self.entries = tuple(entry for entry in self.entries if entry.track is not track)

    def read(self, count: int, paused: bool, begins_at: float, ends_at: float) -> Floats | None:
        """Up to `count` samples, or None for silence. A change of gain is spread over them."""
        before, self._last_gain = self._last_gain, self.gain
        for entry in self.entries:
            track, reply = entry.track, entry.reply
            if track.done and reply is None:
                continue
            floats = track.read(count, stopping=paused)
            if reply is not None:
                if floats is not None and not entry.sounded:
                    entry.sounded = True
                    self._post(Sounded(reply, begins_at))
                if track.done:
                    entry.reply = None
                    self._post(Played(reply, ends_at))
                elif entry.sounded and not paused and entry.starved != (floats is None):
                    entry.starved = floats is None
                    self._post(Starved(reply, entry.starved))
            if floats is not None:
                after = self._last_gain
                floats *= after if before == after else np.linspace(before, after, len(floats))
            if floats is not None or not track.done:
                return floats
        return None


class Mixer:
    """Sums the buses into the card's output, and gives the same samples to the echo canceller."""

    def __init__(self, post: Post, reference: EchoReference) -> None:
        self._reference = reference
        self.voice = Bus(post)  # replies, announcements and the chime
        self.alert = Bus(post)  # bells and urgent announcements, which quiet hours do not lower
        self._buses = (self.voice, self.alert)
        self.rate = 48_000
        self.paused = False
        self.depth = JitterTarget()
        self.blocks = 0

    def open(self, rate: int) -> None:
        self.rate = rate
        self._reference.open(rate)

    def track(self) -> JitterBuffer:
        return JitterBuffer(self.rate, self.depth)

    def remove(self, track: JitterBuffer) -> None:
        track.drop()
        for bus in self._buses:
            bus.remove(track)

    def clear(self) -> None:
        for entry in self._entries:
            self.remove(entry.track)

    @property
    def _entries(self) -> list[_Entry]:
        return [entry for bus in self._buses for entry in bus.entries]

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
        span = now + latency_s, now + latency_s + count / self.rate
        sounds = [sound for bus in self._buses if (sound := bus.read(count, self.paused, *span)) is not None]
        if not sounds:
            self._reference.add(None, count, now, latency_s)
            return bytes(2 * count)
        total = np.zeros(count, np.float32)
        for sound in sounds:
            total[: len(sound)] += sound
        out = total.clip(-32768, 32767).astype(np.int16)
        self._reference.add(out, count, now, latency_s)
        return out.tobytes()
