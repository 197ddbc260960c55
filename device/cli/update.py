"""`earshot update`: hand a release to the updater and follow it, or show how the last update went."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from device import __version__
from device.cli.output import plain, print_result, table
from device.messages.errors import EarshotError, UsageError
from device.settings.load import Loaded
from device.system.crypto import keys_in_force
from device.system.store.files import replacing
from device.update.guard import owners_settings
from device.update.layout import UNDER_WAY, UPDATER, InstallLayout, UpdateRecord, read_record
from device.update.release import MAX_HEAD_BYTES, check_fit, check_version, read_head

LAYOUT = InstallLayout()
POLL_S = 0.5
_WORDS = {
    "idle": "none yet",
    "installing": "being installed",
    "waiting": "waiting for the speaker to be idle",
    "trial": "running, on trial",
    "done": "installed and healthy",
    "failed": "not installed",
    "rolled_back": "rolled back",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="made by tools/release")
    parser.add_argument("--no-wait", action="store_true", help="return once the updater has the file")
    parser.epilog = "The exit status is 1 if the update failed or was rolled back."


def _systemctl(*words: str) -> str:
    done = subprocess.run(["systemctl", *words, UPDATER], capture_output=True, text=True, timeout=120)
    if done.returncode:
        raise EarshotError(f"Cannot start the updater: {done.stderr.strip()}", "Run tools/install again.")
    return done.stdout.strip()


def _hand_over(path: Path) -> None:
    """The checks are only for a quick answer: the updater makes them all again."""
    try:
        source = path.open("rb")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Give a release file's path.") from None
    with source:
        if not LAYOUT.current.is_symlink():
            raise EarshotError("Earshot is not installed as a service.", "Run `sudo tools/install` first.")
        if not os.access(LAYOUT.home, os.W_OK):
            raise EarshotError("Only root may install a release.", "Use sudo.")
        if (record := read_record(LAYOUT)).state in UNDER_WAY:
            _systemctl("start")  # if it was cut short, this ends it
            raise EarshotError(f"The update to {record.version} is under way.", "See `earshot update`.")
        try:
            head = source.readline(MAX_HEAD_BYTES)
            manifest = read_head(head, keys_in_force(owners_settings(LAYOUT).fleet.keys, LAYOUT.rotation))
            check_version(manifest.version, LAYOUT.current.resolve().name, None)
            check_fit(manifest, LAYOUT.home, copies=2)
            with replacing(LAYOUT.by_hand, 0o600) as copy:
                copy.write(head)
                shutil.copyfileobj(source, copy)
        except OSError as error:
            raise EarshotError(f"Cannot copy the release: {error.strerror}.", "Check the disk.") from None
    _systemctl("start")


def _follow(after: int) -> UpdateRecord:
    print("The update goes on if you leave with Ctrl-C.", file=sys.stderr)
    shown, misses = "", 0
    while True:
        # Asked first, or the updater could end between the two looks.
        alive = _systemctl("show", "--value", "--property=ActiveState") not in ("inactive", "failed")
        record = read_record(LAYOUT)
        if record.serial > after and record.state not in UNDER_WAY:
            return record
        if record.serial > after and record.state != shown:
            shown = record.state
            print(plain(f"Release {record.version} is {_WORDS[shown]}."), file=sys.stderr)
        if (misses := 0 if alive else misses + 1) > 10:
            raise EarshotError("The updater has stopped.", f"See `journalctl -u {UPDATER}`.")
        time.sleep(POLL_S)


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    record = read_record(LAYOUT)
    if args.file:
        _hand_over(args.file)
        if args.no_wait:
            text = "The updater has the release. `earshot update` shows how it goes."
            print_result(args.json, {"state": "queued"}, text)
            return 0
        record = _follow(record.serial)
    installed = LAYOUT.current.resolve().name if LAYOUT.current.is_symlink() else __version__
    keys = keys_in_force(loaded.settings.fleet.keys, LAYOUT.rotation)
    fields = {name: getattr(record, name) for name in ("state", "version", "previous", "error", "at")}
    what = f"{record.version}, {_WORDS[record.state]}" if record.version else _WORDS[record.state]
    rows = [("installed", installed), ("last update", what), ("why", record.error), ("when", record.at)]
    rows = [row for row in rows if row[1]] + [("trusted key", key) for key in keys or ["none"]]
    print_result(args.json, {"installed": installed, **fields, "trusted_keys": keys}, table(rows))
    return int(record.state in ("failed", "rolled_back"))
