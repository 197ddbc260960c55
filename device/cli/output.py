"""Text for terminals and for scripts."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence

WIDTH = 80
_COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_ESCAPE_SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"
# C1 controls, line separators, marks that reorder text, and bytes that were never text.
_UNSAFE = "\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"


def plain(text: str) -> str:
    """One line with no terminal escapes. Line breaks and tabs become spaces."""
    if text.isascii() and text.isprintable():
        return text
    return re.sub(f"{_ESCAPE_SEQUENCE}|[\x00-\x1f{_UNSAFE}]", "", re.sub(r"[\t\r\n]+", " ", text))


def print_json(obj: object) -> None:
    utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    text = json.dumps(obj, indent=2, ensure_ascii=not utf8)
    if not text.isascii() or "\x7f" in text:
        text = re.sub(f"[{_UNSAFE}]", lambda match: f"\\u{ord(match[0]):04x}", text)
    print(text, flush=True)


def print_result(as_json: bool, document: object, *lines: str) -> None:
    """The document under --json, and otherwise the lines."""
    if as_json:
        print_json(document)
    else:
        print(*lines, sep="\n")


def _columns(text: str) -> int:
    if text.isascii():
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1 for char in text)


def _wrap(text: str, width: int) -> list[str]:
    """Breaks at spaces and between Chinese characters. A path or an address stays whole, to be copied."""
    if _columns(text) <= width:
        return [text]
    lines = [""]
    for word in re.findall(r" *(?:[!-ӿ]+|.)", text):
        if lines[-1] and _columns(lines[-1] + word) > width:
            lines.append(word.lstrip())
        else:
            lines[-1] += word
    return lines


def complain(text: str) -> None:
    """To standard error: wrapped for a person, and in one line for a log."""
    lines = _wrap(plain(text), WIDTH - 2) if sys.stderr.isatty() else [plain(text)]
    print("\n  ".join(lines), file=sys.stderr)


def progress(line: str) -> None:
    """To standard error, which leaves standard output to --json."""
    print(plain(line), file=sys.stderr, flush=True)


def table(rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns, made plain. The last one wraps, to fit 80 columns where the others leave it room."""
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    widths: dict[int, int] = {}
    for row in cells:
        for index, cell in enumerate(row[:-1]):
            widths[index] = max(widths.get(index, 0), _columns(cell) + 2)
    lines = []
    for row in cells:
        start = "".join(cell + " " * (widths[i] - _columns(cell)) for i, cell in enumerate(row[:-1]))
        indent = _columns(start)
        wrapped = _wrap(row[-1] if row else "", max(WIDTH - indent, 20))
        lines.append((start + f"\n{' ' * indent}".join(wrapped)).rstrip())
    return "\n".join(lines)


def fit(text: str, width: int, keep_end: bool = False) -> str:
    """Made plain, and cut with dots if it is wider."""
    text = plain(text)
    if _columns(text) <= width:
        return text
    text = text[-width:] if keep_end else text[:width]
    while text and _columns(text) > width - 3:
        text = text[1:] if keep_end else text[:-1]
    return f"...{text}" if keep_end else f"{text}..."


def is_terminal() -> bool:
    """Whether a person is looking, on something that knows escape sequences."""
    return sys.stdout.isatty() and os.environ.get("TERM", "dumb") not in ("", "dumb")


def paint(text: str, colour: str) -> str:
    """In colour, but only on a terminal and without NO_COLOR. Paint last: tables strip it."""
    if not text or not colour or os.environ.get("NO_COLOR") or not is_terminal():
        return text
    return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m"
