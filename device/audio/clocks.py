"""Where a card's sample count stands against the system clock."""

from math import inf

WINDOW_S = 1.0
LATE_S, LOST_AFTER_S = 0.015, 0.25  # a backlog drains sooner, so samples were lost


class SampleClock:
    """Callbacks come late but never early, so the earliest in each second shows the true offset."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._best = inf
        self._window_end = WINDOW_S
        self._earlier = inf  # the offset in the window before this one
        self._late: tuple[float, float] | None = None  # since when, and the least offset since then

    def observe(self, position: int, now: float) -> None:
        seconds = position / self._rate
        if seconds >= self._window_end and self._best < inf:
            self._earlier = self._best
            self._best, self._window_end = inf, seconds + WINDOW_S
        offset = now - seconds
        if offset < self._best:
            self._best = offset
        if offset < self.offset + LATE_S:
            self._late = None
            return
        since, least = self._late or (now, inf)
        self._late = (since, min(least, offset))
        if now - since > LOST_AFTER_S:
            self._best, self._earlier, self._late = self._late[1], inf, None

    @property
    def offset(self) -> float:
        """The system time of sample 0, going by the last second or two."""
        return min(self._best, self._earlier)
