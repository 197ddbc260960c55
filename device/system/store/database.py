"""A private SQLite file. It is open only during a call, so it costs no memory and can be erased whole."""

import logging
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from device.system.store.document import PrivateFolder

log = logging.getLogger(__name__)

BUSY_TIMEOUT_S = 1.0
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_LOST_PART = ("no such table", "no such column", "vtable constructor", "invalid fts5", "unsupported file")
T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]


class Unavailable(Exception):
    """The disk is full, read-only or failing."""


class Database:
    """A versioned SQLite file. A damaged one is set aside, and a later release's is left alone."""

    def __init__(self, folder: Path, schema: str, version: int) -> None:
        self._folder, self._path = PrivateFolder(folder), folder / f"{folder.name}.db"
        self._schema, self._version = schema, version

    def read(self, work: Work[T]) -> T | None:
        """None if there is nothing to read."""
        with self._folder.locked(create=False):
            try:
                if self._path.exists():
                    with closing(self._connect()) as db:
                        return work(db) if self._has_tables(db) else None
            except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
                self._failed(error)
            return None

    def write(self, work: Work[T]) -> T:
        """One transaction, on the disk when this returns."""
        with self._folder.locked(create=True):
            for _ in range(2):
                try:
                    return self._write(work)
                except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
                    if not self._failed(error):
                        break
            raise Unavailable

    def erase(self) -> None:
        """Raises OSError if something stays on the disk."""
        with self._folder.locked(create=False):
            self._folder.wipe()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, BUSY_TIMEOUT_S, isolation_level=None)
        db.text_factory = bytes.decode  # so that damaged text is an error that we can tell apart
        return db

    def _has_tables(self, db: sqlite3.Connection) -> bool:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version not in (0, self._version):
            raise sqlite3.NotSupportedError(f"its format is {version}, from a later release")
        return bool(version)

    def _write(self, work: Work[T]) -> T:
        if not self._path.exists():
            os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))  # the journal takes this mode too
            self._folder.hand_over(self._path)
        with closing(self._connect()) as db:
            # EXTRA also syncs the removal of the journal, which is what commits.
            db.executescript("PRAGMA synchronous = EXTRA; PRAGMA secure_delete = ON;")
            if not self._has_tables(db):
                db.executescript(f"BEGIN; {self._schema}; PRAGMA user_version = {self._version}; COMMIT;")
            db.execute("BEGIN IMMEDIATE")
            result = work(db)
            db.execute("COMMIT")
            return result

    def _failed(self, error: Exception) -> bool:
        """True if the file was damaged, and so has made way for a new one."""
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        lost = code == sqlite3.SQLITE_ERROR and str(error).startswith(_LOST_PART)
        if lost or code in _DAMAGE or isinstance(error, UnicodeDecodeError):
            self._folder.set_aside(self._path, "it is damaged")
            return True
        log.warning("Cannot use %s: %s", self._path, error)
        return False
