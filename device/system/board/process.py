"""The daemon's own process: its C heap, and what it tells systemd."""

import ctypes
from contextlib import suppress
from typing import Literal

from systemd import daemon

M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8
ARENAS = 2
OWN_MAPPING_BYTES = 128 << 10  # glibc's first value; setting it stops it from rising


def limit_heap_growth() -> None:
    """Call it before any thread starts.

    Each turn has new threads. glibc spreads them over eight arenas for each core, and every arena keeps
    the most that it has ever held.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none, and no arenas
        mallopt(M_ARENA_MAX, ARENAS)
        mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES)


def notify(state: Literal["READY=1", "WATCHDOG=1", "STOPPING=1"]) -> None:
    with suppress(OSError):  # a lost notice is for systemd to judge; the speaker carries on
        daemon.notify(state)
