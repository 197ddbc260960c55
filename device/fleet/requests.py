"""What the manager asks of speakers, read from the command line."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from device.fleet.settings import checked, from_pairs, split_pairs, vet
from device.messages.errors import UsageError
from device.messages.release_version import version_order
from device.settings.convert import nearest
from device.settings.pushed import UNSIGNED, pushable, sealable
from device.settings.reading import read_toml
from device.settings.schema import Settings
from device.settings.secrets import mask
from device.settings.walk import by_section, dotted, leaves
from device.system.mqtt.messages import UpdateArguments

_TEXTS = ("text", "version", "url")  # even where they look like numbers
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass
class RequestedChange:
    """A change of settings or release. Settings are by dotted name."""

    settings: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    unset: tuple[str, ...] = ()
    release: UpdateArguments | None = None

    @property
    def keys(self) -> list[str]:
        return [*self.settings, *self.secrets, *self.unset]

    @property
    def needs_signature(self) -> bool:
        return bool(self.release) or not UNSIGNED.issuperset(self.keys)


def arguments(words: Sequence[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, text in split_pairs(words, 'say text="Lunch is ready", or set_volume level=40'):
        try:
            text.encode()
        except UnicodeEncodeError:
            raise UsageError(f"{name} holds bytes that are not text.", "Retype it, as UTF-8.") from None
        try:
            found[name] = text if name in _TEXTS else json.loads(text)
        except (ValueError, RecursionError):
            found[name] = _TRUTH.get(text.lower(), text)
    return found


def release_change(words: Sequence[str]) -> RequestedChange:
    given = arguments(words)
    if given.keys() != {"version", "url"}:
        raise UsageError("update takes version and url.", "For example: update version=1.4.0 url=https://...")
    version_order(given["version"])
    try:
        address = urlsplit(url := given["url"])
        fits = address.scheme in ("http", "https") and address.hostname and len(url) <= 2048
    except ValueError:
        fits = False
    if not fits:
        raise UsageError("url is not a web address.", "Put the release on a web server, and give its URL.")
    return RequestedChange(release=UpdateArguments(given["version"], url))


def _part_secrets(key: str, value: Any, change: RequestedChange) -> None:
    """Whatever would be masked on a screen is sealed for the broker."""
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        value = [dict(table) for table in value]
        for number, table in enumerate(value, 1):
            for name in ("api_key", "url"):
                if name in table and mask(name, table[name]) != table[name]:
                    change.secrets[f"{key}.{number}.{name}"] = table.pop(name)
    if mask(key, value) == value:
        change.settings[key] = value
    elif isinstance(value, str):
        change.secrets[key] = value
    else:
        raise UsageError(f"{key} holds a secret that cannot be sealed.", "Set it in the speaker's own file.")


def settings_change(
    words: Sequence[str], file: Path | None, secrets: Mapping[str, str], unset: Sequence[str]
) -> RequestedChange:
    values = dotted(checked(read_toml(file), str(file))) if file else {}
    values |= dotted(from_pairs(split_pairs(words, "configure audio.volume=60"), "configure"))
    change = RequestedChange(unset=tuple(key.strip().lower() for key in unset))
    for key, value in values.items():
        _part_secrets(key, value, change)
    sealed = dotted(from_pairs(secrets.items(), "--secret"))
    for key, secret in sealed.items():
        if not isinstance(secret, str) or not sealable(key):
            raise UsageError(f"{key} is not a secret.", f"Write {key}=VALUE, without --secret.")
        change.settings.pop(key, None)
        change.secrets[key] = secret
    known = [key for key, _ in leaves(Settings())]
    for key in change.unset:
        if key not in known:
            near = nearest(key, known)
            raise UsageError(f"There is no setting {key[:60]}.", f"Did you mean {near}?" if near else "")
        if key in values or key in change.secrets:
            raise UsageError(f"{key} is both set and unset.", "Keep one of them.")
    if not change.keys:
        raise UsageError("configure names no setting.", "For example: configure audio.volume=60")
    for key in change.keys:
        if not pushable(key):
            raise UsageError(f"{key} cannot be set remotely.", "Change it in the speaker's own file.")
    vet(by_section(values | sealed))
    return change
