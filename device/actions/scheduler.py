"""One thread that sleeps until a job is due, or until any process on this state directory wakes it."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import blake2s
from math import inf

from device.system.workers.threads import start_thread

log = logging.getLogger(__name__)

RETRY_S = 5.0
CLOSE_TIMEOUT_S = 0.5
Job = Callable[[], float]  # returns the seconds until it wants to run again


class Scheduler:
    def __init__(self, state_dir: str) -> None:
        # An abstract name needs no disk. A datagram says only "look again", so it needs no guard.
        digest = blake2s(os.fsencode(os.path.realpath(state_dir)), digest_size=12).hexdigest()
        self._address = f"\0earshot-{digest}".encode()
        self._thread: threading.Thread | None = None
        self._closed = False

    def start(self, jobs: Sequence[Job]) -> None:
        bell = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        try:
            bell.bind(self._address)
        except OSError:
            log.warning("Another process keeps the time for this state directory; its changes may show late")
            bell.bind("")
            self._address = bell.getsockname()
        self._thread = start_thread("schedule", self._run, bell, jobs)

    def wake(self) -> None:
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as bell:
            bell.sendto(b"!", socket.MSG_DONTWAIT, self._address)

    def close(self) -> None:
        self._closed = True
        if self._thread:
            self.wake()
            self._thread.join(CLOSE_TIMEOUT_S)

    def _run(self, bell: socket.socket, jobs: Sequence[Job]) -> None:
        with bell:
            while not self._closed:
                wait_s = min(map(_attempt, jobs))
                bell.settimeout(None if wait_s == inf else max(wait_s, 0.001))
                with suppress(TimeoutError):
                    bell.recv(1)


def _attempt(job: Job) -> float:
    try:
        return job()
    except Exception:
        log.exception("A scheduled job failed, and will be tried again")
        return RETRY_S
