"""Read the sources of settings, in order: defaults, the file, the fleet, variables, then --set."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from device.messages.errors import UsageError
from device.settings import paths
from device.settings.convert import MAX_DEPTH, Converter, Unquoted, nearest
from device.settings.layers import DEFAULT as DEFAULT
from device.settings.layers import FLEET as FLEET
from device.settings.layers import Layer, LayerStack, has_path
from device.settings.reading import read_toml
from device.settings.rules import violations
from device.settings.schema import Settings
from device.settings.walk import leaves

_PREFIX = "EARSHOT_"


class Loaded(NamedTuple):
    """The settings in force, and where each came from."""

    settings: Settings
    sources: dict[str, str]  # every dotted key: DEFAULT, a file's path, "variable NAME", "--set", ...
    file: Path | None = None
    ignored: str = ""  # why some of the fleet's settings are not in force


def _nested(key: str, value: str) -> dict[str, Any]:
    tree: Any = Unquoted(value)
    for name in reversed(key.split(".", MAX_DEPTH)):
        tree = {name: tree}
    return dict(tree)


def _variables(environ: Mapping[str, str]) -> Iterator[Layer]:
    keys = {key.replace(".", "_").upper(): key for key, _ in leaves(Settings())}
    for variable in sorted(name for name in environ if name.upper().startswith(_PREFIX)):
        name = variable.upper().removeprefix(_PREFIX)
        if name in keys:
            yield Layer(f"variable {variable}", _nested(keys[name], environ[variable]))
            continue
        # Scripts may keep variables of their own under the prefix: refuse only what looks like a typo.
        in_section = name.partition("_")[0].lower() in Settings.__struct_fields__
        if near := nearest(name, keys, 0.6 if in_section else 0.85):
            raise UsageError(f"The variable {variable} names no setting.", f"Did you mean {_PREFIX}{near}?")


def _override(text: str) -> Layer:
    key, equals, value = text.partition("=")
    if not equals or not re.fullmatch(r"\s*[\w.-]+\s*", key) or ("." not in key and not value.strip("=")):
        # Not quoted back: it may be a key that lost its name.
        raise UsageError("--set takes section.key=value.", "For example: --set audio.volume=60")
    return Layer("--set", _nested(key.strip(), value))


class _Sources:
    """Everything but the fleet's settings, read once."""

    def __init__(self, file: Path | None, overrides: Sequence[str], environ: Mapping[str, str]) -> None:
        self._file, self._environ = file, environ
        self._below = [Layer(str(file), read_toml(file), file.parent)] if file else []
        self._above = [*_variables(environ), *map(_override, overrides)]

    def stack(self, pushed: Mapping[str, Any]) -> LayerStack:
        stack = LayerStack()
        for layer in self._below:
            stack.add(layer)
        if pushed:
            stack.add_pushed(pushed)
        for layer in self._above:
            stack.add(layer)
        stack.fill(
            {
                "device.id": paths.device_id(),
                "device.state_dir": paths.state_dir(self._environ),
                "models.dir": paths.models_dir(self._environ),
                "models.mirror": Settings().models.mirror,
            }
        )
        return stack

    def finish(self, stack: LayerStack, read_files: bool, ignored: str = "") -> Loaded:
        if read_files:
            stack.read_files(self._environ.get("CREDENTIALS_DIRECTORY", ""))
        settings = stack.settings()
        for violation in violations(settings):
            given = [
                source for source in dict.fromkeys(map(stack.source, violation.keys)) if source != DEFAULT
            ]
            raise UsageError(f"{' and '.join(given) or DEFAULT}: {violation.cause}", violation.fix)
        return Loaded(settings, {key: stack.source(key) for key, _ in leaves(settings)}, self._file, ignored)


def _usable(state_dir: Path) -> tuple[dict[str, Any], list[str]]:
    """The pushed values, and the names left out: a later release may have stored some that this one lacks."""
    from device.settings import pushed
    from device.settings.pushed import pushable

    values, left_out = pushed.read(state_dir).values.settings, []
    # What the service can write must not make root open a file.
    foreign = bool(values) and pushed.path_in(state_dir).lstat().st_uid != os.geteuid()
    for key, value in values.items():
        section, _, name = key.partition(".")
        try:
            if "." in name:
                fit = isinstance(value, str) and not has_path(key, value)
            else:
                converted = Converter(FLEET).convert({section: {name: value}})
                exact = name in converted.get(section, ())  # so that no other spelling passes the checks
                fit = exact and pushable(key) and not (foreign and has_path(key, converted[section][name]))
        except UsageError:
            fit = False
        if not fit:
            left_out.append(key)
    return {key: value for key, value in values.items() if key not in left_out}, left_out


def load(
    config: Path | None = None,
    overrides: Sequence[str] = (),
    environ: Mapping[str, str] = os.environ,
    *,
    read_files: bool = True,
    pushed: Mapping[str, Any] | None = None,
) -> Loaded:
    """Raises UsageError. Without `read_files`, key files stay shut: not every user may open them.

    `pushed` stands in for the fleet's stored settings, and must be valid. Stored ones that are not
    are left out, since nobody could fix them on a speaker that does not start.
    """
    file = config or paths.config_file(environ)
    sources = _Sources(file, overrides, environ)
    stack = sources.stack(pushed or {})
    state_dir = Path(stack.settings().device.state_dir)
    if file == paths.SYSTEM_CONFIG and stack.source("device.state_dir") == DEFAULT:
        state_dir = paths.service_state_dir(environ)
    if pushed is not None or not os.path.lexists(state_dir / paths.PUSHED_NAME):
        return sources.finish(stack, read_files)
    try:
        values, left_out = _usable(state_dir)
        ignored = (
            f"These settings of the fleet's are left out: {', '.join(left_out)[:300]}." if left_out else ""
        )
        return sources.finish(sources.stack(values), read_files, ignored)
    except UsageError as error:
        return sources.finish(stack, read_files, f"The fleet's settings are left out. {error}")
