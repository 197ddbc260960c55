"""`earshot models pull` and `earshot models list`."""

import argparse
from pathlib import Path

from device.cli.output import plain, print_result, progress, table
from device.messages.errors import EarshotError
from device.settings.load import Loaded
from device.system.models.store import ModelStore, StderrProgress, for_fallbacks, needed


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add = actions.add_parser("pull", help="fetch the models that are missing or damaged").add_argument
    add("names", nargs="*", metavar="NAME", help="by default, those that the settings need")
    add("--all", action="store_true", help="every model in the list")
    add("--from", dest="source", type=Path, metavar="DIR", help="copy from a folder, offline")
    add("--quick", action="store_true", help="verify only files that have changed, and print no table")
    actions.add_parser("list", help="show every model, and verify those on disk")


def _state(store: ModelStore, name: str) -> str:
    if store.verify(name):
        return "ok"
    return "damaged" if store.has_files(name) else "missing"


def _pull_fallbacks(store: ModelStore, names: list[str], source: Path | None) -> dict[str, str]:
    """The speaker works without them, so a failure here is only a warning."""
    try:
        store.pull(names, StderrProgress(), source)
    except EarshotError as error:
        progress(f"earshot: A fallback's model could not be fetched. {error}")
        return {name: _state(store, name) for name in names}
    return dict.fromkeys(names, "ok")


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    store, wanted = ModelStore(loaded.settings.models), needed(loaded.settings)
    fallbacks = for_fallbacks(loaded.settings)
    if args.action == "pull":
        names = list(store.manifest) if args.all else args.names or wanted
        store.pull(store.lacking(names) if args.quick else names, StderrProgress(), args.source)
        if args.quick and not args.json:
            return 0
        states = dict.fromkeys(names, "ok")
        if not (args.all or args.names or args.quick):  # a quick pull comes before a start
            states |= _pull_fallbacks(store, fallbacks, args.source)
    else:
        states = {name: _state(store, name) for name in store.manifest}
    wanted += fallbacks
    models, rows = [], [("MODEL", "STATE", "NEEDED", "SIZE", "LICENCE")]
    for name, state in states.items():
        size, licence, is_needed = store.manifest[name].size, store.manifest[name].licence, name in wanted
        models.append({"name": name, "state": state, "needed": is_needed, "bytes": size, "licence": licence})
        rows.append((name, state, "yes" if is_needed else "no", f"{size / 1e6:.0f} MB", licence))
    lines = [table(rows), plain(f"Folder: {store.folder}")]
    if any(states.get(name, "ok") != "ok" for name in wanted):
        lines.append("`earshot models pull` fetches what is needed.")
    print_result(args.json, {"dir": str(store.folder), "models": models}, *lines)
    return int("damaged" in states.values())
