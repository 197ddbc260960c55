"""`earshot config check` and `earshot config show`."""

import argparse
import json
from itertools import groupby
from typing import Any

from device.cli.output import plain, print_result, progress
from device.settings.load import DEFAULT, Loaded
from device.settings.retired import notices
from device.settings.secrets import masked
from device.setup.validation import CHECKS


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    actions.add_parser("check", help="say whether the settings are valid")
    show = actions.add_parser("show", help="print the settings in force and where each came from")
    show.add_argument("--changed", action="store_true", help="leave out those that have their default")


def _check(loaded: Loaded, as_json: bool) -> None:
    from device.asr.registry import unknown_models

    for check in CHECKS.values():
        check(loaded.settings)
    warnings = [f"{notice.cause} {notice.fix}" for notice in notices(loaded.settings)]
    warnings += unknown_models(loaded.settings)
    file = loaded.file and str(loaded.file)
    lines = [f"The settings are valid ({file or 'there is no settings file'})."]
    lines += (f"Warning: {warning}" for warning in warnings)
    print_result(as_json, {"ok": True, "file": file, "warnings": warnings}, *map(plain, lines))


def _as_toml(values: dict[str, Any], sources: dict[str, str]) -> str:
    blocks = []
    for section, keys in groupby(values, lambda key: key.rpartition(".")[0]):
        lines = [f"[{section}]"]
        for key in keys:
            setting = f"{key.rpartition('.')[2]} = {json.dumps(values[key], ensure_ascii=False)}"
            lines.append(plain(f"{setting:<38}  # {sources[key]}"))
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks) or "Every setting has its default."


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    if loaded.ignored:
        progress(f"earshot: {loaded.ignored}")
    if args.action == "check":
        _check(loaded, args.json)
        return 0
    values = masked(loaded.settings)
    if args.changed:
        values = {key: value for key, value in values.items() if loaded.sources[key] != DEFAULT}
    nested: dict[str, Any] = {}
    for key, value in values.items():
        *parents, name = key.split(".")
        table = nested
        for parent in parents:
            table = table.setdefault(parent, {})
        table[name] = value
    sources = {key: loaded.sources[key] for key in values}
    document = {"file": loaded.file and str(loaded.file), "settings": nested, "sources": sources}
    print_result(args.json, document, _as_toml(values, sources))
    return 0
