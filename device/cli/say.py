"""`earshot say`: speak on the running daemon, or into a file."""

import argparse
import json
import sys
import time
from pathlib import Path

from device.cli.output import print_json, progress
from device.messages.errors import EarshotError
from device.settings.load import Loaded
from device.system.control import find_daemon, request

REQUEST_TIMEOUT_S = 12.0
QUEUED_TIMEOUT_S, POLL_S = 120.0, 0.2
MOST_READ = 1 << 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT", help="what to say, or - to read it from standard input")
    parser.add_argument("--urgent", action="store_true", help="interrupt, and be heard whatever the volume")
    parser.add_argument("--wait", action="store_true", help="return when it ends, not when it begins")
    parser.add_argument("--out", type=Path, metavar="WAV", help="write a file; no daemon is needed")


def _piped() -> str:
    data = sys.stdin.buffer.read(MOST_READ)
    return data.decode(json.detect_encoding(data), "replace")


def _say(state_dir: Path, text: str, args: argparse.Namespace) -> None:
    """Raises EarshotError unless the text is played."""
    state = request(state_dir, "say", {"text": text, "urgent": args.urgent}, REQUEST_TIMEOUT_S)
    if not state["playing"]:
        progress("Waiting for the speaker.")
    deadline = time.monotonic() + QUEUED_TIMEOUT_S
    while not state["ended" if args.wait else "playing"]:
        if not state["playing"] and time.monotonic() > deadline:
            cause = f"The text is still queued after {QUEUED_TIMEOUT_S:g} s, and may yet be said."
            raise EarshotError(cause, "--urgent interrupts what is playing.")
        time.sleep(POLL_S)
        state = request(state_dir, "said", {"number": state["number"]}, REQUEST_TIMEOUT_S)


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    text = _piped() if args.text == "-" else args.text.encode(errors="ignore").decode()
    if args.out:
        from device.runtime.render import render_wav
        from device.system.models.store import ModelStore, needed

        ModelStore(loaded.settings.models).ensure(needed(loaded.settings))
        result = {"out": str(args.out), "seconds": round(render_wav(loaded.settings, text, args.out), 2)}
    else:
        _say(find_daemon(loaded), text, args)
        result = {"playing": True}
    if args.json:
        print_json({"ok": True} | result)
    elif args.out:
        print(f"Wrote {result['seconds']} s of speech.")
    return 0
