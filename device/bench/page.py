"""The results as one HTML page, with no script and nothing to fetch."""

from collections.abc import Iterator
from html import escape

from device.bench.report import comparison, conditions, failures, figure, tally
from device.bench.summary import KINDS, STAGES, TOTAL, Document, bars, longest_ms

WIDTH, PLOT_LEFT, PLOT_WIDTH, ROW = 900, 130, 450, 20
COLUMNS = {"median": 660, "p95": 715, "max": 770, "failures": 830}
COLOURS = {"A": "#2166ac", "B": "#d9730d"}
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 900px; margin: 2em auto; padding: 0 1em;
       color: #1b1f24; background: #fff }
h2 { margin: 1.5em 0 .2em } p { margin: .25em 0 } svg { width: 100%; height: auto }
table { border-collapse: collapse; width: 100%; font-size: 13px } .bad { color: #b3261e }
th, td { text-align: left; vertical-align: top; padding: 3px 8px 3px 0; border-bottom: 1px solid #ddd }
"""


def _text(x: float, y: float, words: str, anchor: str = "end", colour: str = "#1b1f24") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def _shapes(group: Document, band: int, height: int) -> Iterator[str]:
    longest = longest_ms(group)
    step = next(n * 10**power for power in range(9) for n in (1, 2, 5) if n * 10**power * 7 >= longest)

    def x(ms: int) -> float:
        return round(PLOT_LEFT + ms * PLOT_WIDTH / longest, 1)

    for ms in range(0, longest + 1, step):
        yield f'<path d="M{x(ms)} {ROW}V{height}" stroke="#e2e5e9"/>'
        yield _text(x(ms), 14, str(ms) if ms else "0 ms", "middle", "#666")
    yield from (_text(left, 14, name, colour="#666") for name, left in COLUMNS.items())
    changes = group.get("difference", {}).get("median_ms", {})
    if changes:
        yield _text(WIDTH - 5, 14, "B - A", colour="#666")
    tops = {stage: ROW + 4 + number * band for number, stage in enumerate(STAGES)}
    for stage, top in tops.items():
        if stage == TOTAL:
            yield f'<path d="M0 {top - 4}H{WIDTH}" stroke="#999"/>'
        yield _text(0, top + band / 2, STAGES[stage], "start")
        if stage in changes:
            yield _text(WIDTH - 5, top + band / 2, f"{changes[stage]:+}")
    for lane, (name, side) in enumerate(group["sides"].items()):
        colour = COLOURS[name]
        for stage, figures in side["stages"].items():
            for key, left in COLUMNS.items():
                yield _text(left, tops[stage] + lane * ROW + 14, figure(figures[key]), colour=colour)
        for bar in bars(side["stages"]):
            y, start = tops[bar.stage] + lane * ROW + 2, x(bar.start)
            width = max(1.5, x(bar.start + bar.median) - start)
            yield f'<rect x="{start}" y="{y}" width="{width:.1f}" height="14" fill="{colour}"/>'
            yield f'<path d="M{start} {y + 7}H{x(bar.start + bar.p95)}v-4v8" stroke="{colour}" fill="none"/>'


def _section(kind: str, group: Document) -> Iterator[str]:
    compared = "difference" in group
    yield f"<h2>{KINDS[kind]}</h2>"
    for name, side in group["sides"].items():
        yield f'<p style="color: {COLOURS[name]}">{f"{name}: " if compared else ""}{tally(side)}</p>'
    if compared:
        yield f"<p>{comparison(group['difference'])}</p>"
    band = ROW * len(group["sides"]) + 8
    height = ROW + band * len(STAGES)
    yield (
        f'<svg viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" height="{height}" font-size="13" '
        f'font-family="sans-serif" role="img" aria-label="{KINDS[kind]}: milliseconds in each stage">'
    )
    yield from _shapes(group, band, height)
    yield "</svg>"


def _turn(turn: Document, compared: bool) -> str:
    result = f"{turn['timings_ms'][TOTAL]}\xa0ms" if turn["status"] == "answered" else turn["status"]
    number = f"{turn['side'] if compared else ''}{turn['number']}"
    cells = (number, turn["kind"], turn["question"], turn["heard"], turn["reply"], result.replace("_", " "))
    return f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"


def page(document: Document) -> str:
    names = ("turn", "kind", "question", "heard", "reply", "total")
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>Earshot bench</title><style>{STYLE}</style><h1>Earshot bench</h1>",
            f"<p>Earshot {document['version']}, {document['date']}</p>",
            *(f"<p>{escape(line)}</p>" for line in conditions(document)),
            "<p>From the last word to the first sound. A bar is the median; its line reaches p95.</p>",
            *(f'<p class="bad">{escape(line)}</p>' for line in failures(document)),
            *(line for kind, group in document["groups"].items() for line in _section(kind, group)),
            f"<h2>Every turn</h2><table><tr>{''.join(f'<th>{name}</th>' for name in names)}</tr>",
            *(_turn(turn, len(document["settings"]) > 1) for turn in document["turns"]),
            "</table></html>\n",
        ]
    )
