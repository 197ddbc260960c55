"""A turn's summary as text, for `turns` and `monitor`. In ASCII, for a serial console."""

from typing import Any

from device.cli.output import WIDTH, fit, paint, plain

Turn = dict[str, Any]

# By stage: its name, and its heading in a table.
STAGES = {
    "end_of_turn": ("end of turn", "end"),
    "connecting": ("connecting", "conn"),
    "recognition": ("recognition", "asr"),
    "model": ("model", "llm"),
    "tools": ("tools", "tool"),
    "synthesis": ("synthesis", "tts"),
    "buffering": ("buffering", "buf"),
}
BAR_COLUMNS = 46
AUDIBLE_GAP_MS = 100
_COLOURS = {"answered": "green", "failed": "red", "near_miss": "yellow"}
_UNANSWERED = {
    "no_command": "woken, but no words followed",
    "no_words": "a sound, but the recogniser found no words",
}


def outcome(turn: Turn, width: int = 0) -> str:
    name = fit(turn["outcome"].replace("_", " "), 12)
    return paint(name, _COLOURS.get(turn["outcome"], "")) + " " * (width - len(name))


def _served(turn: Turn) -> dict[str, str]:
    return {part: turn["providers"][part] for part in ("asr", "llm", "tts") if part in turn["providers"]}


def providers(turn: Turn) -> str:
    return ", ".join(f"{part} {plain(name)}" for part, name in _served(turn).items())


def remark(turn: Turn) -> str:
    """Why it never became a turn, or else what failed and what was slowest."""
    if wake := turn["wake"]:
        if turn["own_voice"]:
            return "the speaker itself said the wake word"
        return f"wake score {wake.get('score', 0):.2f}, needs over {wake.get('cutoff', 0):.2f}"
    if turn["outcome"] in _UNANSWERED:
        return _UNANSWERED[turn["outcome"]]
    failure = plain(turn["failure"]).replace("_", " ")
    slowest = f"slowest: {STAGES[turn['slowest']][0]}" if turn["slowest"] in STAGES else ""
    gaps = f"gaps of {turn['gaps_ms']} ms" if turn["gaps_ms"] >= AUDIBLE_GAP_MS else ""
    return "; ".join(filter(None, (failure, slowest, gaps)))


def waterfall(turn: Turn) -> list[str]:
    """Each stage's share of the wait, one after another."""
    stages, lines, before = turn["stages_ms"], [], 0
    total = max(1, sum(max(0, ms) for ms in stages.values()))
    for stage, (name, _) in STAGES.items() if stages else ():
        ms = max(0, stages.get(stage, 0))
        start, end = (round(at * (BAR_COLUMNS - 1) / total) for at in (before, before + ms))
        bar, before = "#" * (end - start) or "|" * bool(ms), before + ms
        slowest = stage == turn["slowest"]
        drawn = " " * start + paint(bar + " slowest" * slowest, "yellow" if slowest else "cyan")
        lines.append(f"  {name:<12}{ms:>6} ms  {drawn}".rstrip())
    return lines


def heading(turn: Turn, used: int = 0) -> str:
    """The outcome and the wait, within what `used` leaves of a line."""
    name, stages = fit(turn["id"], 20), turn["stages_ms"]
    if stages:
        after = "in" if "end_to_audio" in turn["timings_ms"] else "after"
        why = plain(turn["failure"]).replace("_", " ")
        served = "/".join(_served(turn).values())
        rest = f" {after} {sum(stages.values())} ms" + (f" ({why or served})" if why or served else "")
    else:
        rest = f": {remark(turn)}".removesuffix(": ")
    return f"{name} {outcome(turn)}{fit(rest, WIDTH - used - len(name) - 1 - len(turn['outcome'][:12]))}"
