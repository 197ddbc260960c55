"""`earshot completion`: a script that completes commands and options."""

import argparse
from importlib import import_module
from pathlib import Path

from device.cli.main import COMMANDS
from device.cli.output import print_result
from device.cli.parser import add_options, family


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "tcsh"))


def whole_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("earshot")
    parser.add_argument("--version", action="store_true", help="name the release")
    commands = parser.add_subparsers(dest="command")
    for name, summary in COMMANDS.items():
        add_options(commands.add_parser(name, help=summary), summary, import_module(f"device.cli.{name}"))
    return parser


def run(args: argparse.Namespace) -> int:
    import shtab

    parser = whole_parser()
    for action in (action for one in family(parser) for action in one._actions):
        if action.type is Path or action.dest == "turn":
            vars(action)["complete"] = shtab.FILE
    script = shtab.complete(parser, args.shell)
    print_result(args.json, {"shell": args.shell, "script": script}, script)
    return 0
