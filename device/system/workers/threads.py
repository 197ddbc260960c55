"""Threads that the speaker cannot do without. Their work begins again if it raises or sticks."""

import ctypes
import itertools
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

AGAIN_AFTER_S = 0.1


class _Abandoned(BaseException):
    pass


class RestartableThread(threading.Thread):
    """`mend` runs first whenever the work begins again."""

    # Told of each failure, and says whether to go on. Without one, a failure ends the thread.
    forgive: ClassVar[Callable[[str, Exception], bool] | None] = None

    def __init__(self, name: str, work: Callable[[], None], mend: Callable[[], None] | None = None) -> None:
        super().__init__(name=name, daemon=True)
        self._work, self._mend, self._broke = work, mend, False

    def run(self) -> None:
        with suppress(_Abandoned):
            while not self._attempt():
                time.sleep(AGAIN_AFTER_S)

    def where(self) -> str:
        """Its innermost calls, for the log."""
        frame = sys._current_frames().get(self.ident or 0)
        calls = itertools.islice(traceback.walk_stack(frame), 6) if frame else ()
        return "".join(f" in {call.f_code.co_qualname}:{line}" for call, line in calls)

    def replace(self) -> "RestartableThread":
        """Start a successor. A thread cannot be killed, but this one will raise if it ever moves again."""
        if self.is_alive() and self.ident:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self.ident), ctypes.py_object(_Abandoned)
            )
        successor = RestartableThread(self.name, self._work, self._mend)
        successor._broke = True
        successor.start()
        return successor

    def _attempt(self) -> bool:
        try:
            if self._broke and self._mend:
                self._mend()
            self._work()
        except Exception as error:
            if not (RestartableThread.forgive and RestartableThread.forgive(self.name, error)):
                raise
            self._broke = True
            return False
        return True
