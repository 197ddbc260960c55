import threading
import time
from collections.abc import Callable
from math import inf

from device.asr.base import Recogniser, RecognitionStream
from device.messages.bounds import pause_s
from device.messages.errors import ServiceError
from device.system.workers.threads import RestartableThread

UNUSED_S = 2.0  # how long a stream opened at a sign of speech waits for the speech
FIRST_BACKOFF_S, LONGEST_BACKOFF_S = 1.0, 60.0


class PreconnectedStream:
    """Holds an open stream for the next turn, with keep-alives, and with backoff after a failure."""

    def __init__(self, recogniser: Recogniser, on_state: Callable[[ServiceError | None], None]) -> None:
        self._recogniser, self._on_state = recogniser, on_state
        self._changed = threading.Condition()
        self._stream: RecognitionStream | None = None
        self._started = self._busy = self._closed = self._stale = False
        self._wanted_until = self._not_before = -inf
        self._failures = 0
        self._always = False
        self._tried = threading.Event()

    def start(self, wait_s: float) -> None:
        """Waits that long at most for the first connection, if one is to be kept."""
        with self._changed:
            if not self._started:
                self._started = True
                RestartableThread("asr-preconnect", self._run, self._recover).start()
        if self._always:
            self._tried.wait(wait_s)

    def keep_open(self, on: bool) -> None:
        with self._changed:
            self._always, self._wanted_until = on and self._recogniser.capabilities.opens_early, -inf
            self._changed.notify_all()
        self.refill()

    def refill(self) -> None:
        if self._always:
            self._want(inf)

    def prepare(self) -> None:
        """At the first sign of speech, whatever the backoff."""
        with self._changed:
            self._not_before = -inf
        self._want(time.monotonic() + UNUSED_S)

    def renew(self) -> None:
        """Replace the stream: one that has idled for long may be dead without a sign."""
        with self._changed:
            self._stale = self._stream is not None
            self._changed.notify_all()

    def take(self, timeout_s: float) -> RecognitionStream | None:
        """The open stream, or the one being opened. No other is opened until `refill` or `prepare`."""
        with self._changed:
            self._wanted_until = -inf
            self._changed.wait_for(lambda: self._stream or not self._busy, timeout_s)
            stream, self._stream = self._stream, None
            return stream

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if stream := self.take(0):
            stream.close()

    def _want(self, until: float) -> None:
        with self._changed:
            self._wanted_until = max(self._wanted_until, until)
            self._changed.notify_all()

    def _recover(self) -> None:
        """After a crash in a handshake, wake the turn that waits in `take`."""
        with self._changed:
            self._busy = False
            self._changed.notify_all()

    def _run(self) -> None:
        checked_at = 0.0
        while True:
            with self._changed:
                now = time.monotonic()
                stream, wanted = self._stream, now < self._wanted_until and not self._closed
                if stream and (not wanted or self._stale):
                    stream.close()
                    stream = self._stream = None
                    self._stale = False
                if self._closed:
                    return
                due = checked_at + self._recogniser.capabilities.keep_alive_s if stream else self._not_before
                if not wanted or now < due:
                    self._changed.wait(min(due, self._wanted_until) - now if wanted else None)
                    continue
                self._stream, self._busy = None, True
            stream = self._refresh(stream)
            checked_at = time.monotonic()
            with self._changed:
                self._stream, self._busy = stream, False
                self._changed.notify_all()
                self._changed.wait(0.05)  # a turn that waits in `take` goes first
            self._tried.set()

    def _refresh(self, stream: RecognitionStream | None) -> RecognitionStream | None:
        if stream:
            try:
                while stream.read(0):
                    pass
                stream.keep_alive()
            except (ServiceError, EOFError):
                stream.close()
                return None
            self._failures = 0
            return stream
        try:
            stream = self._recogniser.open()
        except ServiceError as error:
            pause = pause_s(self._failures, FIRST_BACKOFF_S, LONGEST_BACKOFF_S, least=0.5)
            self._not_before, self._failures = time.monotonic() + pause, self._failures + 1
            self._on_state(error)
            return None
        self._on_state(None)
        return stream
