"""Streaming filters for a model's text: LaTeX becomes plain text, and lines of code are left out."""

import re

from device.locales import table

MAX_HELD = 300  # characters of one command with its arguments
_SYMBOLS = {
    **dict.fromkeys(("times", "cdot"), "×"),
    **dict.fromkeys(("le", "leq"), "≤"),
    **dict.fromkeys(("ge", "geq"), "≥"),
    **dict.fromkeys(("circ", "degree"), "°"),
    **dict.fromkeys(("ldots", "dots"), "…"),
    "div": "÷",
    "pm": "±",
    "approx": "≈",
    "neq": "≠",
    "infty": "∞",
    **dict.fromkeys(("left", "right", "quad", "qquad", "displaystyle"), ""),
}
_START = re.compile(r"\^?\\[A-Za-z]|\^?\\\Z|[$^]\Z")
_COMMAND = re.compile(r"\^?\\([A-Za-z]*)")


class LatexFilter:
    """Converts LaTeX to plain text, holding each command until its arguments are complete."""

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


MAX_HELD_LINE = 200  # characters of one line

_KEYWORDS = (
    "def|class|import|from|for|while|if|function|func|fn|const|let|var|int|void|public|private|static|package"
    "|using|async|try|with|SELECT|INSERT|UPDATE|CREATE|DELETE"
)
# The start of a line that may yet turn out to be code. Prose leaves this within a word.
_UNDECIDED = re.compile(
    rf"[ \t]*(?:(?:{_KEYWORDS})[ :].*|[a-z_][\w.]*(?:[(\[].*| [-+*/]?(?:=.*)?)?"
    r"|[A-Z]{1,6}|#(?:[a-z!].*)?|/(?:/.*)?)?",
    re.ASCII,
)
_CODE = re.compile(
    r"(?:async )?def [\w ]+[(:].*|class \w+(?:\(.*\))?:|import [\w.]+(?: as \w+|(?:, [\w.]+)*);?"
    r"|from [\w.]+ import .*|for [\w, ]+ in \S+:|(?:for|while|if) ?\(.*\)|(?:if|while) .*[=<>(].*:|try:"
    r"|with \w+\(.*:|(?:function|func|fn) \w*\(.*|(?:const|let|var|int) \w+ = .*[;\"'\])]"
    rf"|(?:{_KEYWORDS}) .*(?:[\w)] ?\(.*\)|\);)|#include.*|#!/.*|//.*"
    r"|(?:SELECT .*FROM|INSERT INTO|UPDATE .* SET|CREATE TABLE|DELETE FROM) .*"
    r"|[a-z_][\w.]{2,}\(.*\);?|[a-z_][\w.]* [-+*/]?= (?:[\"'\[].*|.*[a-z]{4}\(.*|.*;)",
    re.ASCII,
)
# After a line of code, these are code too.
_GOES_ON = re.compile(r"[ \t#/)\]}].*|[a-z_].*[^.!?]|(?:FROM|WHERE|ORDER|GROUP|JOIN|VALUES) .*")

# By label: whether the rest of its line is spoken. Calls have been taken out before, leaving a bare label.
_LABELS = dict.fromkeys(("earshot:", "final answer:", "tool call:", "✿function✿:"), True)
_LABELS |= {"thought:": False, "observation:": False} | table("ROLE_LABELS")
_BARE_LABEL = re.compile(r"(?i)assistant|(?:function|tool|action):")


def _may_be_label(text: str) -> bool:
    text = text.lower().lstrip(" *")
    return any(label.startswith(text) for label in (*_LABELS, "function: ", "tool: "))


class LineFilter:
    """Drops lines of code and role labels. Only a line that may be one is held until its end."""

    def __init__(self) -> None:
        self._held = ""
        self._in_code = False
        self._rest: bool | None = None  # whether the rest of a line that has been judged is spoken

    def feed(self, text: str, flush: bool = False) -> str:
        out = ""
        for piece in re.findall(r"[^\n]+|\n", text):
            if piece == "\n":
                out += self._judge() + "\n"
                self._rest = None
            elif self._rest is not None:
                out += piece * self._rest
            else:
                self._held += piece
                follows = self._in_code and re.match(r"[ \t#/)\]}a-z_]|[A-Z]+(?: |$)", self._held)
                plain = self._held.lstrip(" *")
                if label := next((one for one in _LABELS if plain.lower().startswith(one)), None):
                    self._held, self._rest = "", _LABELS[label]
                    out += plain[len(label) :] * self._rest
                elif len(self._held) > MAX_HELD_LINE:
                    out += self._judge()
                elif not (follows or _may_be_label(self._held) or _UNDECIDED.fullmatch(self._held)):
                    out, self._held, self._in_code, self._rest = out + self._held, "", False, True
        return out + (self._judge() if flush else "")

    def _judge(self) -> str:
        line, self._held = self._held, ""
        if not line.strip():
            return line
        if _BARE_LABEL.fullmatch(line.strip(" *")):
            return ""
        bare = line.strip().removesuffix("{").rstrip()
        self._in_code = bool(_CODE.fullmatch(bare) or (self._in_code and _GOES_ON.fullmatch(line.rstrip())))
        self._rest = not self._in_code
        return line * self._rest
