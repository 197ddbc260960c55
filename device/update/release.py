"""A release file: one line that holds the signed manifest, then a zip of wheels that the manifest pins."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from device.messages.bounds import check_nesting
from device.messages.errors import EarshotError
from device.settings.versions import VERSION_PATTERN, version_order
from device.system.crypto import Signed, Untrusted, sign, verify
from device.update.layout import UpdateRecord

MAX_HEAD_BYTES = 1 << 16
MAX_BODY_BYTES = 1 << 30
SPARE_BYTES = 64 << 20  # left for timers, memory and logs


class Platform(msgspec.Struct, frozen=True):
    """The processor, Python and glibc that a release is built for."""

    machine: str
    python: str
    glibc: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.machine}, Python {self.python}, glibc {'.'.join(map(str, self.glibc))}"

    def runs(self, built: "Platform") -> bool:
        return (self.machine, self.python) == (built.machine, built.python) and self.glibc >= built.glibc


class Manifest(msgspec.Struct, frozen=True):
    """The signed description of a release."""

    format: Literal[1]
    version: Annotated[str, Meta(pattern=rf"\A{VERSION_PATTERN}\Z")]
    platform: Platform
    size: Annotated[int, Meta(ge=1, le=MAX_BODY_BYTES)]
    sha256: str
    installed_size: Annotated[int, Meta(ge=0)]
    keys: tuple[str, ...] = ()  # if any, the only signing keys to trust once this release is healthy


def this_platform() -> Platform:
    glibc = tuple(map(int, re.findall(r"\d+", os.confstr("CS_GNU_LIBC_VERSION") or "")[:2]))
    # A Pi can run a 32-bit system on a 64-bit kernel, and the kernel is what names the machine.
    machine = platform.machine() + ("" if sys.maxsize > 1 << 32 else " (32-bit)")
    return Platform(machine, f"{sys.version_info.major}.{sys.version_info.minor}", glibc)


def write_head(manifest: Manifest, signing_key: str) -> bytes:
    return msgspec.json.encode(sign("release", msgspec.json.encode(manifest), signing_key)) + b"\n"


def read_head(line: bytes, trusted: Collection[str]) -> Manifest:
    """No error quotes the file: the updater reads as root, and its errors are published."""
    try:
        check_nesting(line)
        signed = msgspec.json.decode(line, type=Signed)
    except ValueError:
        raise Untrusted("The file is not an Earshot release.", "Use one that tools/release made.") from None
    payload = verify("release", signed, trusted)
    try:
        check_nesting(payload)
        return msgspec.json.decode(payload, type=Manifest)
    except ValueError:
        raise EarshotError(
            "The release is in a format that this Earshot cannot read.", "Install an earlier release first."
        ) from None


def check_version(version: str, running: str, record: UpdateRecord | None) -> None:
    """Without a record, a release that was rolled back gets another chance."""
    if version_order(version) <= version_order(running):
        raise EarshotError(
            f"Release {version} is not newer than {running}, which is installed.",
            "To go back, release the old code under a higher version.",
        )
    if record and record.bars(version):
        raise EarshotError(
            f"Release {version} was rolled back on this speaker.",
            "Release a fix under a higher version, or try it again there with `sudo earshot update FILE`.",
        )


def check_fit(manifest: Manifest, folder: Path, copies: int) -> None:
    """`copies` is how many times the wheels have yet to be written before they are installed."""
    if not (here := this_platform()).runs(manifest.platform):
        raise EarshotError(
            f"Release {manifest.version} is for {manifest.platform}, and this speaker has {here}.",
            "Build the release on the same system as the speaker's.",
        )
    needed = copies * manifest.size + manifest.installed_size + SPARE_BYTES
    if (free := shutil.disk_usage(folder).free) < needed:
        raise EarshotError(
            f"Release {manifest.version} needs {needed >> 20} MiB of disk, and {free >> 20} MiB are free.",
            "Free some space, then ask again.",
        )
