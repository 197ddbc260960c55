"""Scheduling priority for audio. The systemd unit permits it; elsewhere these calls do nothing."""

import contextlib
import os
import threading

DAEMON_NICENESS, CALLBACK_NICENESS = -10, -11


def raise_own(niceness: int = DAEMON_NICENESS) -> None:
    """Of this thread, and those that it starts from now on.

    The sound card's callbacks wait for whichever thread holds the interpreter, so every thread needs it.
    """
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)
