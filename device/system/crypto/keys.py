"""The file of a signing key, and which keys a speaker trusts."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

import msgspec

from device.messages.errors import UsageError
from device.settings.reading import FORMAT_VERSION, read_toml
from device.settings.schema import Settings
from device.system.crypto.signing import Untrusted, key_bytes, key_text

ROTATION = Path("/etc/earshot/keys.json")
LARGEST_BYTES = 1 << 16


def key_file(signing_key: str) -> bytes:
    comment = "# Secret: whoever has this key is root on every speaker that trusts it."
    return f'{comment}\nversion = {FORMAT_VERSION}\nsigning_key = "{signing_key}"\n'.encode()


def read_key_file(path: Path) -> str:
    try:
        return key_text(key_bytes(str(read_toml(path).get("signing_key"))))
    except Untrusted:
        fix = "Give the fleet's signing.key, or restore it from your backup."
        raise UsageError(f"{path} holds no signing key.", fix) from None


class _Rotation(msgspec.Struct, frozen=True):
    format: Literal[1]
    replaced: tuple[str, ...]  # fleet.keys at the time
    keys: tuple[str, ...]


def rotation_file(configured: Collection[str], keys: Collection[str]) -> bytes:
    return msgspec.json.encode(_Rotation(1, tuple(configured), tuple(keys)))


def keys_in_force(configured: Collection[str], rotation: Path) -> tuple[str, ...]:
    """Edits of fleet.keys override a rotation: a key added there counts, and one removed does not."""
    try:
        with rotation.open("rb") as file:
            rotated = msgspec.json.decode(file.read(LARGEST_BYTES), type=_Rotation)
    except (FileNotFoundError, NotADirectoryError):
        return tuple(configured)
    except (OSError, ValueError, RecursionError):  # falling back would trust a retired key again
        raise Untrusted(
            f"{rotation} cannot be read, so no key is trusted.",
            "Put the fleet's present keys in fleet.keys, then remove that file.",
        ) from None
    if set(configured).isdisjoint(rotated.replaced):  # enrolled anew
        return tuple(configured)
    kept = [key for key in rotated.keys if key in configured or key not in rotated.replaced]
    return tuple(dict.fromkeys(kept + [key for key in configured if key not in rotated.replaced]))


def trusted_keys(settings: Settings) -> tuple[str, ...]:
    """Read afresh each time, since the updater rotates them while the daemon runs. Raises Untrusted."""
    return keys_in_force(settings.fleet.keys, ROTATION) if settings.fleet.keys else ()
