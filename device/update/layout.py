"""Where an installed Earshot keeps its releases, and the record of the last update."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from device.settings import paths
from device.settings.versions import is_later
from device.system.crypto import ROTATION

SERVICE = "earshot.service"
UPDATER = "earshot-update.service"

LARGEST_BYTES = 1 << 16
# A release with this many strikes is refused. An unhealthy one gets them all at once. A trial that was
# cut short counts as one: it was probably a power cut, but the release may have caused it.
MOST_STRIKES = 2
UNDER_WAY = ("installing", "waiting", "trial")

State = Literal["idle", "installing", "waiting", "trial", "done", "failed", "rolled_back"]


class InstallLayout:
    """The paths of an installation. `state` is the only one that the daemon can write."""

    def __init__(
        self,
        home: Path = Path("/opt/earshot"),
        state: Path = paths.SERVICE_STATE_DIR,
        config: Path = paths.SYSTEM_CONFIG,
        rotation: Path = ROTATION,
    ) -> None:
        self.home, self.state, self.config, self.rotation = home, state, config, rotation
        self.releases = home / "releases"
        self.current = home / "current"
        self.fallback = home / "fallback"  # a link to the last good release, while another is on trial
        self.record = home / "update.json"
        self.work = home / "update.work"
        self.by_hand = home / "update.release"
        # Not in a folder that the daemon made, since it could swap that for a link.
        self.from_daemon = state / "update.release"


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
