"""The jitter buffer of one reply. One thread writes clauses; the card's callback reads."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from device.audio.convert import Floats, Resampler, pop_frames
from device.messages.errors import Cancelled

MOST_BUFFERED_S = 8.0  # then the writer waits
FADE_S = 0.004
AUDIBLE = 120  # about -49 dBFS
FIRST_DEPTH_S, LONGEST_DEPTH_S = 0.08, 1.0
ON_TIME_S = 0.04
MARGIN_S = 0.15  # the next reply's worst chunk may be later than this one's
KEPT_SHARE = 0.95  # of the depth, after each uneven reply that needed less
REMEMBERED_CHARACTERS = 4000
AHEAD_CHARACTERS = 60  # how far the place in a growing clause may be misjudged


def is_audible(pcm: bytes) -> bool:
    return bool((np.abs(np.frombuffer(pcm, np.int16)) > AUDIBLE).any())


class JitterTarget:
    """How much audio to gather before playing. Zero until a chunk is late; shared by all replies."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self._doubted = False
        self.seconds = 0.0
        self.underruns = 0

    def grow(self) -> None:
        self.underruns, self._doubted = self.underruns + 1, False
        self.seconds = min(LONGEST_DEPTH_S, max(FIRST_DEPTH_S, self.seconds * 2))

    def cover(self, behind_s: float) -> None:
        """A chunk came that far behind real time. Until a gap has been heard, that costs no wait."""
        if self.seconds and behind_s > ON_TIME_S:
            self.seconds = min(LONGEST_DEPTH_S, max(self.seconds, behind_s + MARGIN_S))

    def settle(self, behind_s: float) -> None:
        """After a reply without a gap. A buffer that has just hidden late chunks is still needed."""
        if behind_s > ON_TIME_S:
            self.seconds, self._doubted = min(self.seconds * KEPT_SHARE, 2 * (behind_s + MARGIN_S)), False
            self.cover(behind_s)
        elif self._doubted or self.seconds <= FIRST_DEPTH_S:
            self.seconds, self._doubted = 0.0, False
        else:  # an uneven voice is on time now and then
            self._doubted = True


@dataclass
class _Clause:
    text: str
    start: int
    end: int | None = None
    growing: bool = False  # its words come with its audio, and it may be a whole reply long


def _joined(first: str, second: str) -> str:
    chinese = max(first[-1:], second[:1]) >= "\u3000"
    return (first + second if chinese else f"{first} {second}").strip()


class JitterBuffer:
    """Holds one reply's audio between the voice and the mixer, and knows which words have played."""

    def __init__(self, rate: int, depth: JitterTarget) -> None:
        self._rate, self._depth = rate, depth
        self._ramp = np.linspace(0, 1, round(rate * FADE_S), dtype=np.float32)
        self._room = threading.Condition()
        self._chunks: deque[Floats] = deque()
        self._written = self._played = self._tone_to = 0
        self._clauses: deque[_Clause] = deque()
        self._said = ""
        self._resampler: Resampler | None = None
        self.finished = self._dropped = self._flowing = self._late = False
        self._closed_to = 0  # the end of the last whole clause
        self._due: float | None = None  # the clause's next chunk, had it been played from its first
        self._behind_s = 0.0

    def begin(self, text: str) -> None:
        with self._room:
            self._clauses.append(_Clause(text, self._written))

    def add_words(self, text: str) -> None:
        """To the open clause, or to a new one."""
        with self._room:
            if not self._clauses or self._clauses[-1].end is not None:
                self._clauses.append(_Clause("", self._closed_to, growing=True))
            self._clauses[-1].text += text

    def write(self, pcm: bytes, rate: int) -> None:
        """Blocks while the buffer is full. Raises Cancelled once the track is dropped."""
        floats = np.frombuffer(pcm, np.int16).astype(np.float32)
        if self._resampler and self._resampler.source != rate:
            self._drain()
        if not self._written and not self._resampler:
            # A voice's leading silence would be a wait like any other.
            audible = np.flatnonzero(np.abs(floats) > AUDIBLE)
            if not audible.size:
                return
            floats = floats[max(0, audible[0] - round(rate * FADE_S)) :]
        self._time(len(floats) / rate)
        self._resampler = self._resampler or Resampler(rate, self._rate, quick=True)
        for at in range(0, len(floats), rate):
            self._append(self._resampler(floats[at : at + rate]))

    def open_with_tone(self, pcm: bytes, rate: int) -> None:
        self.write(pcm, rate)
        self.end()
        self._tone_to = self._written

    def _time(self, length_s: float) -> None:
        now = self._depth.clock()
        if self._due is None:
            self._due = now
        elif self.buffered_s > LONGEST_DEPTH_S:  # no gap is near, and it may be we who kept it waiting
            self._due = max(self._due, now)
        self._behind_s = max(self._behind_s, now - self._due)
        self._depth.cover(now - self._due)
        self._due += length_s

    def end(self) -> None:
        """The clause is whole, or all that there will be of it."""
        self._drain()
        with self._room:
            if self._chunks and self._written > self._closed_to:
                self._chunks[-1] = self._faded_out(self._chunks[-1])
            if self._clauses and self._clauses[-1].end is None:
                self._clauses[-1].end = self._written
            self._closed_to, self._due = self._written, None

    def retract(self) -> None:
        """Take back the unplayed part of a clause that broke off, and is to be said again."""
        self._resampler = None
        with self._room:
            self._cut(max(self._closed_to, self._played + len(self._ramp) * (self._played > self._closed_to)))
            if self._clauses and self._clauses[-1].end is None:
                self._clauses.pop()
        self.end()

    def drop_unplayed(self) -> None:
        """Take back all that has not been played. Any thread may call it."""
        with self._room:
            self._said = self.said()
            self._clauses.clear()
            self._cut(self._played + len(self._ramp) * self._flowing)
            if self._chunks:
                self._chunks[-1] = self._faded_out(self._chunks[-1])
            self._closed_to = self._written
            self._room.notify_all()

    def _cut(self, keep: int) -> None:
        while self._chunks and self._written > keep:
            chunk = self._chunks.pop()
            self._written -= len(chunk)
            if self._written < keep:
                self._chunks.append(chunk[: keep - self._written])
                self._written = keep

    def finish(self) -> None:
        self.finished = True

    def drop(self) -> None:
        with self._room:
            self._dropped = True
            self._chunks.clear()
            self._room.notify_all()

    def _drain(self) -> None:
        if resampler := self._resampler:
            self._resampler = None
            self._append(resampler(np.zeros(0, np.float32), last=True))

    def _append(self, floats: Floats) -> None:
        with self._room:
            self._room.wait_for(lambda: self._dropped or self.buffered_s < MOST_BUFFERED_S)
            if self._dropped:
                raise Cancelled
            if len(floats):
                self._chunks.append(self._faded_in(floats) if self._written == self._closed_to else floats)
                self._written += len(floats)

    @property
    def buffered_s(self) -> float:
        return (self._written - self._played) / self._rate

    @property
    def written_s(self) -> float:
        return self._written / self._rate

    @property
    def played_s(self) -> float:
        return self._played / self._rate

    @property
    def in_tone(self) -> bool:
        """Whether all that has played is its opening tone."""
        return self._played <= self._tone_to

    @property
    def done(self) -> bool:
        return self.finished and self._played == self._written

    def read(self, count: int, stopping: bool = False) -> Floats | None:
        """Up to `count` samples, or None while waiting. Wherever the sound stops or starts, it fades."""
        with self._room:
            held, whole = self._written - self._played, self._closed_to > self._played
            if not held or self._dropped:
                self._flowing = False
                return None
            enough = whole or held > count + self._depth.seconds * self._rate
            if not self._flowing and (stopping or not enough):
                return None
            out = self._take(min(count, held))
            if not self._flowing:
                out = self._faded_in(out)
            late = held <= count and self._closed_to < self._written
            if late:
                self._late = True
                self._depth.grow()
            elif self.done and not self._late and (self._clauses or self._said):  # a chime proves nothing
                self._depth.settle(self._behind_s)
            self._flowing = not (stopping or late)
            while self._clauses and (end := self._clauses[0].end) is not None and end <= self._played:
                self._said = _joined(self._said, self._clauses.popleft().text)[-REMEMBERED_CHARACTERS:]
            self._room.notify_all()
            return out if self._flowing else self._faded_out(out)

    def _take(self, count: int) -> Floats:
        self._played += count
        return np.concatenate(pop_frames(self._chunks, count))

    def _faded_in(self, floats: Floats) -> Floats:
        out = floats.copy()
        out[: len(self._ramp)] *= self._ramp[: len(out)]
        return out

    def _faded_out(self, floats: Floats) -> Floats:
        return self._faded_in(floats[::-1])[::-1]

    def said(self, whole_clause: bool = False) -> str:
        """The words that have been played. Within a clause, they are taken to be evenly spaced."""
        with self._room:
            if not self._clauses or (clause := self._clauses[0]).start >= self._played:
                return self._said
            # A clause that is still arriving is at least as long as brisk speech would make it.
            end = clause.end or max(self._written, clause.start + len(clause.text) * self._rate // 18)
            cut = len(clause.text) * (self._played - clause.start) // (end - clause.start)
            if whole_clause:
                cut = cut + AHEAD_CHARACTERS if clause.growing else len(clause.text)
            part = clause.text[:cut]
            if part.isascii() and clause.text[cut : cut + 1].isalnum():
                part = part.rpartition(" ")[0]
            return _joined(self._said, part)
