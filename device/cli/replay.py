"""`earshot replay`: a recorded turn's events through the core again, with each decision."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import msgspec

from device.cli.output import paint, print_json, table
from device.cli.turn_text import heading
from device.cli.turns import fetch
from device.diagnose.tracing.replay import Decision, Message, replay
from device.diagnose.tracing.store import listed
from device.settings.load import Loaded

_FRAMES = {"Voiced": "speech", "Quiet": "quiet", "Onset": "a sound"}
# Positions and times, which only --json shows.
_HIDDEN = ("type", "position", "start", "end", "end_at", "covers", "at", "timings_ms", "silent_ms")
_FRAME_MS = 32


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "turn", nargs="?", default="", metavar="TURN", help="an id or a trace file; the last turn if left out"
    )
    add("--what-if", action="store_true", help="decide by the present settings and --set, not the recorded")


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    trace = fetch(loaded, args.turn)
    decisions = replay(trace, loaded.settings if args.what_if else None)
    differing = [one for one in decisions if one.commands != one.recorded]
    whole = bool(trace.start and trace.start.whole)
    if args.json:
        steps = msgspec.to_builtins(decisions)
        print_json({"turn": listed(trace.summary), "same": not differing, "whole": whole, "steps": steps})
    else:
        texts = trace.summary.words.texts if trace.summary.words else {}
        print(heading(listed(trace.summary)), "", *_lines(decisions, texts), "", sep="\n")
        if not whole:
            print("The turn went on for longer than its trace.")
        if differing:
            print(f"The core decides differently from {differing[0].at_ms} ms on. The events after that")
            print("are those of the recorded turn, and may not fit.")
        else:
            print(f"The core decides the same in all {len(decisions)} steps.")
    return int(bool(differing) and not args.what_if)


def _lines(decisions: Sequence[Decision], texts: dict[int, str]) -> Iterator[str]:
    rows: list[tuple[str, str, str]] = [("    ms", "", "event, then -> each decision")]
    state = ""

    def kind(one: Decision) -> object:
        """Consecutive frames with no decision are shown as one line."""
        return one.event["type"] if not one.commands and not one.recorded else id(one)

    for _, group in groupby((d for d in decisions if d.event["type"] != "Tick" or kind(d) != "Tick"), kind):
        run = list(group)
        if (name := run[0].event["type"]) in _FRAMES and not (run[0].commands or run[0].recorded):
            rows.append((f"{run[0].at_ms:>6}", "", f"{_FRAMES[name]} for {len(run) * _FRAME_MS} ms"))
            continue
        for one in run:
            rows.append((f"{one.at_ms:>6}", "", _event(one.event, texts)))
            rows += [("", "->" if c in one.recorded else "+>", _describe(c, texts)) for c in one.commands]
            dropped = [command for command in one.recorded if command not in one.commands]
            rows += [("", "x>", f"{_describe(c, texts)} (no longer)") for c in dropped]
            if one.state != state:
                state = one.state
                rows.append(("", "", f"[{state}]"))
    colours = {"->": "cyan", "+>": "green", "x>": "red"}
    for line in table(rows).splitlines():
        yield paint(line, colours.get(line[8:10], ""))


def _event(event: Message, texts: dict[int, str]) -> str:
    if event["type"] == "Quiet":
        return f"quiet, {event['silent_ms']} ms since the speech"
    return (_FRAMES | {"Tick": "time has passed"}).get(event["type"]) or _describe(event, texts)


def _describe(message: Message, texts: dict[int, str]) -> str:
    def field(name: str, value: Any) -> str:
        if name == "text" and isinstance(value, int) and texts.get(value):
            return f'"{texts[value]}"'
        if name == "on":
            return "on" if value else "off"
        return name if value is True else f"{name}={value}"

    shown = (field(k, v) for k, v in message.items() if k not in _HIDDEN and (v or k in ("on", "wanted")))
    return " ".join((str(message.get("type")), *shown))
