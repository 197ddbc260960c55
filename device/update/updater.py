"""One update, from the file to its verdict. Runs as root, from the last good release.

Two links hold the truth. While `fallback` exists, `current` is on trial. Removing `fallback` accepts
it, and renaming `fallback` over `current` rolls it back. Both are atomic and need no free space.
Each step is noted in the record before it is taken, so `_settle` can end an update cut short anywhere.
"""

import fcntl
import logging
import os
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from device.messages.errors import EarshotError
from device.system.crypto import keys_in_force, rotation_file
from device.system.store.files import write_atomically
from device.update import environment
from device.update.daemon_client import DaemonClient, Unhealthy
from device.update.guard import owners_settings, take
from device.update.layout import MOST_STRIKES, UNDER_WAY, InstallLayout, read_record, set_aside_later_record
from device.update.release import MAX_HEAD_BYTES, check_fit, check_version, read_head

log = logging.getLogger(__name__)

MOST_VERSIONS_STRUCK = 20
CUT_SHORT = "The update was cut short, by a power cut or a stop. Ask for it again."


def _explain(error: Exception) -> str:
    if isinstance(error, EarshotError):
        return str(error)
    if isinstance(error, OSError):
        where = f" ({error.filename})" if error.filename else ""
        return f"{error.strerror}{where}. Check the disk, then ask again."
    log.error("The updater failed", exc_info=error)
    return "The updater failed. See `journalctl -u earshot-update`."


class Updater:
    """Installs one release, and rolls it back unless it becomes healthy."""

    def __init__(self, layout: InstallLayout, speaker: DaemonClient) -> None:
        self._layout, self._speaker = layout, speaker

    def run(self) -> None:
        """Ends any update that was cut short, then takes one file. On OSError, run it again later."""
        layout = self._layout
        self._home = os.open(layout.home, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._home, fcntl.LOCK_EX)  # tools/install holds it too
            self._record = read_record(layout)
            self._settle(CUT_SHORT)
            if path := next(filter(os.path.lexists, (layout.by_hand, layout.from_daemon)), None):
                self._record = msgspec.structs.replace(
                    self._record, serial=self._record.serial + 1, state="installing", version="", error=""
                )
                why = CUT_SHORT
                try:
                    self._update(path)
                except Exception as error:
                    why = _explain(error)
                finally:
                    self._settle(why)
        finally:
            os.close(self._home)

    @property
    def _running(self) -> str:
        return self._layout.current.resolve().name

    def _note(self, **changes: Any) -> None:
        at = datetime.now(UTC).isoformat(timespec="seconds")
        self._record = record = msgspec.structs.replace(self._record, at=at, **changes)
        log.info("%s", f"Release {record.version or '?'}: {record.state}. {record.error}".strip())
        set_aside_later_record(self._layout)
        write_atomically(self._layout.record, msgspec.json.encode(record))

    def _strikes(self, count: int) -> dict[str, int]:
        strikes = self._record.strikes | {self._record.version: count}
        return dict(list(strikes.items())[-MOST_VERSIONS_STRUCK:])

    def _update(self, path: Path) -> None:
        layout, old = self._layout, self._layout.current.resolve()
        with take(path) as source:
            settings = owners_settings(layout)
            trusted = keys_in_force(settings.fleet.keys, layout.rotation)
            manifest = read_head(source.readline(MAX_HEAD_BYTES), trusted)
            version, new = manifest.version, layout.releases / manifest.version
            self._record = msgspec.structs.replace(self._record, version=version, keys=manifest.keys)
            check_version(version, old.name, None if path == layout.by_hand else self._record)
            self._note(previous=old.name)
            self._prune()
            check_fit(manifest, layout.home, copies=1)
            layout.work.mkdir(0o700)
            wheels = environment.unpack(source, manifest, layout.work)
        environment.build(wheels, new, old, layout.work)
        self._note(state="waiting")
        excused = self._speaker.wait_until_idle(settings.update)
        self._note(state="trial", strikes=self._strikes(self._record.strikes.get(version, 0) + 1))
        self._point(layout.fallback, old)
        self._point(layout.current, new)
        self._speaker.restart()
        try:
            self._speaker.wait_until_healthy(version, excused, settings.update)
        except Unhealthy as error:
            if error.sure:
                with suppress(OSError):  # the note that ends the update says it again
                    self._note(strikes=self._strikes(MOST_STRIKES), error=str(error))
            raise
        layout.fallback.unlink()
        os.fsync(self._home)

    def _point(self, link: Path, target: Path) -> None:
        draft = self._layout.home / ".link.part"
        draft.symlink_to(target)
        draft.replace(link)
        os.fsync(self._home)

    def _settle(self, why: str) -> None:
        layout, record = self._layout, self._record
        if layout.fallback.is_symlink():
            layout.fallback.replace(layout.current)
            os.fsync(self._home)
        for draft in layout.home.glob(".*.part"):
            draft.unlink()
        if record.state not in UNDER_WAY:
            return
        passed = record.state == "trial" and self._running == record.version
        if record.state == "trial" and not passed:
            self._speaker.restart()
        self._prune()  # first, since it frees the space that the notes need
        if passed:
            if record.keys:
                configured = owners_settings(layout).fleet.keys
                write_atomically(layout.rotation, rotation_file(configured, record.keys))
            self._note(state="done", error="", keys=(), strikes={})
        else:
            state = "rolled_back" if record.state == "trial" else "failed"
            self._note(state=state, error=record.error or why, keys=())

    def _prune(self) -> None:
        """Keeps the release before this one too: the updater that made the switch runs from it."""
        layout, kept = self._layout, (self._running, self._record.previous)
        for folder in [layout.work, *layout.releases.iterdir()]:
            if folder.name not in kept and folder.is_dir() and not folder.is_symlink():
                shutil.rmtree(folder)
