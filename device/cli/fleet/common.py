"""What the fleet's subcommands share."""

import argparse
import getpass
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from device.cli.output import plain, progress
from device.fleet.connection import ManagerConnection
from device.fleet.folder import FleetFolder
from device.fleet.requests import RequestedChange, release_change, settings_change
from device.fleet.survey import OVERFLOW, Survey
from device.messages.errors import UsageError
from device.settings.load import Loaded, load
from device.settings.reading import read_text

MOST_NAMED = 8


def some(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return plain(", ".join(names[:MOST_NAMED]) + f" and {more:,} more" * (more > 0))


def seconds(text: str) -> float:
    if not (found := re.fullmatch(r"\s*(\d{1,7}(?:\.\d+)?)\s*(s|m|min|h|)\s*", text.lower())):
        raise argparse.ArgumentTypeError("give a time such as 90s, 10m or 2h")
    return float(found[1]) * {"m": 60, "min": 60, "h": 3600}.get(found[2], 1)


def count(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError("give a whole number")
    return int(text)


def folder_of(args: argparse.Namespace) -> FleetFolder:
    if args.dir:
        return FleetFolder(args.dir)
    here = FleetFolder(Path())
    return here if here.register_file.exists() else FleetFolder(Path("fleet"))


@contextmanager
def connected(args: argparse.Namespace, loaded: Loaded) -> Iterator[Survey]:
    """The login is the folder's manager.toml, unless --config names another."""
    folder = folder_of(args)
    if args.dir and not args.dir.is_dir():
        raise UsageError(f"There is no folder {args.dir}.", "Check --dir.")
    if args.config or (folder.path / "manager.toml").exists():
        # What the fleet has pushed to a speaker on this machine is not meant for its manager.
        loaded = load(args.config or folder.path / "manager.toml", args.set, pushed={})
    if not loaded.settings.mqtt.url:
        raise UsageError(
            f"No broker is known: there is no {folder.path / 'manager.toml'}, and mqtt.url is not set.",
            "Name the fleet's folder with --dir, or add --set mqtt.url=mqtt://HOST.",
        )
    with ManagerConnection(loaded.settings.mqtt) as connection:
        yield Survey(connection, folder)


def take(survey: Survey, target: str = "all") -> None:
    survey.take_only(target)
    if survey.overflowed:
        progress(OVERFLOW)


def add_order(parser: argparse.ArgumentParser, actions: str) -> None:
    add = parser.add_argument
    add("target", help="an id, group:NAME or all; or several, with commas")
    add("action", help=actions)
    add("words", nargs="*", metavar="NAME=VALUE", help="its arguments; for configure, SECTION.KEY=VALUE")
    add("--file", type=Path, help="configure: take the settings from this TOML file")
    add("--unset", action="append", default=[], metavar="SECTION.KEY", help="configure: take a setting back")
    secret = "configure: seal a key for each speaker. It is read from FILE, or asked for"
    add("--secret", action="append", default=[], metavar="SECTION.KEY[=FILE]", help=secret)


def _secret(word: str) -> tuple[str, str]:
    key, _, file = word.partition("=")
    if not re.fullmatch(r"\w+\.[\w.]+", key) or (file and not Path(file).exists()):
        # Not quoted back: it may be the secret itself.
        raise UsageError(
            "--secret takes a setting's name, and a file that exists.", "--secret llm.api_key=FILE"
        )
    if file:
        secret = read_text(Path(file))
    else:
        secret = getpass.getpass(f"{key}: ") if sys.stdin.isatty() else sys.stdin.readline(65536)
    if not secret.strip():
        raise UsageError(f"The secret for {key} is empty.", f"To remove it, use --unset {key}.")
    return key, secret.strip()


def change_of(args: argparse.Namespace) -> RequestedChange | None:
    """None for any action but configure and update."""
    if args.action == "configure":
        return settings_change(args.words, args.file, dict(map(_secret, args.secret)), args.unset)
    if args.file or args.secret or args.unset:
        raise UsageError("--file, --secret and --unset go only with configure.", "Leave them out.")
    return release_change(args.words) if args.action == "update" else None
