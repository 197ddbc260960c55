"""The manager's folder: the register of devices and the signing key. All else in it is made from those."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from device.messages.errors import EarshotError, UsageError
from device.system.crypto import read_key_file
from device.system.store.files import lock_within, opened_folder, write_atomically

VERSION = 1
LOCK_WAIT_S = 60.0
T = TypeVar("T")


class Enrolled(msgspec.Struct, omit_defaults=True):
    """One speaker in the register."""

    password: str
    device_key: str
    name: str = ""
    groups: tuple[str, ...] = ()
    settings: dict[str, Any] = {}


class Register(msgspec.Struct):
    """The content of fleet.json."""

    version: int = VERSION
    broker: str = ""
    ca: str = ""
    logins: dict[str, str] = {}  # of the manager, the exporter and Home Assistant
    devices: dict[str, Enrolled] = {}
    retired: list[str] = []


class _Versioned(msgspec.Struct):
    version: int


class FleetFolder:
    """Reads and writes the manager's files, under one lock."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.register_file, self.key_file = path / "fleet.json", path / "signing.key"
        self.wanted_file = path / "wanted.json"

    def read(self, path: Path, kind: type[T]) -> T:
        """An empty one if there is no file. A damaged file is never taken for an empty one."""
        try:
            data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
            if msgspec.json.decode(data, type=_Versioned).version > VERSION:
                raise UsageError(f"{path} was written by a newer Earshot.", "Update this one.")
            return msgspec.json.decode(data, type=kind)
        except FileNotFoundError:
            return kind()
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check --dir.") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is damaged: {error}.", "Restore it from your backup.") from None

    def write(self, path: Path, document: msgspec.Struct) -> None:
        write_atomically(path, msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n", 0o600)

    def register(self) -> Register:
        return self.read(self.register_file, Register)

    def signing_key(self) -> str:
        if not self.key_file.exists():
            enrolled = self.register_file.exists()
            raise UsageError(
                f"This needs the fleet's signing key, and there is no {self.key_file}.",
                "Restore it from your backup." if enrolled else "Name the fleet's folder with --dir.",
            )
        return read_key_file(self.key_file)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For one change at a time. Makes the folder, and explains any failure to write in it."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with opened_folder(self.path) as descriptor:
                if not lock_within(descriptor, LOCK_WAIT_S):
                    raise EarshotError(f"Another command is changing {self.path}.", "Wait for it to end.")
                yield
        except BrokenPipeError:
            raise
        except OSError as error:
            cause = f"Cannot write {error.filename or self.path}: {error.strerror}."
            raise EarshotError(cause, "Fix that, and run the command again.") from None
