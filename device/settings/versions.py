"""Versions: three numbers for a release, and one for a stored format."""

import re

import msgspec

from device.messages.errors import UsageError

VERSION_PATTERN = r"(0|[1-9][0-9]{0,8})(\.(0|[1-9][0-9]{0,8})){2}"


def version_order(version: str) -> tuple[int, ...]:
    if not re.fullmatch(VERSION_PATTERN, version):
        raise UsageError(f"{version[:40]!r} is not a release's version.", "Write three numbers, like 1.4.0.")
    return tuple(map(int, version.split(".")))


def newer(version: str, than: str) -> bool:
    """False if either is no version: a speaker may report anything."""
    try:
        return version_order(version) > version_order(than)
    except UsageError:
        return False


def is_later(data: bytes, known: int, field: str = "version") -> bool:
    """Tells a later release's file from a damaged one: the first must never be written over."""
    try:
        fields = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        return msgspec.json.decode(fields[field], type=int) > known
    except (KeyError, ValueError, RecursionError):
        return False
