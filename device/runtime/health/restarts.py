import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from device import __version__
from device.diagnose.machine import Machine
from device.messages.health import Restarts
from device.system.store.document import Document

KERNEL_BOOT = Path("/proc/sys/kernel/random/boot_id")
RESULT_NAME = "service-result"  # the unit leaves $SERVICE_RESULT there
MOST_BOOTS = 8
_REASONS = {"watchdog": "watchdog", "oom-kill": "out_of_memory", "core-dump": "crash", "exit-code": "crash"}


class _Runs(msgspec.Struct):
    version: Literal[1] = 1
    boots: list[str] = []
    release: str = ""
    kernel_boot: str = ""
    ended: str = ""  # empty while it runs, and so after a sudden end
    by_reason: dict[str, int] = {}


class RestartLog:
    """The saved count of restarts by reason. Call `begin` only while holding the state directory."""

    def __init__(self, state_dir: Path) -> None:
        self._document, self._result = Document(state_dir / "runs", _Runs), state_dir / RESULT_NAME
        self.boots = [os.urandom(6).hex()]  # this run's id is the last
        self.restarts = Restarts()

    def begin(self) -> None:
        kernel_boot = Machine().read(KERNEL_BOOT)
        with self._document.editing() as runs:
            reason = self._why(runs, kernel_boot) if runs.boots else None
            if reason:
                runs.by_reason[reason] = runs.by_reason.get(reason, 0) + 1
            self.boots[:0] = runs.boots[1 - MOST_BOOTS :]
            runs.boots, runs.release, runs.kernel_boot, runs.ended = self.boots, __version__, kernel_boot, ""
            self.restarts = Restarts(sum(runs.by_reason.values()), reason, dict(runs.by_reason))
        with suppress(OSError):
            self._result.unlink()

    def end(self, reason: str) -> None:
        with self._document.editing() as runs:
            runs.ended = reason

    def _why(self, runs: _Runs, kernel_boot: str) -> str:
        rebooted = kernel_boot != runs.kernel_boot
        if not runs.ended:
            return _REASONS.get(Machine().read(self._result), "power_loss" if rebooted else "killed")
        if runs.ended == "stopped" and runs.release != __version__:
            return "update"
        return "reboot" if runs.ended == "stopped" and rebooted else runs.ended
