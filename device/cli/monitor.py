"""`earshot monitor`: the running speaker, live. A screen on a terminal, and lines anywhere else."""

import argparse
import signal
import time
from contextlib import closing
from math import inf
from pathlib import Path
from typing import Any

from device.cli.monitor_views import Lines, Screen
from device.cli.output import is_terminal
from device.messages.errors import EarshotError, UsageError
from device.settings.load import Loaded
from device.system.control import find_daemon, request

EVERY_S = 0.1
RETRY_S = 0.5
LOOK_TIMEOUT_S = 2.0


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=float, default=inf, metavar="N", help="stop after this long")
    parser.add_argument("--plain", action="store_true", help="print lines, even on a terminal")


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    if not args.seconds > 0:
        raise UsageError("--seconds must be more than 0.", "For example: earshot monitor --seconds 30")
    state_dir = find_daemon(loaded)
    look = request(state_dir, "watch")
    on_screen = is_terminal() and not (args.plain or args.json)
    view = Screen(_last_turn(state_dir)) if on_screen else Lines(args.json)
    until = time.monotonic() + args.seconds
    old = signal.signal(signal.SIGTERM, signal.default_int_handler)  # the cursor must come back
    try:
        with closing(view):
            while time.monotonic() < until:
                time.sleep(EVERY_S)
                try:
                    look = request(state_dir, "watch", {"cursor": look["cursor"]}, LOOK_TIMEOUT_S)
                except EarshotError as error:  # a restart is worth watching too
                    view.lost(error.cause)
                    time.sleep(RETRY_S)
                else:
                    view.show(look)
    except KeyboardInterrupt:
        pass
    finally:
        signal.signal(signal.SIGTERM, old)
    return 0


def _last_turn(state_dir: Path) -> dict[str, Any] | None:
    try:
        turns = request(state_dir, "turns", {"count": 60}, LOOK_TIMEOUT_S)["turns"]
    except EarshotError:
        return None
    return next((turn for turn in reversed(turns) if turn["stages_ms"]), None)
