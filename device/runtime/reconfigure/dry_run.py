"""Builds the components from new settings in a child process, before the daemon restarts for them.

That fetches their models, and finds errors that parsing cannot: an unknown voice, a bad sentences file.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from device.messages.errors import EarshotError, UsageError
from device.settings.schema import Settings

LONGEST_S = 600


def dry_run(settings: Settings) -> None:
    """Raises EarshotError."""
    command = [sys.executable, "-m", __name__]
    home = Path(__file__).parents[3]  # -m imports from the working folder, and ours may be anyone's
    try:
        done = subprocess.run(
            command, input=msgspec.json.encode(settings), capture_output=True, timeout=LONGEST_S, cwd=home
        )
        refusal = json.loads(done.stdout.splitlines()[-1])
    except subprocess.TimeoutExpired:
        cause = f"The new settings were not ready for use within {LONGEST_S} s."
        raise EarshotError(cause, "Fetch their models first, with `earshot models pull`.") from None
    except (OSError, ValueError, IndexError):
        cause = "Earshot crashes with the new settings."
        raise EarshotError(cause, "To see why, try them with `earshot ask --text hello`.") from None
    if refusal:
        raise UsageError(*refusal)


def _build(settings: Settings) -> None:
    from device.runtime.components import Components
    from device.system.models.store import ModelStore, needed

    ModelStore(settings.models).ensure(needed(settings))
    with tempfile.TemporaryDirectory() as scratch:
        settings = replace(settings, device=replace(settings.device, state_dir=scratch))
        Components(settings, lambda _: None, lambda *_: False, lambda: None, lambda *_: None, simulated=True)


def main() -> None:
    os.nice(20)  # someone may be talking to the running speaker
    try:
        _build(msgspec.json.decode(sys.stdin.buffer.read(), type=Settings))
        print("[]", flush=True)
    except EarshotError as error:
        print(json.dumps([error.cause, error.fix]), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
