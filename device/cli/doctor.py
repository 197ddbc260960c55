"""`earshot doctor`: what is wrong, and what fixes it."""

import argparse
import re
import time
from contextlib import closing
from typing import Any

from device.cli.output import WIDTH, paint, print_result, progress, table
from device.settings.load import Loaded
from device.system.control import find_daemon

_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--listen", action="store_true", help="follow one spoken phrase, and name the stage where it stops")
    add("--loopback", action="store_true", help="play a sound; measure its level, delay and the echo removed")
    parser.epilog = (
        "Each configured service gets one small real request. With --listen or --loopback, only the sound "
        "is checked. It ends within 15 s, with status 1 if a check fails."
    )


def examine(loaded: Loaded, tests: tuple[str, ...] = ()) -> dict[str, Any]:
    began = time.monotonic()
    from device.diagnose.doctor.checks import TIMEOUT_S
    from device.diagnose.doctor.run import DoctorTarget, run_checks

    deadline = began + TIMEOUT_S
    with closing(DoctorTarget(loaded.settings, find_daemon(loaded), deadline)) as target:
        return run_checks(target, deadline, tests, progress)


def _fix(check: dict[str, str]) -> str:
    """A command stays on one line, to be copied."""
    glued = re.sub("`[^`]*`", lambda command: command[0].replace(" ", "\u00a0"), check["fix"])
    return table([("", f"{check['name']}: {glued}")]).replace("\u00a0", " ")


def render(checks: list[dict[str, str]]) -> str:
    labels = [check["status"].replace("fail", "FAIL") for check in checks]
    lines = [table((label, one["name"], one["detail"]) for label, one in zip(labels, checks, strict=True))]
    failed, warned = ([one for one in checks if one["status"] == status] for status in ("fail", "warn"))
    if stopped := [one["name"] for one in failed if one["name"].startswith("listen.")]:
        lines.append(f"\nThe phrase stopped at: {stopped[0].removeprefix('listen.').replace('_', ' ')}.")
    if failed or warned:
        lines.append(f"\n{len(failed)} failed, {len(warned)} with warnings. To fix:")
        lines += map(_fix, failed + warned)
    else:
        lines.append("\nNothing is wrong.")
    return "\n".join(map(_folded, "\n".join(lines).split("\n")))


def _folded(line: str) -> str:
    """Breaks an address or a path that is wider than the terminal, but never a command."""
    if "`" in line:
        return line
    return line[:WIDTH] + re.sub(f".{{1,{WIDTH - 6}}}", r"\n      \g<0>", line[WIDTH:])


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    report = examine(loaded, tuple(name for name in ("listen", "loopback") if getattr(args, name)))
    text = re.sub(r"(?m)^(ok|warn|FAIL)\b", lambda m: paint(m[0], _COLOURS[m[0]]), render(report["checks"]))
    print_result(args.json, report, text)
    return 0 if report["ok"] else 1
