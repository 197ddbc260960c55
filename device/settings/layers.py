"""Layers of settings over one another, and which of them gave each value."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from device.messages.errors import UsageError
from device.settings.convert import Converter
from device.settings.reading import read_text
from device.settings.schema import Settings
from device.settings.secrets import is_secret
from device.settings.walk import leaves

DEFAULT, FLEET = "default", "fleet"
_MODEL_FILES = {"voice": (".onnx",), "wake_word": (".json", ".tflite")}  # else the value is a name


class Layer(NamedTuple):
    """One source of settings."""

    source: str
    tables: dict[str, Any]
    folder: Path = Path()  # where its relative paths start


def _is_path(key: str, value: Any) -> bool:
    named = key.endswith(("_file", ".file", "_dir", ".dir"))
    endings = _MODEL_FILES.get(key.rpartition(".")[2], ())
    if not isinstance(value, str) or not value:
        return False
    recogniser = (
        key.startswith("asr.") and key.endswith(".model") and value.startswith(("/", "./", "../", "~"))
    )
    return named or recogniser or value.rstrip("/.").endswith(endings)


def has_path(key: str, value: Any) -> bool:
    if isinstance(value, dict):
        return any(has_path(f"{key}.{name}", item) for name, item in value.items())
    if isinstance(value, list):
        return any(has_path(key, item) for item in value)
    return _is_path(key, value) or key == "commands.file"


def _slot(tree: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """The table that holds a dotted key, and the key's name in it."""
    *parents, name = key.split(".")
    table: Any = tree
    for parent in parents:
        table = table[int(parent) - 1] if isinstance(table, list) else table.setdefault(parent, {})
    return table, name


def _merge(tree: dict[str, Any], over: dict[str, Any]) -> None:
    for name, value in over.items():
        if isinstance(value, dict) and isinstance(tree.get(name), dict):
            _merge(tree[name], value)
        else:
            tree[name] = value


class LayerStack:
    """The values so far, and the layer that gave each."""

    def __init__(self) -> None:
        self._tree: dict[str, Any] = {}
        self._layers: list[Layer] = [Layer(DEFAULT, {})]
        self._rank: dict[str, int] = {}
        self._notes: dict[str, str] = {}

    def add(self, layer: Layer) -> None:
        converter = Converter(layer.source)
        _merge(self._tree, converter.convert(layer.tables))
        for key in converter.keys:  # a list of tables is replaced whole, and its old keys with it
            self._rank = {old: rank for old, rank in self._rank.items() if not old.startswith(f"{key}.")}
        self._rank |= dict.fromkeys(converter.keys, len(self._layers))
        self._layers.append(layer)

    def add_pushed(self, values: Mapping[str, Any]) -> None:
        """A name of more than two parts is a secret in a list of tables, which the file may have given."""
        tables: dict[str, dict[str, Any]] = {}
        for key, value in values.items():
            if key.count(".") < 2:
                section, _, name = key.partition(".")
                tables.setdefault(section, {})[name] = value
        self.add(Layer(FLEET, tables))
        if inner := [key for key in values if key.count(".") > 1]:
            known = dict(leaves(self.settings()))
            for key in inner:
                if not isinstance(known.get(key), str):
                    raise UsageError(
                        f"{FLEET}: there is no setting {key[:60]}.", "Tables are counted from 1."
                    )
                self.put(key, values[key])
                self._rank[key] = len(self._layers) - 1

    def settings(self) -> Settings:
        try:
            return msgspec.convert(self._tree, Settings)
        except msgspec.ValidationError as error:
            raise UsageError(f"A setting is wrong: {error}.", "Correct it.") from None

    def source(self, key: str) -> str:
        return self._notes.get(key) or self._layers[self._rank.get(key, 0)].source

    def put(self, key: str, value: str, note: str = "") -> None:
        table, name = _slot(self._tree, key)
        table[name], self._notes[key] = value, note

    def fill(self, defaults: Mapping[str, object]) -> None:
        for key, value in leaves(self.settings()):
            if key in defaults and not value:
                self.put(key, str(defaults[key]), DEFAULT)
            elif key in self._rank and _is_path(key, value):
                folder = self._layers[self._rank[key]].folder
                self.put(key, os.path.abspath(folder / os.path.expanduser(value)))

    def read_files(self, credentials: str) -> None:
        values = dict(leaves(self.settings()))
        for file_key, path in values.items():
            if not file_key.endswith("_file"):
                continue
            key = file_key.removesuffix("_file")
            if key in values and is_secret(key):
                self._read_secret(key, values[key], path, credentials)
            elif path and not os.path.isfile(path):
                raise UsageError(f"{self.source(file_key)}: {file_key}: no file {path}.", "Check the path.")

    def _read_secret(self, key: str, value: str, path: str, credentials: str) -> None:
        file_key = f"{key}_file"
        if value and path and self._rank.get(key) == self._rank.get(file_key):
            raise UsageError(f"{self.source(key)}: {key} and {file_key} are both set.", "Keep one of them.")
        if path and (not value or self._rank.get(file_key, 0) > self._rank.get(key, 0)):
            where, note = f"{self.source(file_key)}: {file_key}", file_key
        elif not value and credentials and os.path.exists(path := os.path.join(credentials, key)):
            where = note = f"credential {key}"
        else:
            return
        try:
            secret = read_text(Path(path)).strip()
        except UsageError as error:
            # A key pasted in place of the path must not be shown, so neither is a name that leads nowhere.
            cause = error.cause if os.path.lexists(path) else error.cause.replace(path, "the file")
            raise UsageError(f"{where}: {cause}", error.fix) from None
        if not secret:
            raise UsageError(f"{where}: {path} is empty.", "Put the secret in it, on one line.")
        self.put(key, secret, note)
