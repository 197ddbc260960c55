"""A token that stops blocking work from another thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from device.messages.errors import Cancelled


class Cancel:
    """A cancellation token. Once fired, it stays fired."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fired = threading.Event()
        self._hooks: list[Callable[[], object]] = []

    @property
    def fired(self) -> bool:
        return self._fired.is_set()

    def fire(self) -> None:
        # Hooks run under the lock, so none can touch a socket that has gone back to its pool.
        with self._lock:
            self._fired.set()
            while self._hooks:
                self._hooks.pop()()

    def check(self) -> None:
        if self.fired:
            raise Cancelled

    def wait(self, seconds: float) -> bool:
        """Sleep, and return True at once if cancelled."""
        return self._fired.wait(seconds)

    @contextmanager
    def hook(self, abort: Callable[[], object]) -> Iterator[None]:
        """Call `abort`, which must not block, if cancelled inside the block."""
        with self._lock:
            self.check()
            self._hooks.append(abort)
        try:
            yield
        finally:
            with self._lock:
                if abort in self._hooks:
                    self._hooks.remove(abort)
