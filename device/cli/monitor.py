"""`earshot monitor`: the running speaker, live. A screen on a terminal, and lines anywhere else."""

import argparse
import json
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from math import inf
from pathlib import Path
from typing import Any

from device.cli.output import WIDTH, fit, is_terminal, paint, table
from device.cli.turn_text import Turn, heading, waterfall
from device.messages.errors import EarshotError, UsageError
from device.settings.load import Loaded
from device.system.control import find_daemon, request

Look = dict[str, Any]

METER_COLUMNS = 40
LOWEST_DB = -80
CLIPS_DB, SILENCE_DB = -0.1, -96
LEVELS_EVERY_S = 1.0
_STATE_COLOURS = {"listening": "green", "thinking": "yellow", "speaking": "cyan", "muted": "red"}
_HIDE_CURSOR, _SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"
_NO_WRAP, _WRAP = "\x1b[?7l", "\x1b[?7h"  # a line that wrapped in a narrow window would spoil the redraw

EVERY_S = 0.1
RETRY_S = 0.5
LOOK_TIMEOUT_S = 2.0


class Screen:
    """The terminal view. It is redrawn in place, so the last picture stays in the scrollback."""

    def __init__(self, turn: Turn | None) -> None:
        self._turn = turn
        self._heard = self._said = self._aside = ""
        self._drawn: list[str] = []

    def show(self, look: Look) -> None:
        for one in look["happened"]:
            if one["what"] == "heard":
                self._heard, self._said = one["text"] + ("" if one["final"] else " ..."), ""
            elif one["what"] == "said":
                self._said = one["text"]
            elif one["what"] == "turn" and one["turn"]["stages_ms"]:
                self._turn, self._aside = one["turn"], ""
            elif one["what"] == "turn":
                self._aside = heading(one["turn"], 11)
        self._said = look["saying"] or self._said
        self._draw(list(self.picture(look)))

    def lost(self, why: str) -> None:
        self._draw([paint(fit(why, WIDTH), "red"), "Waiting for it. Ctrl-C stops."])

    def close(self) -> None:
        print(_WRAP + _SHOW_CURSOR, end="", flush=True)

    def picture(self, look: Look) -> Iterator[str]:
        state = fit(look["state"], 12)
        yield f"{'state':<11}{paint(state, _STATE_COLOURS.get(state, 'bold'))} on {fit(look['id'], 50)}"
        if look["problem"]:
            yield f"{'problem':<11}{paint(fit(look['problem'], WIDTH - 11), 'red')}"
        channels = look["channels"]
        for number, level in enumerate(channels, 1):
            rms, peak = level["rms_db"], level["peak_db"]
            name = f"mic {number}{'*' if len(channels) > 1 and number == look['channel'] else ''}"
            note = "clips" if peak >= CLIPS_DB else "only zeros" if peak <= SILENCE_DB else f"peak {peak:.0f}"
            meter = _meter(1 - rms / LOWEST_DB, 1 - peak / LOWEST_DB, "red" if note == "clips" else "green")
            yield f"{name:<11}{meter} {rms:4.0f} dBFS, {note}"
        for name in ("speech", "wake"):
            if name in look:
                score, needed = look[name], look[f"{name}_from"]
                meter = _meter(score, needed, "green" if score >= needed else "dim")
                yield f"{name:<11}{meter} {score:.2f}, needs {needed:.2f}"
        yield f"{'buffer':<11}{_buffer(look)}"
        yield f"{'heard':<11}{fit(self._heard, WIDTH - 11, keep_end=True)}".rstrip()
        yield f"{'said':<11}{fit(self._said, WIDTH - 11, keep_end=True)}".rstrip()
        yield f"{'missed':<11}{self._aside}" if self._aside else ""
        yield f"{'last turn':<11}{heading(self._turn, 11) if self._turn else 'none yet'}"
        yield from waterfall(self._turn) if self._turn else ()

    def _draw(self, lines: list[str]) -> None:
        lines = lines[: max(1, shutil.get_terminal_size().lines - 1)]
        if lines == self._drawn:
            return
        # Only the lines that changed: a serial console carries little.
        out = [f"\x1b[{len(self._drawn)}A\r" if self._drawn else _HIDE_CURSOR + _NO_WRAP]
        for index, line in enumerate(lines):
            out.append("\n" if self._drawn[index : index + 1] == [line] else f"\x1b[2K{line}\n")
        print(*out, "\x1b[J", sep="", end="", flush=True)
        self._drawn = lines


class Lines:
    """The log view. A line for each event, and one each second for the meters' highest readings."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._looks: list[Look] = []
        self._levels_at = time.monotonic()
        self._state = self._problem = ""

    def show(self, look: Look) -> None:
        if not self._state:
            self._print({"what": "state", "state": look["state"]})
        self._state = look["state"]
        self._note(look["problem"])
        for one in look["happened"]:
            self._print(one)
        self._looks.append(look)
        if time.monotonic() >= self._levels_at + LEVELS_EVERY_S:
            self._levels()

    def lost(self, why: str) -> None:
        self._state, self._looks = "", []
        self._note(why)

    def close(self) -> None:
        if self._looks:
            self._levels()

    def _note(self, problem: str) -> None:
        if problem and problem != self._problem:
            self._print({"what": "problem", "text": problem})
        self._problem = problem

    def _levels(self) -> None:
        looks, self._looks, self._levels_at = self._looks, [], time.monotonic()
        last = looks[-1]
        alike = [look["channels"] for look in looks if len(look["channels"]) == len(last["channels"])]
        channels = [
            {key: max(level[key] for level in levels) for key in ("rms_db", "peak_db")}
            for levels in zip(*alike, strict=True)
        ]
        keys = [key for key in ("speech", "wake", "buffered_ms", "cushion_ms", "underruns") if key in last]
        self._print({"what": "levels", "channels": channels} | {k: max(x[k] for x in looks) for k in keys})

    def _print(self, one: dict[str, Any]) -> None:
        one = {"what": one["what"], "at": round(time.time(), 3)} | one
        if self._as_json:
            print(json.dumps(one))
        else:
            at = time.strftime("%H:%M:%S", time.localtime(one["at"])) + f".{int(one['at'] % 1 * 10)}"
            if one["what"] == "turn":
                print(f"{at}  turn     {heading(one['turn'], 21)}", *waterfall(one["turn"]), sep="\n")
            else:
                what = "hearing" if one.get("final") is False else one["what"]
                print(table([(at, what.ljust(7), _text(one))]))
        sys.stdout.flush()


def _text(one: dict[str, Any]) -> str:
    if one["what"] != "levels":
        return str(one.get("text", one.get("state", "")))
    levels = "/".join(f"{level['rms_db']:.0f}" for level in one["channels"])
    clips = " (clips)" * any(level["peak_db"] >= CLIPS_DB for level in one["channels"])
    parts = [f"{levels} dBFS{clips}" if levels else "no sound comes in"]
    parts += [f"{name} {one[name]:.2f}" for name in ("speech", "wake") if name in one]
    return ", ".join([*parts, f"buffer {one['buffered_ms']} ms"])


def _buffer(look: Look) -> str:
    return f"{look['buffered_ms']} ms queued, target {look['cushion_ms']} ms, underruns {look['underruns']}"


def _meter(share: float, mark: float, colour: str) -> str:
    filled = round(min(max(share, 0), 1) * METER_COLUMNS)
    at = min(round(mark * METER_COLUMNS), METER_COLUMNS - 1)
    rest = "".join("|" if column == at and mark > 0 else "." for column in range(filled, METER_COLUMNS))
    return f"[{paint('#' * filled, colour)}{rest}]"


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
