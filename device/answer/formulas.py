"""Turns the LaTeX that models write for mathematics into plain text, as it streams."""

import re

MAX_HELD = 300  # characters of one command with its arguments
_SYMBOLS = {
    "times": "×",
    "cdot": "×",
    "div": "÷",
    "pm": "±",
    "approx": "≈",
    "neq": "≠",
    "infty": "∞",
    "le": "≤",
    "leq": "≤",
    "ge": "≥",
    "geq": "≥",
    "circ": "°",
    "degree": "°",
    "ldots": "…",
    "dots": "…",
    **dict.fromkeys(("left", "right", "quad", "qquad", "displaystyle"), ""),
}
_START = re.compile(r"\^?\\[A-Za-z]|\^?\\\Z|[$^]\Z")
_COMMAND = re.compile(r"\^?\\([A-Za-z]*)")


class Formulas:
    """A command is held until its arguments are whole. Braces and `$$` are never speech."""

    def __init__(self) -> None:
        self._held = ""

    def feed(self, text: str, flush: bool = False) -> str:
        out, self._held = _convert(self._held + text, flush)
        if len(self._held) > MAX_HELD:
            out, self._held = out + _convert(self._held, flush=True)[0], ""
        return out


def _convert(text: str, flush: bool, depth: int = 0) -> tuple[str, str]:
    """The plain text, and the end that cannot be converted yet."""
    out = ""
    text = text.replace("$$", " ")
    while start := _START.search(text):
        out, text = out + text[: start.start()], text[start.start() :]
        command = _COMMAND.match(text)
        groups, end = _groups(text, command.end()) if command else ([], len(text))
        if end >= len(text) and not flush:
            return _unbraced(out), text
        if not command:
            break
        inner = [_convert(group, True, depth + 1)[0].strip() if depth < 8 else "" for group in groups]
        out, text = out + _plain(command[1], inner), text[end:]
    return _unbraced(out + text), ""


def _unbraced(text: str) -> str:
    return re.sub("[{}]", "", text)


def _groups(text: str, at: int) -> tuple[list[str], int]:
    """What the braces from `at` on hold, and where they end."""
    groups: list[str] = []
    while text.startswith("{", at):
        depth, end = 0, len(text)
        for brace in re.finditer("[{}]", text[at:]):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                end = at + brace.start()
                break
        groups.append(text[at + 1 : end])
        at = end + 1
    return groups, at


def _plain(name: str, groups: list[str]) -> str:
    terms = [group if re.fullmatch(r"[\w.]*", group) else f"({group})" for group in groups]
    if name in ("begin", "end"):
        return " "
    if name.endswith("frac"):
        return "/".join(terms)
    if name == "sqrt":
        return "√" + "".join(terms)
    return " ".join(groups) if groups else _SYMBOLS.get(name, f" {name}")
