"""Starting and cancelling work. Every thread starts here, and says what its failure means for the daemon."""

import ctypes
import itertools
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from typing import ClassVar, TypeVar, TypeVarTuple

from device.messages.errors import Cancelled

RESTART_AFTER_S = 0.1
DAEMON_NICENESS, CALLBACK_NICENESS = -10, -11  # audio callbacks wait for any thread that holds the GIL

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Thread(threading.Thread):
    """A named background thread that never delays the process's exit.

    An uncaught exception in a `critical` thread stops the daemon, so that systemd starts a new one. Pass
    False for a thread that serves one turn or request: its failure is logged, and a deadline ends the turn.
    """

    def __init__(self, name: str, work: Callable[[], object], *, critical: bool = True) -> None:
        super().__init__(target=work, name=name, daemon=True)
        self.critical = critical


def start_thread(name: str, work: Callable[[*Ts], object], *args: *Ts, critical: bool = True) -> Thread:
    thread = Thread(name, partial(work, *args), critical=critical)
    thread.start()
    return thread


def in_background(work: Callable[[], T], name: str = "background") -> Future[T]:
    """The work's result or error, as a future. An executor's thread would delay the exit if it hung."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    start_thread(name, run, critical=False)
    return future


def raise_priority(niceness: int = DAEMON_NICENESS) -> None:
    """Of this thread, and those that it starts from now on. The systemd unit permits it."""
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)


def start_timer(delay_s: float, work: Callable[[], object]) -> threading.Timer:
    """Runs `work` on a critical thread after the delay, unless the timer is cancelled."""
    timer = threading.Timer(delay_s, work)
    timer.daemon = True
    timer.start()
    return timer


class _Abandoned(BaseException):
    pass


class RestartableThread(Thread):
    """A critical thread that runs `recover` and then `work` again after an exception or a hang."""

    # Process-wide, like threading.excepthook. Without one, or if it returns False, the thread ends.
    may_restart: ClassVar[Callable[[Thread, Exception], bool] | None] = None

    def __init__(
        self, name: str, work: Callable[[], None], recover: Callable[[], None] | None = None
    ) -> None:
        super().__init__(name, work)
        self._work, self._recover, self._failed = work, recover, False

    def run(self) -> None:
        with suppress(_Abandoned):
            while not self._attempt():
                time.sleep(RESTART_AFTER_S)

    def where(self) -> str:
        """Its innermost calls, for the log."""
        frame = sys._current_frames().get(self.ident or 0)
        calls = itertools.islice(traceback.walk_stack(frame), 6) if frame else ()
        return "".join(f" in {call.f_code.co_qualname}:{line}" for call, line in calls)

    def replace(self) -> "RestartableThread":
        """Starts a successor. A thread cannot be killed, but this one will raise if it ever runs again."""
        if self.is_alive() and self.ident:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self.ident), ctypes.py_object(_Abandoned)
            )
        successor = RestartableThread(self.name, self._work, self._recover)
        successor._failed = True
        successor.start()
        return successor

    def _attempt(self) -> bool:
        try:
            if self._failed and self._recover:
                self._recover()
            self._work()
        except Exception as error:
            if not (RestartableThread.may_restart and RestartableThread.may_restart(self, error)):
                raise
            self._failed = True
            return False
        return True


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
