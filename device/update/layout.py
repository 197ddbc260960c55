"""Where an installed Earshot keeps its releases, and the record of the last update."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from device.settings import paths
from device.settings.versions import is_later
from device.system.crypto.keys import ROTATION

SERVICE = "earshot.service"
UPDATER = "earshot-update.service"


@dataclass(frozen=True)
class InstallLayout:
    """The paths of an installation."""

    home: Path = Path("/opt/earshot")
    state: Path = paths.SERVICE_STATE_DIR  # the only one that the daemon can write
    config: Path = paths.SYSTEM_CONFIG
    rotation: Path = ROTATION

    @property
    def releases(self) -> Path:
        return self.home / "releases"

    @property
    def current(self) -> Path:
        return self.home / "current"

    @property
    def fallback(self) -> Path:
        """A link to the last good release, there only while another is on trial."""
        return self.home / "fallback"

    @property
    def record(self) -> Path:
        return self.home / "update.json"

    @property
    def work(self) -> Path:
        return self.home / "update.work"

    @property
    def from_daemon(self) -> Path:
        # In no folder of the daemon's own making, which it could swap for a link.
        return self.state / "update.release"

    @property
    def by_hand(self) -> Path:
        return self.home / "update.release"


LARGEST_BYTES = 1 << 16
# A release that was not healthy gets both at once. One whose trial was cut short gets one, since
# that was probably a power cut, but the release may have caused it.
MOST_STRIKES = 2
UNDER_WAY = ("installing", "waiting", "trial")

State = Literal["idle", "installing", "waiting", "trial", "done", "failed", "rolled_back"]


class UpdateRecord(msgspec.Struct, frozen=True):
    """How the last update went. Only the updater writes it."""

    format: Literal[1] = 1
    serial: int = 0  # rises with each file that the updater takes
    state: State = "idle"
    version: str = ""
    previous: str = ""
    error: str = ""
    at: str = ""
    strikes: dict[str, int] = {}
    keys: tuple[str, ...] = ()  # to be trusted once the trial is passed

    def bars(self, version: str) -> bool:
        return self.strikes.get(version, 0) >= MOST_STRIKES


def set_aside_later_record(layout: InstallLayout) -> None:
    """Moves it out of the way. To refuse instead would stop the one update that could read it."""
    with suppress(OSError), layout.record.open("rb") as file:
        if is_later(file.read(LARGEST_BYTES), UpdateRecord().format, "format"):
            layout.record.rename(f"{layout.record}.later")


def read_record(layout: InstallLayout) -> UpdateRecord:
    try:
        with layout.record.open("rb") as file:
            return msgspec.json.decode(file.read(LARGEST_BYTES), type=UpdateRecord)
    except (OSError, ValueError, RecursionError):
        return UpdateRecord()
