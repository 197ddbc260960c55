"""`device.state_dir` alone, without the schema. It answers only where `load` would give the same."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from device.messages.errors import UsageError
from device.settings import paths
from device.settings.reading import read_text, read_toml

_VARIABLE = "EARSHOT_DEVICE_STATE_DIR"
_DEVICE_KEYS = {"id", "name", "groups", "language", "state_dir"}


def quick_state_dir(
    config: str | None, overrides: Sequence[str], environ: Mapping[str, str] = os.environ
) -> tuple[Path, bool] | None:
    """The folder, and whether a setting named it. None for any spelling but the plain one."""
    file = Path(config) if config else paths.config_file(environ)
    said: list[tuple[object, Path]] = []  # with the folder that a relative path starts from
    if file:
        if not (os.path.isfile(file) or str(file) == os.devnull):  # a pipe can be read only once
            return None
        try:
            # Most files cannot name it, even by an escape, and then the parser need not be imported.
            lines = (line.lstrip().lower() for line in read_text(file).split("\n"))
            may = any(not line.startswith("#") and ("state" in line or "\\" in line) for line in lines)
            tables = read_toml(file) if may else {}
        except UsageError:
            return None
        device = tables.pop("device", {})
        if not isinstance(device, dict) or device.keys() - _DEVICE_KEYS:
            return None
        if any("dev" in name.lower() or not isinstance(table, dict) for name, table in tables.items()):
            return None
        if "state_dir" in device:
            said.append((device["state_dir"], file.parent))
    for name in environ:
        if name == _VARIABLE:
            said.append((environ[name], Path()))
        elif name.upper().startswith("EARSHOT_") and "STA" in name.upper():
            return None
    for override in overrides:
        key, equals, text = override.partition("=")
        section, _, name = key.partition(".")
        if not equals or not name:
            return None
        if key == "device.state_dir":
            said.append((text, Path()))
        elif "state" in key.lower() or (
            "dev" in section.lower() and (section != "device" or name not in _DEVICE_KEYS)
        ):
            return None
    if not said:
        return paths.state_dir(environ), False
    value, folder = said[-1]
    if not (isinstance(value, str) and value.isprintable() and value and value == value.strip(" \"'")):
        return None
    return Path(os.path.abspath(folder / os.path.expanduser(value))), True
