"""How large the card's blocks should be, going by its dropouts."""

from math import inf

STEP_MS, MOST_MS = 20, 60
REPEAT_S = 60.0  # one dropout may be chance; a second this soon is a board that cannot keep up
CALM_S = 1800.0


class BlockSize:
    """PortAudio gives a card about two blocks of buffer, so one block is the longest stall that is hidden."""

    def __init__(self, least_ms: int) -> None:
        self.ms = self._least_ms = least_ms
        self._dropped_at = self._changed_at = -inf

    def adapt(self, now: float, dropped: bool, silent: bool) -> bool:
        """Whether `ms` has changed. It shrinks again after a long calm, and only while nothing plays."""
        before = self.ms
        if dropped:
            if self._changed_at < self._dropped_at and now - self._dropped_at < REPEAT_S:
                self.ms = min(self.ms + STEP_MS, MOST_MS)
            self._dropped_at = now
        elif silent and now - max(self._dropped_at, self._changed_at) > CALM_S:
            self.ms = max(self.ms - STEP_MS, self._least_ms)
        if self.ms != before:
            self._changed_at = now
        return self.ms != before
