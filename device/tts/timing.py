"""How long a voice took over one reply."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from device.tts.base import AudioChunk, ReplyText

T = TypeVar("T", bound=ReplyText | AudioChunk)


class SynthesisTiming:
    """Counts only the waits for the voice, never those for room in the track."""

    def __init__(self) -> None:
        self._chunks = 0
        self._first_s = self._longest_s = self._total_s = 0.0

    def watch(self, items: Iterable[T]) -> Iterator[T]:
        waited_s, began = 0.0, time.monotonic()
        for item in items:
            waited_s += time.monotonic() - began
            if isinstance(item, AudioChunk):
                self._first_s = self._first_s if self._chunks else waited_s
                self._longest_s = max(self._longest_s, waited_s)
                self._total_s += waited_s
                self._chunks += 1
                waited_s = 0.0
            yield item
            began = time.monotonic()

    def ms(self, queue_wait_s: float) -> dict[str, int]:
        if not self._chunks:
            return {}
        seconds = {
            "tts_queue_wait": queue_wait_s,
            "tts_first_chunk": self._first_s,
            "tts_chunk_mean": self._total_s / self._chunks,
            "tts_chunk_max": self._longest_s,
            "tts_total": self._total_s,
        }
        return {name: round(1000 * value) for name, value in seconds.items()}
