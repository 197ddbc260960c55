"""The daemon and its children on one core, beside a busy process. Exits 1 on an underrun or too much memory.

    python -m tools.benchmarks.board {cloud,local} [--turns 20] [--set KEY=VALUE]

Both are in one session, and so in one scheduler autogroup. The room and the emulators get the other cores.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from device.hearing.silero import FRAME
from device.hearing.wake import WakeWord
from device.messages.base import RATE
from device.settings.load import load
from device.settings.schema import ListenSettings
from device.system.models.store import ModelStore, needed
from device.tts.providers.piper_child import CLAUSE_GAP_S, SENTENCE_GAP_S
from tests.support import room as rooms
from tests.support.daemon import EARSHOT, WAKE_WORD, flags, through
from tests.support.mosquitto import Mosquitto
from tests.support.reader import Reader
from tools.benchmarks.soak_meter import family, sample
from tools.benchmarks.soak_room import ANSWER, ECHO_DB, QUESTION, UnmeteredRoom, usual_daemon
from tools.emulators import Cloud, Reply

Row = dict[str, Any]
MOST_MIB = {"cloud": 100, "local": 600}
QUESTIONS = {
    "cloud": [QUESTION],
    "local": ["What time is it?", "What is the date today?", "What is the volume?"],
}
# A voice's memory grows with the length of a clause.
ANNOUNCEMENT = (
    "Good morning. The water in the whole building will be turned off between nine and eleven tomorrow "
    "while the old pipes under the east stairs are being replaced, so please fill a kettle tonight."
)
BESIDE_BUSY = '(while kill -0 $$; do :; done 2>/dev/null & echo $! >"$0"); exec "$@"'
HOLE_S, EDGE_S = 0.002, 0.005
# The silences that a voice puts after a clause on purpose, to within 2 ms.
OWN_GAPS_MS = {
    "cloud": set(),
    "local": {round(gap * 1000) + slack for gap in (CLAUSE_GAP_S, SENTENCE_GAP_S) for slack in range(-2, 3)},
}


def holes_ms(played: NDArray[np.int16], rate: int) -> list[int]:
    """Digital silences that cut into sound. A voice's own pauses die away first."""
    size = np.abs(played.astype(int))
    sounding, edge = np.flatnonzero(size), round(EDGE_S * rate)
    gaps = [(sounding[at], sounding[at + 1]) for at in np.flatnonzero(np.diff(sounding) > HOLE_S * rate)]
    return [
        round((after - before) / rate * 1000)
        for before, after in gaps
        if size[max(0, before - edge) : before + 1].max() > rooms.AUDIBLE
    ]


def clips(setup: str, folder: Path) -> list[Path]:
    defaults = load(Path("/dev/null")).settings
    ModelStore(defaults.models).ensure(needed(defaults))
    reader = Reader(defaults)

    def wakes(samples: NDArray[np.int16]) -> bool:
        ear, padded = (
            WakeWord(ListenSettings(wake_word=WAKE_WORD, sensitivity=0.2)),
            np.pad(samples, RATE // 3),
        )
        return any(ear.feed(padded[at : at + FRAME]) for at in range(0, len(padded) - FRAME, FRAME))

    name = next(filter(wakes, (reader.read(WAKE_WORD, slowness) for slowness in (1.0, 1.1, 0.9, 1.2, 1.3))))
    paths = [folder / f"{number}.wav" for number in range(len(QUESTIONS[setup]))]
    for path, text in zip(paths, QUESTIONS[setup], strict=True):
        soundfile.write(path, np.concatenate([np.pad(name, RATE // 5), reader.read(text)]), RATE)
    return paths


def peaks_mib(root: int) -> list[float]:
    """Each process's highest resident size. Their sum misses no peak, and counts shared pages in each."""
    statuses = "".join(Path(f"/proc/{pid}/status").read_text() for pid in family(root))
    return [round(int(kib) / 1024, 1) for kib in re.findall(r"VmHWM:\s+(\d+)", statuses)]


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def reply_since(room: Any, start: float, setup: str) -> Row:
    sounds, holes = room.sounds(start, 0.02), holes_ms(room.tape(start)[:, 1], rooms.RATE)
    return {
        "holes_ms": [ms for ms in holes if ms not in OWN_GAPS_MS[setup]],
        "longest_pause_ms": max((round((b[0] - a[1]) * 1000) for a, b in pairwise(sounds)), default=0),
        "loud_s": round(sum(b - a for a, b in sounds), 2),
    }


def start(stack: ExitStack, setup: str, folder: Path, extra: list[str]) -> tuple[Any, int]:
    """The daemon, and the id of the busy process."""
    *others, core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others or [core])
    settings = {"mqtt.url": stack.enter_context(Mosquitto()).url}
    settings |= {"listen.mode": "wake", "listen.wake_word": WAKE_WORD, "listen.chime": False}
    if setup == "cloud":
        cloud = stack.enter_context(Cloud(lambda pcm: QUESTION))
        cloud.deepgram.least_pause_ms = 1500
        cloud.chat.respond = lambda body: Reply(ANSWER, first_token_s=0.3, token_s=0.03)
        cloud.speech.first_chunk_s, cloud.speech.gap_s = 0.15, 0.04
        settings |= {key: value for key, value in through(cloud).items() if value}
    room = stack.enter_context(UnmeteredRoom(ECHO_DB))
    daemon = usual_daemon(room, folder / "state", settings)
    argv = [
        *EARSHOT,
        "run",
        "--config=/dev/null",
        *flags(daemon.settings),
        *(f"--set={one}" for one in extra),
    ]
    room.start(
        ["taskset", "-c", str(core), "sh", "-c", BESIDE_BUSY, str(folder / "busy"), *argv], r"\bready\b"
    )
    busy = int((folder / "busy").read_text())
    for pid in (busy, *family(room.command.pid)):
        if os.sched_getaffinity(pid) != {core} or os.getsid(pid) != room.command.pid:
            raise SystemExit(f"Process {pid} is not on the daemon's core, or not in its session.")
    return daemon, busy


def announce(daemon: Any) -> Row:
    since, logged = daemon.room.now(), len(daemon.log)
    refused = daemon.cli("say", ANNOUNCEMENT).returncode
    rooms.until(lambda: daemon.room.sounds(since, 1), 60)
    daemon.wait_for_state("idle")
    return {"outcome": "failed" if refused or "WARNING tts" in daemon.log[logged:] else "answered"}


def measure(daemon: Any, busy: int, setup: str, questions: list[Path], count: int) -> Row:
    room, rows = daemon.room, []
    before, began, busy_before = daemon.health(), time.monotonic(), cpu_s(busy)
    for number in range(count + 1):
        since = room.now()
        if number < count:
            room.play(questions[number % len(questions)])
            row = daemon.next_turn()
        else:
            row = announce(daemon)
        rooms.until(lambda: not room.sounds(room.now() - 1, 1), 60)
        rows.append(row | reply_since(room, since, setup) | sample(room.command.pid))
        rows[-1]["peaks_mib"] = peaks_mib(room.command.pid)
        print(json.dumps(rows[-1]), file=sys.stderr, flush=True)
    after = daemon.health()
    waits = [row["end_to_audio"] for row in rows if "end_to_audio" in row] or [0]
    return {
        "unanswered": sum(row["outcome"] != "answered" or row["loud_s"] < 0.3 for row in rows),
        "underruns": after["underruns"] - before["underruns"],
        "card_dropouts": after["card_dropouts"] - before["card_dropouts"],
        "holes": sum(len(row["holes_ms"]) for row in rows),
        "longest_pause_ms": max(row["longest_pause_ms"] for row in rows[:-1]),
        "longest_pause_in_announcement_ms": rows[-1]["longest_pause_ms"],
        "end_to_audio_ms": {"median": median(waits), "max": max(waits)},
        "peak_rss_mib": round(sum(peaks_mib(room.command.pid)), 1),
        "between_turns": {
            name: max(row[name] for row in rows) for name in ("rss_mib", "pss_mib", "processes")
        },
        "busy_share_of_core": round((cpu_s(busy) - busy_before) / (time.monotonic() - began), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("setup", choices=MOST_MIB)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        questions = clips(args.setup, folder)
        figures = measure(*start(stack, args.setup, folder, args.set), args.setup, questions, args.turns)
    faults = ("unanswered", "underruns", "card_dropouts", "holes")
    complaints = [f"{name}: {figures[name]}" for name in faults if figures[name]]
    if figures["peak_rss_mib"] > MOST_MIB[args.setup]:
        complaints.append(f"it needs more than {MOST_MIB[args.setup]} MiB")
    print(json.dumps(figures | {"complaints": complaints}, indent=1))
    sys.exit(bool(complaints))


if __name__ == "__main__":
    main()
