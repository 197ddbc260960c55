"""`earshot listen`: the talk button, from the command line."""

import argparse

from device.cli.output import print_json
from device.settings.load import Loaded
from device.system.control import find_daemon, request


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Like the button, it stops a reply or a ringing timer instead, if there is one."


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    request(find_daemon(loaded), "listen")
    if args.json:
        print_json({"ok": True})
    return 0
