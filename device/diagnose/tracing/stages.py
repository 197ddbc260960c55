"""Where a turn's wait went.

Stages overlap, since a speculative reply begins before the turn has ended. Each moment from the last word to
the first sound goes to the stage that the answer was waiting for, so the stages add up to the wait.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from math import inf

from device.diagnose.tracing.splitter import Stepped
from device.messages.listening import Flush, Heard, Listen, Voiced
from device.messages.replying import (
    Apologise,
    Pause,
    Permit,
    Reached,
    Release,
    Report,
    Stage,
    Starved,
    Think,
    WantsToAct,
)

STAGES = ("end_of_turn", "connecting", "recognition", "model", "tools", "synthesis", "buffering")

Span = tuple[float, float]


def stages_ms(
    steps: Sequence[Stepped], report: Report, stream_s: float = 0.0, connects: Iterable[Span] = ()
) -> dict[str, int]:
    """`stream_s` is how long the recogniser took to open, and `connects` are the reply's own connections."""
    flat = [(now, item) for now, event, commands in steps for item in (event, *commands)]
    own = [(now, item) for now, item in flat if getattr(item, "reply", None) == report.reply]

    def first(kind: type, stage: Stage | None = None) -> float:
        found = (now for now, item in own if isinstance(item, kind) and getattr(item, "stage", None) == stage)
        return next(found, inf)

    timings, commit = report.timings_ms, first(Release)
    if commit == inf or "end_to_commit" not in timings:
        return {}
    end = commit - timings["end_to_commit"] / 1000
    stop = end + timings["end_to_audio"] / 1000 if "end_to_audio" in timings else first(Apologise)
    stop = min(stop, steps[-1][0]) if stop == inf else stop
    text, think = end + timings.get("end_to_text", inf) / 1000, first(Think)
    chunk = first(Reached, Stage.CHUNK)
    clause = min(first(Reached, Stage.CLAUSE), chunk)  # a voice that takes fragments may be ahead

    asked = [(now, item) for now, item in flat if now <= commit and getattr(item, "turn", 0) == report.turn]
    spoke_to = max((item.end for now, item in flat if now <= commit and isinstance(item, Voiced)), default=0)
    listen = next((now for now, item in asked if isinstance(item, Listen)), -inf)
    flush = max((now for now, item in asked if isinstance(item, Flush)), default=end)
    finals = (
        now for now, item in asked if isinstance(item, Heard) and item.final and item.covers >= spoke_to
    )
    final = next(finals, commit if listen > -inf else end)

    def until_clause(spans: Iterable[Span]) -> list[Span]:
        return [(a, min(b, clause)) for a, b in spans]

    wanting = _spans(own, lambda m: isinstance(m, WantsToAct), lambda m: isinstance(m, Permit))
    acting = _spans(
        own, lambda m: isinstance(m, Permit), lambda m: m == Reached(report.reply, Stage.TOOL_DONE)
    )
    paused = _spans(flat, lambda m: m == Pause(True), lambda m: m == Pause(False))
    held = [(chunk, commit), *until_clause(wanting)]  # the reply waits for the turn to end
    # Each moment goes to the first stage whose span covers it.
    claims: list[tuple[str, Sequence[Span]]] = [
        ("connecting", [(listen, min(listen + stream_s, text))]),
        ("end_of_turn", [(end, min(flush, text))]),
        ("recognition", [(end, text), *((max(a, flush), min(b, final)) for a, b in [*held, (text, think)])]),
        ("end_of_turn", [(text, think), *held, *((max(a, chunk), b) for a, b in paused)]),
        ("connecting", [(a, min(b, chunk)) for a, b in connects]),
        ("tools", until_clause(acting)),
        ("model", [(end, clause)]),
        ("synthesis", [(end, chunk)]),
        ("buffering", [(end, inf)]),
    ]
    edges = {edge for _, spans in claims for span in spans for edge in span if end < edge < stop}
    seconds = dict.fromkeys(STAGES, 0.0)
    for a, b in pairwise(sorted(edges | {end, max(end, stop)})):
        seconds[next(name for name, spans in claims if any(x <= a and b <= y for x, y in spans))] += b - a
    return _rounded(seconds)


def gaps_ms(steps: Sequence[Stepped], report: Report) -> int:
    """How long the reply had nothing to play, once it had begun."""
    on, off = Starved(report.reply, True), Starved(report.reply, False)
    gaps = _spans(((now, event) for now, event, _ in steps), lambda m: m == on, lambda m: m == off)
    return round(1000 * sum(min(b, steps[-1][0]) - a for a, b in gaps))


def _spans(
    timed: Iterable[tuple[float, object]], opens: Callable[[object], bool], closes: Callable[[object], bool]
) -> Iterator[Span]:
    began = None
    for now, item in timed:
        if began is None and opens(item):
            began = now
        elif began is not None and closes(item):
            yield began, now
            began = None
    if began is not None:
        yield began, inf


def _rounded(seconds: dict[str, float]) -> dict[str, int]:
    """So that the parts still add up to the whole."""
    ms: dict[str, int] = {}
    total = 0.0
    for name, value in seconds.items():
        total += value
        ms[name] = round(total * 1000) - sum(ms.values())
    return ms
