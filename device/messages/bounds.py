"""Bounds that every layer shares: the wait before a retry, the depth of JSON, and rate limits."""

import random
import time
from itertools import accumulate

MAX_DEPTH = 64
_STEPS = {**dict.fromkeys(b"[{", 1), **dict.fromkeys(b"]}", -1)}
_OTHERS = bytes(byte for byte in range(256) if byte not in b'[]{}"')


def pause_s(failures: int, first_s: float, longest_s: float, least: float = 1.0) -> float:
    """Doubles with each earlier failure. With `least`, it is drawn from that share of itself up to all."""
    return min(first_s * 2.0 ** min(failures, 16), longest_s) * random.uniform(least, 1)


def check_nesting(data: bytes | bytearray) -> None:
    """Raises ValueError. It only counts brackets: the parser finds every other mistake."""
    if data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return
    marks = bytes(data).replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _OTHERS)
    brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    if MAX_DEPTH + 1 in accumulate(map(_STEPS.__getitem__, brackets)):
        raise ValueError(f"it is nested over {MAX_DEPTH} deep")


class RateLimit:
    """A rate limit that allows `burst` at once, then `per_s` a second. Not thread-safe."""

    def __init__(self, burst: int, per_s: float) -> None:
        self._burst, self._per_s = burst, per_s
        self._left, self._at = float(burst), time.monotonic()

    def take(self, cost: int = 1) -> bool:
        now = time.monotonic()
        self._left, self._at = min(self._burst, self._left + (now - self._at) * self._per_s), now
        if allowed := self._left >= cost:
            self._left -= cost
        return allowed

    def wait(self, cost: int = 1) -> None:
        cost = min(cost, self._burst)  # more would never be allowed
        while not self.take(cost):
            time.sleep((cost - self._left) / self._per_s)
