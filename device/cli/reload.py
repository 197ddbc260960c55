"""`earshot reload`: the running speaker reads its settings again."""

import argparse

from device.cli.output import print_result
from device.settings.load import Loaded
from device.system.control import find_daemon, request

WAIT_S = 620  # new settings may need a model fetched


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Settings that cannot change at once do so by a restart, as soon as nobody is talking. "
        "If the file is wrong, the running settings stay. SIGHUP and `systemctl reload earshot` do the same."
    )


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    result = request(find_daemon(loaded), "reload", timeout_s=WAIT_S)
    labels = {"applied": "In force now", "after_restart": "In force after a restart, when idle"}
    lines = [f"{label}: {', '.join(result[name])}" for name, label in labels.items() if result[name]]
    print_result(args.json, result, *lines or ["Nothing has changed."])
    return 0
