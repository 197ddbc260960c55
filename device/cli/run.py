"""`earshot run`: the daemon."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from device.cli.output import complain
from device.messages.errors import EarshotError
from device.settings.load import Loaded, load
from device.settings.secrets import secrets
from device.system.board import logs
from device.system.board.process import limit_heap_growth
from device.system.models.store import ModelStore, needed
from device.system.workers.threads import raise_priority, start_timer

log = logging.getLogger(__name__)

LONGEST_STOP_S = 1.7
LONGEST_RESTART_S = 4.0
RESTART_STATUS = 75  # EX_TEMPFAIL


class _Stop(BaseException):
    pass


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--or-demo", action="store_true", help="with no sound card, run `earshot demo` instead"
    )


def _stop(_: int, __: FrameType | None) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    # A native library can hang on a card that has gone.
    start_timer(LONGEST_STOP_S, lambda: os._exit(0))
    raise _Stop


class _Hangups:
    """A plain flag, since a signal handler may take no lock."""

    def __init__(self) -> None:
        self._came = False
        signal.signal(signal.SIGHUP, lambda *_: setattr(self, "_came", True))

    def take(self) -> bool:
        if came := self._came:
            self._came = False
        return came


def _restart() -> int:
    """systemd starts it again, with fresh credentials and watchdog. Run by hand, it calls exec."""
    if os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid()) and "NOTIFY_SOCKET" in os.environ:
        os._exit(RESTART_STATUS)
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _before_restart() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # which lasts until the next run has its handler
    start_timer(LONGEST_RESTART_S, _restart)


def _serve(args: argparse.Namespace, loaded: Loaded, hangups: _Hangups) -> bool:
    """Whether to start again."""

    def load_again(pushed: Mapping[str, Any] | None) -> Loaded:
        return load(args.config, args.set, pushed=pushed)

    def start() -> bool:
        ModelStore(loaded.settings.models).ensure(needed(loaded.settings))
        from device.daemon import Daemon

        return Daemon(loaded, load_again).run(hangups.take, _before_restart)

    if not loaded.settings.mqtt.url:
        return start()
    from device.api.mqtt.pushed_settings import start_or_roll_back

    return start_or_roll_back(Path(loaded.settings.device.state_dir), start)


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    settings, hangups = loaded.settings, _Hangups()
    limit_heap_growth()
    raise_priority()
    logs.set_up(settings.log.level, secrets(settings))
    logs.reserve_ready()
    if loaded.ignored:
        log.warning("%s", loaded.ignored)
    if args.or_demo:
        from device.audio import devices
        from device.cli import demo

        try:
            devices.check(settings.audio, "input")
            devices.check(settings.audio, "output")
        except EarshotError as error:
            complain(str(error))
            print("Without one, Earshot will talk to itself.\n", file=sys.stderr)
            return demo.run(args, loaded)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, _stop)
    try:
        return _restart() if _serve(args, loaded, hangups) else 1
    except _Stop:
        log.info("Stopped")
        return 0
