"""`earshot status`: the running daemon's health document."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from device.cli.output import paint, print_json, table
from device.system.control import NoDaemon, choose, find_daemon, request

if TYPE_CHECKING:
    import argparse

    from device.settings.load import Loaded

_HIDDEN = ("ok", "problems", "schema", "histograms", "boot", "time", "interval_s")
_UNITS = {"_ms": " ms", "_s": " s", "_percent": "%", "_mib": " MiB", "_c": " C", "_dbfs": " dBFS"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 1 if the speaker has a problem or is not running."


def _duration(seconds: float) -> str:
    minutes, hours, days = int(seconds // 60 % 60), int(seconds // 3600 % 24), int(seconds // 86400)
    if days:
        return f"{days} d {hours} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {int(seconds % 60)} s"


def _describe(name: str, value: Any, unit: str = "") -> tuple[str, str]:
    """A label and a value. Any field will do, so a newer daemon's document shows in full."""
    for suffix, symbol in _UNITS.items():
        if name.endswith(suffix):
            name, unit = name.removesuffix(suffix), symbol
            break
    if isinstance(value, dict):
        parts = (_describe(key, item, unit) for key, item in value.items() if item is not None)
        text = ", ".join(" ".join(part) for part in parts)
    elif isinstance(value, list):
        text = ", ".join(_describe("", item, unit)[1] for item in value)
    elif isinstance(value, bool):
        text = "yes" if value else "no"
    elif isinstance(value, int | float):
        text = _duration(value) if name == "uptime" else f"{round(value, 2)}{unit}"
    else:
        text = "" if value is None else str(value)
    return name.replace("_", " "), text or "-"


def run_quickly(words: Sequence[str]) -> int | None:
    """Without the parser and the settings, which take longer to import than all the rest. None if unsure."""
    from device.settings.quick_state_dir import quick_state_dir

    given: dict[str, list[str]] = {"--config": [], "--set": []}
    rest, as_json = iter(words), False
    for word in rest:
        option, equals, value = word.partition("=")
        if word == "--json":
            as_json = True
        elif option in given and (value := value if equals else next(rest, "")) and value[0] != "-":
            given[option].append(value)
        else:
            return None
    if not (found := quick_state_dir(given["--config"][-1] if given["--config"] else None, given["--set"])):
        return None
    try:
        return _show(request(choose(*found), "status"), as_json)
    except NoDaemon:  # a wrong setting may be why, and a full load names it
        return None


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    return _show(request(find_daemon(loaded), "status"), args.json)


def _show(health: dict[str, Any], as_json: bool) -> int:
    if as_json:
        print_json(health)
    else:
        verdict, colour = ("ok", "green") if health.get("ok") else ("NOT OK", "red")
        rows = [("health", verdict)]
        rows += [("problem", f"{one['message']} ({one['code']})") for one in health.get("problems", ())]
        rows += [_describe(*field) for field in health.items() if field[0] not in _HIDDEN]
        print(table(rows).replace(verdict, paint(verdict, colour), 1))
    return 0 if health.get("ok") else 1
