"""Bounds that every layer shares: the wait before a retry, and the depth of JSON."""

import random
from itertools import accumulate


def pause_s(failures: int, first_s: float, longest_s: float, least: float = 1.0) -> float:
    """Doubles with each earlier failure. With `least`, it is drawn from that share of itself up to all."""
    return min(first_s * 2.0 ** min(failures, 16), longest_s) * random.uniform(least, 1)


MAX_DEPTH = 64
_STEPS = {**dict.fromkeys(b"[{", 1), **dict.fromkeys(b"]}", -1)}
_OTHERS = bytes(byte for byte in range(256) if byte not in b'[]{}"')


def check_nesting(data: bytes | bytearray) -> None:
    """Raises ValueError. It only counts brackets: the parser finds every other mistake."""
    if data.count(b"[") + data.count(b"{") <= MAX_DEPTH:
        return
    marks = bytes(data).replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _OTHERS)
    brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    if MAX_DEPTH + 1 in accumulate(map(_STEPS.__getitem__, brackets)):
        raise ValueError(f"it is nested over {MAX_DEPTH} deep")
