from collections.abc import Iterable, Iterator

import numpy as np

from device.audio.convert import Floats, to_samples
from device.audio.jitter_buffer import AUDIBLE
from device.tts.base import AudioChunk

SENTENCE_PAUSE_S, CLAUSE_PAUSE_S = 0.25, 0.12
MARGIN_S = 0.01  # kept on either side of the sound, even with no crossfade
LONGEST_HELD_S = 2.0  # a longer silence inside a piece is cut to this
_NOTHING: Floats = np.zeros(0, np.float32)


def _pause_s(text: str) -> float:
    last = text.rstrip(" \"'”’)）」』》")[-1:]
    if last and last in ".!?…。！？":
        return SENTENCE_PAUSE_S
    return CLAUSE_PAUSE_S if last and last in ",;:，；：、—" else 0.0


class Crossfader:
    """Joins separately made clauses by overlapping only their quiet ends, so no speech is delayed."""

    def __init__(self, crossfade_ms: int) -> None:
        self._fade_s = crossfade_ms / 1000
        self._tail, self._rate = _NOTHING, 0

    def join(self, text: str, chunks: Iterable[AudioChunk]) -> Iterator[AudioChunk]:
        quiet = _NOTHING  # held back
        owed: int | None = None  # samples of the pause that have yet to follow the latest sound
        pause_s, rate = _pause_s(text), 0
        for chunk in chunks:
            rate = chunk.rate
            floats = np.concatenate([quiet, np.frombuffer(chunk.pcm, np.int16)], dtype=np.float32)
            loud = np.flatnonzero(np.abs(floats) > AUDIBLE)
            start = end = 0
            opening = _NOTHING
            if loud.size:
                if owed is None:
                    start = max(0, loud[0] - round(MARGIN_S * rate))
                    opening = self._overlap(floats[:start], rate)
                end, owed = loud[-1] + 1, round(max(MARGIN_S, pause_s - self._fade_s) * rate)
            if owed:
                paid = min(owed, len(floats) - end)
                end, owed = end + paid, owed - paid
            quiet, half = floats[end:], round(LONGEST_HELD_S * rate / 2)
            if len(quiet) > 2 * half:
                quiet = np.concatenate([quiet[:half], quiet[-half:]])
            if end:
                yield AudioChunk(to_samples(np.concatenate([opening, floats[start:end]])).tobytes(), rate)
        if owed is None:
            return
        fade = round(self._fade_s * rate)
        self._tail, self._rate = quiet[:fade], rate
        if pause_s:  # some engines leave no room after their last sound
            self._tail = np.pad(self._tail, (0, fade - len(self._tail)))
            if owed:
                yield AudioChunk(bytes(2 * owed), rate)

    def _overlap(self, lead: Floats, rate: int) -> Floats:
        tail, self._tail = self._tail if rate == self._rate else _NOTHING, _NOTHING
        head = lead[max(0, len(lead) - len(tail)) :]
        rising = np.linspace(0, 1, len(tail), dtype=np.float32)
        mixed: Floats = tail * (1 - rising) + np.pad(head, (len(tail) - len(head), 0)) * rising
        return mixed
