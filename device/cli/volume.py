"""`earshot volume`: read or set the running speaker's volume."""

import argparse

from device.cli.output import print_result
from device.messages.errors import UsageError
from device.settings.load import Loaded
from device.system.control import find_daemon, request


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("level", nargs="?", type=int, metavar="LEVEL", help="from 0 to 100")


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    if args.level is not None and not 0 <= args.level <= 100:
        raise UsageError(f"There is no volume {args.level}.", "Give a level from 0 to 100.")
    daemon = find_daemon(loaded)
    if args.level is not None:
        request(daemon, "act", {"name": "set_volume", "args": {"level": args.level}})
    level = request(daemon, "status")["volume"]
    print_result(args.json, {"volume": level}, f"The volume is {level}.")
    return 0
