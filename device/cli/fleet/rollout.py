"""`earshot fleet rollout`."""

import argparse
import re
import time

import msgspec

from device.cli.fleet.common import add_order, change_of, connected, count, seconds, some, take
from device.cli.output import plain, print_json, progress, table
from device.fleet.rollout.regression import FEWEST_BEFORE
from device.fleet.rollout.stages import Rollout, RolloutProgress, RolloutReport, RolloutRules
from device.messages.errors import UsageError
from device.settings.load import Loaded

RELEASE_TIMEOUT_S = 2 * 3600.0  # a speaker may wait an hour to be idle
SHOW_EVERY_S, MOST_FAILURES = 5.0, 20


def _percent(text: str) -> float:
    if not (found := re.fullmatch(r"\s*(\d{1,4}(\.\d+)?)\s*%\s*", text)):
        raise argparse.ArgumentTypeError("give a share with its sign, such as 5%")
    return float(found[1]) / 100


def configure_rollout(parser: argparse.ArgumentParser) -> None:
    add_order(parser, "configure or update")
    add, rules = parser.add_argument, RolloutRules()
    add("--canary", default=rules.canary, help="a number, a share, ids or group:NAME (default: 1%%)")
    min_turns = "wait until the canaries have had this many turns"
    add("--min-turns", type=count, default=0, metavar="N", help=min_turns)
    for name, default, about in (
        ("--soak", rules.soak_s, "how long to watch each wave (default: 10m)"),
        ("--timeout", None, "how long a speaker may take to apply it (default: 15m; update: 2h)"),
        ("--grace", rules.grace_s, "how long a speaker may be offline, or have a new problem (default: 2m)"),
    ):
        add(name, type=seconds, default=default, metavar="TIME", help=about)
    for name, share, about in (
        ("--max-failed", rules.failed_speakers, "it fails on more than this share of the speakers"),
        ("--max-failure-rise", rules.failure_rise, "the share of failed turns rises by more than this"),
        ("--max-latency-rise", rules.latency_rise, "the median or p95 latency rises by more than this"),
    ):
        about = f"halt if {about} (default: {share:.0%}%)"
        add(name, type=_percent, default=share, metavar="PERCENT", help=about)
    add("--dry-run", action="store_true", help="show the waves, and change nothing")


class _Lines:
    """A line at each change of phase, and in between now and then."""

    def __init__(self) -> None:
        self._line, self._at = "", 0.0
        self._phase: object = None

    def __call__(self, now: RolloutProgress) -> None:
        line = f"wave {now.wave} of {now.waves}: "
        line += f"{now.done:,} done, {now.waiting:,} waiting, {now.failed:,} failed"
        if now.turns:
            line += f"; {now.turns:,} turns, {now.failed_turns:,} failed"
        if now.p95_ms:
            line += f", p95 {now.p95_ms:.0f} ms"
            line += f" (was {now.p95_before_ms:.0f})" if now.p95_before_ms else ""
        line += f"; {now.note}" * bool(now.note)
        phase = (now.wave, now.note, not now.waiting)
        if line != self._line and (phase != self._phase or time.monotonic() > self._at + SHOW_EVERY_S):
            self._line, self._phase, self._at = line, phase, time.monotonic()
            progress(f"{time.strftime('%T')} {line}")


def _print(report: RolloutReport, release: bool) -> None:
    if failed := list(report.failed.items()):
        print(table(failed[:MOST_FAILURES]) + "\n--json shows the rest." * (len(failed) > MOST_FAILURES))
    if report.halted:
        print(plain(f"Halted. {report.halted}"))
        what = "The release is withdrawn from" if release else "The earlier settings are sent to"
        print(f"{what} {some(report.undone) or 'none'}. The others were not touched.")
        if release and report.done:
            print(f"These keep it until you release a higher version: {some(report.done)}.")
        if release:
            print("A speaker that has begun to fetch it still installs it.")
        return
    print(f"Rolled out to {len(report.done):,}." + f" It failed on {len(failed):,}." * bool(failed))
    if report.offline:
        print(f"These get it when they return: {some(report.offline)}.")
    if report.done and report.turns < FEWEST_BEFORE:
        print(f"There were {report.turns} turns meanwhile: too few to show a small rise. See --min-turns.")


def run_rollout(args: argparse.Namespace, loaded: Loaded) -> int:
    if not (change := change_of(args)):
        raise UsageError("Only configure and update can be rolled out.", "Use `earshot fleet send`.")
    timeout_s = args.timeout or (RELEASE_TIMEOUT_S if change.release else RolloutRules.timeout_s)
    limits = (args.max_failed, args.max_failure_rise, args.max_latency_rise)
    rules = RolloutRules(args.canary, args.soak, timeout_s, args.grace, args.min_turns, *limits)
    with connected(args, loaded) as survey:
        take(survey)
        rollout = Rollout(survey, args.target, change, rules)
        report = rollout.report
        for number, wave in enumerate(report.waves, 1):
            progress(f"Wave {number}{', the canary' * (number == 1)}: {some(wave)}.")
        if report.offline:
            progress(f"Offline, so left to the last wave: {some(report.offline)}.")
        if report.skipped:
            progress(f"Up to date already: {some(report.skipped)}.")
        try:
            report.ok = args.dry_run or rollout.run(_Lines()).ok
        except KeyboardInterrupt:
            progress("Stopped. Speakers that have the change keep it. Run the same command to resume.")
            raise
    if args.json:
        print_json(msgspec.to_builtins(report))
    elif not args.dry_run:
        _print(report, bool(change.release))
    return 0 if report.ok else 1
