"""What the `read_aloud.py` of every language shares."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache

from device.locales import Locale

Found = re.Match[str]
Rule = tuple[str, str | Callable[[Found], str]]  # a pattern, and what takes its place

NUMBER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?"
DASH = "[-–—~]"
_POWER = "⁻?[⁰¹²³⁴-⁹]{2,}|⁻[¹²³⁴-⁹]|[⁰¹⁴-⁹]"  # a lone ² or ³ may belong to a unit
_KEPT_AS_WRITTEN = "²³，。！？；：、…"  # the rules or the voice's pauses need them
_LONGEST_CUE = 60  # characters


def names_by_symbol(rows: str) -> dict[str, str]:
    """Reads rows such as "lb,lbs|pound", separated by "; " or a new line."""
    pairs = (row.split("|") for row in re.split("; |\n", rows.strip()))
    return {symbol: name for symbols, name in pairs for symbol in symbols.split(",")}


def any_of(spellings: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))


def _normalised(text: str) -> str:
    """℃ as °C, ½ as 1/2, full-width digits as ASCII, and so on."""
    text = re.sub("(?<=[0-9])(?=[¼-¾⅐-⅞])", " ", re.sub("[™℠®©]", "", text).replace("º", "°"))
    text = re.sub(_POWER, lambda power: "^" + unicodedata.normalize("NFKC", power[0]), text)
    text = "".join(c if c in _KEPT_AS_WRITTEN else unicodedata.normalize("NFKC", c) for c in text)
    return text.translate(str.maketrans("⁄−‑〜′", "/--~'")).replace("° C", "°C").replace("° F", "°F")


def _only_readable(text: str, scripts: tuple[str, ...]) -> str:
    """Without the symbols and scripts that a voice would name character by character, or stumble on."""

    def is_readable(char: str) -> bool:
        kind = unicodedata.category(char)[0]
        if char.isascii() or kind in "PZ":
            return char not in "\\^_`|~*<>{}#/†‡§¶•·"
        return kind in "LMN" and unicodedata.name(char, "").startswith(scripts)

    text = " ".join("".join(char if is_readable(char) else " " for char in text).split())
    return re.sub(r" (?=[,.;:!?](?: |$))| ?\( ?\)", "", text)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """At first use, so that a language that is never read costs nothing."""
    return re.compile(pattern, re.ASCII)


def rewritten(text: str, rules: Iterable[Rule], scripts: tuple[str, ...]) -> str:
    """The text after each rule in turn, with only the Unicode scripts that are named."""
    text = _normalised(text)
    for pattern, replacement in rules:
        text = _compiled(pattern).sub(replacement, text)
    return _only_readable(text, scripts)


def after_clause(text: str, before: str, locale: Locale) -> str:
    """Spells out a code whose cue is in the clause before, as in "Your PIN:" "4711"."""
    if not before or not (found := re.match("([^0-9]{0,12})([0-9][0-9-]+[0-9])", text)):
        return text
    before = before[-_LONGEST_CUE:] + locale.space
    code = locale.module("read_aloud").one_by_one(found[2])
    needs_before = code in locale.spoken(before + text) and code not in locale.spoken(text)
    is_repeated = code in locale.spoken(before)
    return f"{found[1]}{code}{text[found.end() :]}" if needs_before and not is_repeated else text
