"""From turns to the document that is saved, printed and drawn."""

import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from math import ceil
from statistics import median
from typing import Any, NamedTuple

from device import __version__
from device.bench.turns import BenchTurn
from device.settings.schema import Settings
from device.settings.secrets import masked
from device.settings.walk import leaves

Document = dict[str, Any]

SCHEMA = 1
TOTAL = "end_to_audio"
KINDS = {"chat": "Chat", "tool": "LLM tools", "command": "Offline commands", "unknown": "Not understood"}
CHAIN = {  # one after another, from the last word to the first sound of the answer
    "end_to_text": "final text",
    "text_to_token": "first token",
    "token_to_clause": "first clause",
    "clause_to_chunk": "first audio",
    "chunk_to_audio": "hold and play",
}
STAGES = CHAIN | {TOTAL: "total", "end_to_commit": "(end of turn)"}
BLAMED = {"asr": "end_to_text", "llm": "text_to_token", "tts": "clause_to_chunk", "audio": "chunk_to_audio"}
FAILURES = ("failed", "unheard")


def spread(values: Sequence[int]) -> dict[str, int | None]:
    """The p95 is by nearest rank, so it is a value that was measured."""
    if not values:
        return dict.fromkeys(("median", "p95", "max"))
    ranked = sorted(values)
    return {"median": round(median(ranked)), "p95": ranked[ceil(0.95 * len(ranked)) - 1], "max": ranked[-1]}


def heading() -> Document:
    return {
        "schema": SCHEMA,
        "version": __version__,
        "date": datetime.now().astimezone().isoformat(timespec="seconds"),
        "machine": f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}",
    }


def _group(turns: Sequence[BenchTurn]) -> Document:
    answered = [turn for turn in turns if turn.status == "answered"]
    failed = [turn for turn in turns if turn.status in FAILURES]
    stages = {
        stage: spread([turn.timings_ms[stage] for turn in answered if stage in turn.timings_ms])
        | {"failures": sum(stage in (TOTAL, BLAMED.get(turn.part)) for turn in failed)}
        for stage in STAGES
    }
    counts = {status: sum(turn.status == status for turn in turns) for status in ("answered", *FAILURES)}
    return {"turns": len(turns), **counts, "stages": stages}


def _difference(turns: Sequence[BenchTurn]) -> Document:
    """B minus A, question by question, so that a long question on one side cannot pass for a slow setting."""
    a, b = ({t.number: t.timings_ms for t in turns if t.side == s and t.status == "answered"} for s in "AB")
    pairs = [(a[number], b[number]) for number in a if number in b]
    gaps = {stage: [y[stage] - x[stage] for x, y in pairs if stage in x and stage in y] for stage in STAGES}
    return {
        "pairs": len(pairs),
        "b_faster": sum(gap < 0 for gap in gaps[TOTAL]),
        "median_ms": {stage: round(median(some)) for stage, some in gaps.items() if some},
    }


def _changes(a: Settings, b: Settings) -> dict[str, list[Any]]:
    raw_a, raw_b, shown = dict(leaves(a)), dict(leaves(b)), (masked(a), masked(b))
    keys = (key for key in raw_a | raw_b if raw_a.get(key) != raw_b.get(key) and key != "device.state_dir")
    return {key: [side.get(key) for side in shown] for key in keys}


def summarise(sides: Mapping[str, Settings], turns: Sequence[BenchTurn], notes: Sequence[str]) -> Document:
    notes, groups = list(notes), {}
    for status, why in (("needs_llm", "chat, and there is no LLM"), ("silent", "no answer was called for")):
        if count := sum(turn.status == status for turn in turns):
            notes.append(f"{count} of {len(turns)} turns are left out of the figures: {why}.")
    for kind in KINDS:
        if some := [t for t in turns if t.kind == kind and t.status in ("answered", *FAILURES)]:
            groups[kind] = {"sides": {side: _group([t for t in some if t.side == side]) for side in sides}}
            if len(sides) > 1:
                groups[kind]["difference"] = _difference(some)
    changes = _changes(*sides.values()) if len(sides) > 1 else {}
    if len(sides) > 1 and not changes:
        notes.append("A and B have the same settings, so their difference is only noise.")
    return heading() | {
        "ok": any(t.status == "answered" for t in turns) and not any(t.status in FAILURES for t in turns),
        "notes": notes,
        "changes": changes,
        "groups": groups,
        "turns": [asdict(turn) for turn in turns],
        "settings": {side: masked(settings) for side, settings in sides.items()},
    }


class Bar(NamedTuple):
    """One stage's bar in the waterfall chart, in milliseconds."""

    stage: str
    start: int
    median: int
    p95: int


def bars(stages: Document) -> Iterator[Bar]:
    """Each stage of the chain starts where the medians before it end."""
    at = 0
    for stage, figures in stages.items():
        if figures["median"] is not None:
            yield Bar(stage, at if stage in CHAIN else 0, figures["median"], figures["p95"])
            at += figures["median"]


def longest_ms(group: Document) -> int:
    """One scale for both sides of a comparison."""
    return max([1, *(b.start + b.p95 for side in group["sides"].values() for b in bars(side["stages"]))])
