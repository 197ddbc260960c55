"""Files that are whole or absent after a power cut, their owner under sudo, and the disk's free space."""

import errno
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from device.settings import paths

FEW_INODES = 1000


def service_folder(path: Path) -> os.stat_result | None:
    """The one that holds `path`, if this is root and it is another user's."""
    if os.geteuid() == 0:
        for folder in (paths.SERVICE_STATE_DIR, paths.SERVICE_CACHE_DIR):
            # By name alone: what matters is who could have made the links on the way.
            if Path(os.path.abspath(path)).is_relative_to(folder) and os.path.isdir(folder):
                return found if (found := folder.stat()).st_uid else None
    return None


@contextmanager
def as_service(path: Path) -> Iterator[None]:
    """Only this thread's rights to files change. Does nothing for any other user or folder."""
    if not (owner := service_folder(path)):
        yield
        return
    from ctypes import CDLL

    libc = CDLL(None)
    gid, uid = libc.setfsgid(owner.st_gid), libc.setfsuid(owner.st_uid)
    try:
        if libc.setfsuid(-1) != owner.st_uid:  # it reports a failure in no other way
            raise PermissionError(errno.EPERM, "Cannot act as the service's user", str(path))
        yield
    finally:
        libc.setfsuid(uid)
        libc.setfsgid(gid)


@contextmanager
def replacing(path: Path, mode: int = 0o644) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block ends well. `mode` is for a new file only."""
    with as_service(path):  # but not the block, which may read what only root can
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fchmod(descriptor, path.stat().st_mode & 0o777 if path.exists() else mode)
            os.fsync(descriptor)
        with as_service(path):
            os.replace(draft, path)
    except BaseException:
        with as_service(path):
            Path(draft).unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def remove(path: Path) -> None:
    """For good: a power cut does not bring it back."""
    with as_service(path):
        path.unlink(missing_ok=True)
    sync_folder(path.parent)


@contextmanager
def opened_folder(path: Path) -> Iterator[int]:
    folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield folder
    finally:
        os.close(folder)


def sync_folder(path: Path) -> None:
    with opened_folder(path) as folder:
        os.fsync(folder)


def lock_within(descriptor: int, timeout_s: float, poll_s: float = 0.05) -> bool:
    """False if another still holds it. The lock ends with the descriptor, or with its process."""
    deadline = time.monotonic() + timeout_s
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(poll_s)


def discard_drafts(folder: Path) -> None:
    """Those that a power cut left. Only for whoever is now the folder's one writer."""
    with suppress(OSError):
        for draft in folder.glob(".*.part"):
            draft.unlink()


def write_atomically(path: Path, data: bytes, mode: int = 0o644) -> None:
    """Makes missing folders. On OSError the old content is still there."""
    with replacing(path, mode) as file:
        file.write(data)


def nearest_existing(folder: Path) -> Path:
    """A full disk cannot even make the folder."""
    return next(at for at in (folder, *folder.parents) if os.path.exists(at))


def lacks_inodes(disk: os.statvfs_result) -> bool:
    return disk.f_favail < min(FEW_INODES, disk.f_files / 10)
