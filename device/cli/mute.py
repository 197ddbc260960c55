"""`earshot mute`: turn the running speaker's microphone off or on."""

import argparse

from device.cli.output import print_result
from device.settings.load import Loaded
from device.system.control import find_daemon, request


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("state", nargs="?", choices=("on", "off"), default="on", help="on by default")
    parser.epilog = "A mute made with the button is undone only with the button."


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    result = request(find_daemon(loaded), "mute", {"on": args.state == "on"})
    print_result(args.json, result, f"The microphone is {'muted' if result['muted'] else 'on'}.")
    return 0
