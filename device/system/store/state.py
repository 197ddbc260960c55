"""The few values that outlive a restart, in one small versioned file.

A mute is also an empty file, whose name says it all: it has no content to damage, and fits on a full disk.
"""

import json
import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from device.settings.versions import is_later
from device.system.store.files import remove, write_atomically

log = logging.getLogger(__name__)

VERSION = 1
LARGEST_BYTES = 1 << 16
MUTED_BY, MARKER = "muted_by", "muted-by-"


class StateFile:
    """The volume and the mute, on disk. If the disk fails, the values in force stay."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "state.json"
        self._lock = threading.RLock()
        self._values: dict[str, Any] = {"version": VERSION}
        self._own: dict[str, Any] = {}  # what this process has set
        self._saved, self._later, self._warned = True, False, ""
        self.damaged = False  # when it was last read
        self._read()

    def _read(self) -> None:
        self.damaged = False
        try:
            with self._path.open("rb") as file:
                data = file.read(LARGEST_BYTES)
            # A later release's is still read, so that going back to this one never unmutes.
            self._values |= msgspec.json.decode(data, type=dict[str, Any]) | self._own
            self._later = is_later(data, VERSION)
        except FileNotFoundError:
            pass
        except (OSError, ValueError, RecursionError) as error:
            self.damaged = True
            self._warn(f"Cannot read {self._path} ({error}), so the default volume holds")
        if MUTED_BY not in self._own and (sources := self._marked()):
            self._values[MUTED_BY] = sources[0]

    def _marked(self) -> list[str]:
        with suppress(OSError):
            return sorted(path.name.removeprefix(MARKER) for path in self._path.parent.glob(f"{MARKER}?*"))
        return []

    def _warn(self, message: str) -> None:
        if message != self._warned:  # a mute that the disk refuses is tried again and again
            self._warned = message
            log.warning("%s", message)

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def set(self, key: str, value: Any) -> None:
        with self._lock:
            if self._values.get(key) == value and self._saved and not self.damaged:
                return
            self._values[key] = self._own[key] = value
            self._saved = False
            self._read()  # or `earshot ask`, setting the volume, would write back a mute as it once was
            if self._later:
                self._warn(f"Cannot save {self._path}: it is from a later release")
                return
            try:
                self._path.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
                write_atomically(self._path, json.dumps(self._values).encode())
                self._saved, self.damaged, self._warned = True, False, ""
            except OSError as error:
                self._warn(f"Cannot save {self._path}: {error.strerror}")

    def set_mute(self, by: str | None) -> bool:
        """Whether the next start would find it so. A cut between the steps leaves it muted."""
        with self._lock:
            marker = self._path.with_name(f"{MARKER}{by}")
            with suppress(OSError):
                if by and not marker.exists():
                    write_atomically(marker, b"")
            self.set(MUTED_BY, by)
            with suppress(OSError):
                for source in set(self._marked()) - {by}:
                    remove(self._path.with_name(MARKER + source))
            marked = self._marked()
            return (marked[0] if marked else self._stored_mute()) == by

    def _stored_mute(self) -> Any:
        with suppress(OSError, ValueError, RecursionError), self._path.open("rb") as file:
            return msgspec.json.decode(file.read(LARGEST_BYTES), type=dict[str, Any]).get(MUTED_BY) or None
        return None
