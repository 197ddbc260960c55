"""A second check on a doubtful wake word, by the local recogniser."""

import logging
import threading
from collections.abc import Callable

from device.audio.ring_buffer import RingBuffer, Samples
from device.hearing.wake import WakeWord
from device.messages.base import PER_MS, RATE
from device.messages.errors import EarshotError
from device.system.workers.threads import start_thread

log = logging.getLogger(__name__)

DOUBTFUL = 0.03  # of the cutoff, the least score that is checked
MOST_SURPRISE = 8.0  # nats
SETTLE = 130 * PER_MS  # with no higher score, before the peak is taken
WORD_FROM, WORD_TO = 1300 * PER_MS, 200 * PER_MS  # before the peak, which comes after the word
REST = RATE  # after a wake, and half of it between checks
TOO_LATE = 2 * RATE


class WakeCheck:
    """Asks the recogniser about each peak of the wake word's score that falls short. For one thread.

    One check runs at a time, on a thread of its own. `recogniser` is `Recogniser.score_phrase`.
    """

    def __init__(
        self, word: WakeWord, ring: RingBuffer, recogniser: Callable[[str, bytes], float | None]
    ) -> None:
        self._word, self._ring, self._recogniser = word, ring, recogniser
        self.checking: threading.Thread | None = None
        self._peak, self._peak_at = 0.0, 0
        self._rest_until = self._woke_at = -REST
        self._confirmed: int | None = None

    def wakes(self, frame: Samples, end: int) -> int | None:
        """Takes each frame, with its end in the ring. On a wake: how many samples ago the word was heard."""
        is_sure = self._word.feed(frame) and end >= self._woke_at + REST // 2
        ago = 0 if is_sure else self._doubt(end, self._word.score)
        if ago is not None:
            self._peak, self._woke_at, self._rest_until = 0.0, end - ago, end + REST
        return ago

    def _doubt(self, end: int, score: float) -> int | None:
        if (at := self._confirmed) is not None:
            self._confirmed = None
            if at > self._woke_at and end - at < TOO_LATE:
                return end - at
        if end >= self._rest_until and score > max(self._peak, DOUBTFUL * self._word.cutoff):
            self._peak, self._peak_at = score, end
        if self._peak and end >= self._peak_at + SETTLE and not (self.checking and self.checking.is_alive()):
            self._peak, self._rest_until = 0.0, self._peak_at + REST // 2
            self.checking = start_thread("wake-check", self._check, self._peak_at)
        return None

    def _check(self, at: int) -> None:
        pcm = self._ring.read(at - WORD_FROM, at - WORD_TO).tobytes()
        try:
            surprise = self._recogniser(self._word.phrase, pcm)
        except EarshotError as error:
            log.debug("%s", error)  # the next turn meets the same failure, and reports it
            return
        if surprise is not None and surprise <= MOST_SURPRISE:
            self._confirmed = at
