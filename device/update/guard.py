"""What root may read: the owner's settings if only root can write them, and the daemon's file as bytes."""

import os
import shutil
import stat
from pathlib import Path
from typing import BinaryIO

import msgspec

from device.messages.errors import EarshotError
from device.settings.convert import Converter
from device.settings.reading import read_toml
from device.settings.schema import Settings
from device.system.crypto import Untrusted
from device.update.layout import InstallLayout


def _only_root_writes(path: Path) -> None:
    """Neither the file nor a folder or link on the way to it can be swapped by another user."""
    for part in {path, *path.parents, *path.resolve().parents}:
        found = part.stat()
        shared = found.st_mode & 0o022 and not (found.st_mode & stat.S_ISVTX and part != path)
        if shared or found.st_uid not in (0, os.geteuid()):
            raise Untrusted(
                f"Users other than root can write {part}, so the keys in {path.name} are not trusted.",
                f"Run: sudo chown root {part}; sudo chmod go-w {part}",
            )
    if path.is_symlink() and (target := path.parent / path.readlink()).is_symlink():
        _only_root_writes(target)


def owners_settings(layout: InstallLayout) -> Settings:
    """[fleet] and [update] alone, and never what the fleet has pushed: the daemon stores that."""
    _only_root_writes(layout.config)
    if os.path.lexists(layout.rotation):
        _only_root_writes(layout.rotation)
    tables = {k: v for k, v in read_toml(layout.config).items() if k.strip().lower() in ("fleet", "update")}
    tree = Converter(str(layout.config)).convert(tables)
    return msgspec.convert(tree, Settings)


def take(path: Path) -> BinaryIO:
    """Opens a plain file. The name goes whatever it is, or systemd would start the updater for ever."""
    try:
        pinned = os.open(path, os.O_PATH | os.O_NOFOLLOW)  # opens nothing yet, so no FIFO or device
    finally:
        try:
            path.unlink()
        except IsADirectoryError:
            shutil.rmtree(path)
    try:
        if not stat.S_ISREG(os.fstat(pinned).st_mode):
            raise EarshotError(f"{path} is not a plain file.", "Ask for the update again.")
        return open(f"/proc/self/fd/{pinned}", "rb")
    finally:
        os.close(pinned)
