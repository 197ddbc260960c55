"""What the speaker plays: the sum of its buses, each at its own volume, through a limiter.

The output never closes, so that an amplifier cannot lose a first word and the echo canceller
has a steady reference. The core's `AudioFocus` decides what may play.
"""

import threading
import time
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from device.audio.aec.reference import EchoReference
from device.audio.convert import Floats
from device.audio.jitter_buffer import JitterBuffer, JitterTarget
from device.audio.limiter import Limiter
from device.messages.attention import MediaLevel
from device.messages.base import Post
from device.messages.replying import Played, Sounded, Starved

DB_PER_STEP = 0.4  # equal steps sound equal; volume 1 is 40 dB under full
FALL_S, RISE_S = 0.08, 0.8  # of a stream that is ducked or paused, and of its return
WORD_ECHO_S = 1.5  # a word's echo, and the time that it takes to be judged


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
        self.in_tone = False  # what was last read is a bell or a chime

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
        before, self._last_gain, self.in_tone = self._last_gain, self.gain, False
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
                after, self.in_tone = self._last_gain, track.in_tone
                floats *= after if before == after else np.linspace(before, after, len(floats))
            if floats is not None or not track.done:
                return floats
        return None


class StreamSource(Protocol):
    """A continuous sound, such as a `StreamBuffer`."""

    @property
    def live(self) -> bool:
        """Whether it is read while paused too."""

    def read(self, count: int, heard_at: float) -> Floats | None:
        """Up to `count` frames by one or two channels, or None for silence. It runs in real time."""


class StreamBus:
    """One continuous sound at one gain, which fades whenever it is ducked, paused or resumed."""

    def __init__(self) -> None:
        self.source: StreamSource | None = None
        self.gain = self._last_gain = 1.0
        self.duck_gain = 0.1
        self.focus: MediaLevel = "full"  # the core's decision
        self.paused = False  # its listener's
        self._fader = 1.0  # the square root of a gain, which is closer to how a fade is heard

    @property
    def faded_out(self) -> bool:
        return not self._fader

    def read(self, count: int, rate: int, heard_at: float) -> Floats | None:
        if not (source := self.source):
            return None
        silent = self.paused or self.focus == "paused"
        wanted = 0.0 if silent else self.duck_gain**0.5 if self.focus == "ducked" else 1.0
        was_out, seconds = self.faded_out, count / rate
        self._fader = min(self._fader + seconds / RISE_S, max(self._fader - seconds / FALL_S, wanted))
        before, after = self._last_gain, self.gain * self._fader**2
        self._last_gain = after
        if was_out and self.faded_out and not source.live:
            return None
        if (frames := source.read(count, heard_at)) is None or not (before or after):
            return None
        frames *= after if before == after else np.linspace(before, after, len(frames))[:, None]
        return frames


class Mixer:
    """Sums the buses into the card's output, and gives the same samples to the echo canceller."""

    def __init__(self, post: Post, reference: EchoReference) -> None:
        self._reference = reference
        self.voice = Bus(post)  # replies, announcements and the chime
        self.alert = Bus(post)  # bells and urgent announcements, which quiet hours do not lower
        self._buses = (self.voice, self.alert)
        self.media = StreamBus()
        self.call = StreamBus()
        self.limiter = Limiter(-1.0)
        self.stereo = True
        self.rate = 48_000
        self.paused = False
        self.depth = JitterTarget()
        self.blocks = 0
        self._wordless_s = WORD_ECHO_S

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

    @property
    def only_tones(self) -> bool:
        """Whether nothing that may hold words has played lately."""
        return self._wordless_s >= WORD_ECHO_S

    def render(self, count: int, latency_s: float, channels: int = 1) -> bytes:
        """Interleaved 16-bit frames. A card's further pairs of channels repeat the first."""
        self.blocks += 1
        now = time.monotonic()
        span = now + latency_s, now + latency_s + count / self.rate
        sounds = [s[:, None] for bus in self._buses if (s := bus.read(count, self.paused, *span)) is not None]
        sounds += [
            s for bus in (self.media, self.call) if (s := bus.read(count, self.rate, span[0])) is not None
        ]
        wordless = len(sounds) == sum(bus.in_tone for bus in self._buses)  # silence, or tones alone
        self._wordless_s = self._wordless_s + count / self.rate if wordless else 0.0
        if not sounds:
            self._reference.add(None, count, now, latency_s)
            return bytes(2 * count * channels)
        total = np.zeros((count, max(sound.shape[1] for sound in sounds)), np.float32)
        for sound in sounds:
            total[: len(sound)] += sound
        if total.shape[1] == 2 and (channels == 1 or not self.stereo):
            total = (total[:, :1] + total[:, 1:]) / 2
        out = self.limiter.process(total, self.rate).astype(np.int16)
        if out.shape[1] == 1:
            self._reference.add(out[:, 0], count, now, latency_s)
            return out.repeat(channels).tobytes()
        left, right = out[:, 0] >> 1, out[:, 1] >> 1
        self._reference.add(left + right, count, now, latency_s, left - right)
        return out[:, np.arange(channels) % 2].tobytes()
