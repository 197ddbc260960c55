import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from device.messages.errors import EarshotError, UsageError
from device.settings.convert import plain_name
from device.settings.load import DEFAULT, Loaded, load
from device.settings.reading import read_text, read_toml
from device.settings.schema import Settings
from device.settings.secrets import OF_A_PROVIDER, is_secret
from device.settings.walk import leaves
from device.system.store.files import replacing

TEMPLATE = Path(__file__).with_name("config.toml")


def _spelling(table: Mapping[str, Any], name: str) -> str:
    """As the file has it: the loader takes `API-Key` for `api_key`, but refuses both together."""
    return next((one for one in table if plain_name(one) == name), name)


class Draft:
    """Unsaved changes to a settings file, by "section.key". Saving keeps its comments and order."""

    def __init__(self, path: Path, overrides: Sequence[str] = ()) -> None:
        if os.path.exists(path) and not os.path.isfile(path):
            raise UsageError(f"{path} is not a plain file.", "Give --config the file to write.")
        self.path = path
        self.changes: dict[str, Any] = {}
        self._overrides = overrides
        self._defaults = dict(leaves(Settings()))

    def value(self, key: str) -> Any:
        """As written, or the default."""
        return self._value(self._document(), key)

    def change(self, changes: Mapping[str, Any]) -> None:
        document, stale = self._document(), []
        for key, value in changes.items():
            section, _, name = key.partition(".")
            if name == "provider" and value != str(self._value(document, key)).strip().lower():
                stale += [f"{section}.{one}" for one in OF_A_PROVIDER]
            elif value:  # a secret and the file that holds one exclude each other
                stale.append(key.removesuffix("_file") if key.endswith("_file") else f"{key}_file")
        # Emptied, not removed: a comment on the same line would go with it.
        self.changes |= {
            key: self._defaults[key] for key in stale if key in self._defaults and self._value(document, key)
        }
        self.changes |= changes

    def check(self) -> Loaded:
        """The settings as they would be. Raises UsageError."""
        return self._load(self._overrides, None)

    def overridden(self, saved: bool = False) -> dict[str, str]:
        """The changes that would not be in force, each with what overrides it."""
        # Only the system's file itself leads to the service's state, where the fleet's settings are.
        loaded = load(self.path, self._overrides) if saved else self.check()
        sources, own = loaded.sources, (str(self.path), DEFAULT)
        return {
            key: sources[key]
            for key in self.changes
            if sources[key] not in own and not sources[key].startswith((key, "credential"))
        }

    def to_test(self, section: str) -> Settings:
        """The settings with every change in force, whatever the fleet or a variable says."""
        in_force, forced = self.check().settings, {key: self.changes[key] for key in self.overridden()}
        words = [f"{key}={one if isinstance(one, str) else json.dumps(one)}" for key, one in forced.items()]
        # The fleet's address and key are for its own provider, and must not be mixed with another's.
        key = f"{section}.provider"
        other = key in forced and forced[key] != getattr(in_force, section).provider
        return self._load([*self._overrides, *words], {} if other else None).settings if forced else in_force

    def _load(self, overrides: Sequence[str], pushed: Mapping[str, Any] | None) -> Loaded:
        # Beside the real file, since relative paths start from there.
        with self._writing(), tempfile.NamedTemporaryFile(dir=self.path.parent, prefix=".") as trial:
            trial.write(self._document().as_string().encode())
            trial.flush()
            try:
                loaded = load(Path(trial.name), overrides, pushed=pushed)
            except UsageError as error:
                cause = error.cause.removeprefix(f"{trial.name}: ").replace(trial.name, str(self.path))
                raise UsageError(cause, error.fix) from None
        sources = {key: str(self.path) if at == trial.name else at for key, at in loaded.sources.items()}
        return loaded._replace(sources=sources, file=self.path)

    def save(self) -> bool:
        """Whether the file changed. What it held before is kept beside it, as NAME.previous."""
        self.check()
        text, target = self._document().as_string(), Path(os.path.realpath(self.path))
        with self._writing():
            if not target.exists():
                with replacing(target, 0o600) as file:
                    file.write(text.encode())
                return True
            if text == read_text(target):
                return False
            status = target.stat()
            secret = any(value and is_secret(key) for key, value in self.changes.items())
            mode = status.st_mode & (0o770 if secret else 0o777)
            previous = target.with_name(f"{target.name}.previous")
            for path, data in ((previous, target.read_bytes()), (target, text.encode())):
                with replacing(path, mode) as file:
                    if path.exists():
                        path.chmod(mode)
                    file.write(data)
                    os.fchown(file.fileno(), status.st_uid, status.st_gid)  # or the service is locked out
        return True

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            yield
        except PermissionError:
            raise UsageError(f"You may not change {self.path}.", "Use sudo.") from None
        except OSError as error:
            raise EarshotError(
                f"Cannot write {self.path}: {error.strerror}.", "It is as it was. Check the disk."
            ) from None

    def _value(self, document: Mapping[str, Any], key: str) -> Any:
        section, _, name = key.partition(".")
        table = document.get(_spelling(document, section), {})
        if not isinstance(table, Mapping):
            raise UsageError(f"{self.path}: {section} must be a table.", f"Write [{section}] above its keys.")
        found = table.get(_spelling(table, name), self._defaults.get(key))
        return found.unwrap() if hasattr(found, "unwrap") else found

    def _document(self) -> tomlkit.TOMLDocument:
        source = self.path if os.path.exists(self.path) else TEMPLATE
        read_toml(source)  # its errors say how to fix the line, and never quote a key
        document = tomlkit.parse(read_text(source))
        for key, value in self.changes.items():
            if self._value(document, key) == value:
                continue
            section, _, name = key.partition(".")
            table = document.setdefault(_spelling(document, section), tomlkit.table())
            table[_spelling(table, name)] = value
        return document
