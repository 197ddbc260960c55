"""How long a fault takes to show in health, beside busy processes. Exits 1 over 2 s, or on a false alarm.

python -m tools.benchmarks.noticing [--rounds 3] [--busy 2]

Each time runs from the moment that the fault strikes to the first health that names it.
"""

import argparse
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from device.settings.load import load
from device.system.models.store import ModelStore, needed
from tests.faults.support import Victim
from tests.support.room import Room

TARGET_S = 2.0
TRAPS = {"hearing": "hearing", "loop": "step"}  # the saboteur's, by thread
THREADS = [(place, how) for place in TRAPS for how in ("block", "spin")]


def _shown_at(speaker: Victim, code: str, words: str = "") -> float:
    speaker.wait(lambda: (message := speaker.problems().get(code)) and words in message)
    return time.monotonic()


def _struck_at(speaker: Victim) -> float:
    return float(re.findall(r"struck at (\S+)", speaker.log)[-1])


def _pause() -> None:
    time.sleep(random.uniform(1, 1.5))  # so that faults fall anywhere between two looks


def _round(room: Room, folder: str, times: dict[str, list[float]]) -> int:
    """One daemon, since it exits after five cures in a minute. Returns its false alarms."""
    speaker = Victim(room, folder, {"vad.energy_gate": False}).start()
    for place, how in THREADS:
        _pause()
        speaker.sabotage(**{TRAPS[place]: how})
        shown_at = _shown_at(speaker, "thread_failed", f'"{place}"')
        times.setdefault(f"{place} {how}s", []).append(shown_at - _struck_at(speaker))
        speaker.recovers()
    _pause()
    speaker.sabotage(callback="block")
    times.setdefault("card stalls", []).append(_shown_at(speaker, "audio_unavailable") - _struck_at(speaker))
    speaker.recovers()
    for name, number in (("child freezes", signal.SIGSTOP), ("child dies", signal.SIGKILL)):
        _pause()
        os.kill(speaker.child("piper_child"), number)
        struck_at = time.monotonic()
        times.setdefault(name, []).append(_shown_at(speaker, "child_down") - struck_at)
        speaker.recovers()
    speaker.stop()
    return int(speaker.log.count("is stuck")) - len(THREADS)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--busy", type=int, default=os.cpu_count(), help="spinning processes; one a core")
    args = parser.parse_args()
    settings = load(Path("/dev/null")).settings
    ModelStore(settings.models).ensure(needed(settings))
    times: dict[str, list[float]] = {}
    with ExitStack() as stack:
        room, folder = stack.enter_context(Room()), stack.enter_context(tempfile.TemporaryDirectory())
        for _ in range(args.busy):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        false_alarms = sum(_round(room, folder, times) for _ in range(args.rounds))
    for name, seconds in times.items():
        print(f"{name:16} median {median(seconds):.2f} s, worst {max(seconds):.2f} s")
    print(f"{false_alarms} false alarms, beside {args.busy} busy processes")
    return int(false_alarms > 0 or max(map(max, times.values())) > TARGET_S)


if __name__ == "__main__":
    sys.exit(main())
