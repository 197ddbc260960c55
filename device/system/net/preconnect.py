"""Opens a connection ahead of the request that will need it."""

import logging
import threading
import time
from collections.abc import Callable
from math import inf
from typing import Generic, Protocol, TypeVar

from device.messages.errors import Cancelled, ServiceError
from device.system.workers.threads import Cancel, start_thread, start_timer

log = logging.getLogger(__name__)


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


class Preconnector(Generic[C]):
    """Holds at most one open connection, and closes it after `idle_s` in which nobody wanted it.

    `is_quiet` says that it is still open, with nothing to read. `warm` replaces one older than `fresh_s`.
    """

    def __init__(
        self,
        connect: Callable[[Cancel], C],
        is_quiet: Callable[[C], bool],
        idle_s: float,
        fresh_s: float = inf,
    ) -> None:
        self._connect, self._is_quiet, self._idle_s, self._fresh_s = connect, is_quiet, idle_s, fresh_s
        self._changed = threading.Condition()
        self._connection: C | None = None
        self._timer: threading.Timer | None = None
        self._opening, self._opened_at = False, 0.0
        self._closing = Cancel()

    def warm(self) -> None:
        """Never blocks or raises."""
        with self._changed:
            if time.monotonic() - self._opened_at > self._fresh_s:
                self._discard()
            if connection := self._remove():
                self.put(connection)
            elif not self._opening and not self._closing.fired:
                self._opening, self._opened_at = True, time.monotonic()
                start_thread("preconnect", self._open)

    def take(self, cancel: Cancel, timeout_s: float | None = None) -> C | None:
        """Waits for a handshake that has begun. Cancelling leaves its connection to the next request."""

        def wake() -> None:
            with self._changed:
                self._changed.notify_all()

        self._closing.check()
        with cancel.hook(wake), self._changed:
            self._changed.wait_for(lambda: self._connection or not self._opening or cancel.fired, timeout_s)
            cancel.check()
            return self._remove()

    def put(self, connection: C) -> None:
        with self._changed:
            if self._connection or self._closing.fired:
                connection.close()
            else:
                self._connection, self._timer = connection, start_timer(self._idle_s, self._expire)

    def close(self) -> None:
        self._closing.fire()
        with self._changed:
            self._discard()

    def _open(self) -> None:
        try:
            self.put(self._connect(self._closing))
        except (ServiceError, Cancelled) as error:  # the request will meet the same failure, and report it
            log.debug("A connection did not open early. %s", error)
        finally:
            with self._changed:
                self._opening = False
                self._changed.notify_all()

    def _expire(self) -> None:
        with self._changed:
            if self._timer is threading.current_thread():
                self._discard()

    def _discard(self) -> None:
        if connection := self._remove():
            connection.close()

    def _remove(self) -> C | None:
        connection, self._connection = self._connection, None
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if connection is None or self._is_quiet(connection):
            return connection
        connection.close()
        return None
