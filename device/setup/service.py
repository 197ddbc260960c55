"""The installed service, which holds the sound card and reads the system's settings file."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from device.settings import paths

UNIT = "earshot.service"
TIMEOUT_S = 30.0
_UP = ("active", "activating", "reloading")


def _systemctl(*words: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        argv = ["systemctl", *words, UNIT]
        return subprocess.run(argv, capture_output=True, text=True, timeout=TIMEOUT_S).stdout.strip()
    return ""


def _state(config: Path) -> str:
    ours = os.geteuid() == 0 and os.path.realpath(config) == os.path.realpath(paths.SYSTEM_CONFIG)
    return _systemctl("is-active") if ours else ""


@contextmanager
def paused(config: Path) -> Iterator[bool]:
    """Whether it had to be stopped. It comes back however the block ends, a lost SSH session included."""
    if _state(config) not in _UP:
        yield False
        return
    endings = (signal.SIGHUP, signal.SIGTERM)
    before = [signal.signal(number, signal.default_int_handler) for number in endings]
    try:
        _systemctl("stop")
        yield True
    finally:
        for number in endings:  # a hang-up comes twice: from the terminal, and from the shell
            signal.signal(number, signal.SIG_IGN)
        _systemctl("start", "--no-block")
        for number, handler in zip(endings, before, strict=True):
            signal.signal(number, handler)


def restart(config: Path) -> bool:
    """Whether it reads that file and now starts again. One that someone has stopped stays so."""
    if _state(config) not in (*_UP, "failed"):
        return False
    _systemctl("restart", "--no-block")
    return True
