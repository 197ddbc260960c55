"""Reads numbers, volumes and lengths of time from words, in any of the languages."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

from device.locales import all_locales, locale_of_script, pattern, table, word_list

VOLUME_STEPS = 10  # people count a speaker's volume from 0 to 10, unless they say "percent"

T = TypeVar("T")


def _first(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)


def is_number(word: str) -> bool:
    return word[-1].isdigit() or word in table("NUMBERS") or word in word_list("LARGE_NUMBERS")


def read_number(words: Sequence[str]) -> int | None:
    """The whole number that all these words make: up to 999 spelled out, or six digits."""
    match words:
        case [word] if re.fullmatch(r"\d{1,6}|[1-9]\d{0,2},\d{3}", word):
            return int(word.replace(",", ""))
        case [word] if word in table("NUMBERS"):
            return int(table("NUMBERS")[word])
    return _first(locale.read_number(words) for locale in all_locales())


def number_in(text: str) -> int | None:
    """The same, for words that are `joined`."""
    return read_number(text.split() if text.isascii() else list(text))


def hundreds(count: int | None, rest: int | None) -> int | None:
    return 100 * count + rest if count and count < 10 and rest is not None and rest < 100 else None


def joined(words: Sequence[str]) -> str:
    """With spaces only if all is ASCII. Empty where that would make one number of two."""
    if (text := " ".join(words)).isascii():
        return text
    return "" if any(a[-1].isdigit() and b[0].isdigit() for a, b in pairwise(words)) else "".join(words)


def _without_percent(words: Sequence[str]) -> list[str]:
    return pattern("PERCENT").sub("", " ".join(words), count=1).split()


def read_volume(words: Sequence[str], lowering: bool = False) -> int | None:
    """From 0 to 100, as in "40", "four", "forty percent" or "half"."""
    number = _without_percent(words)
    value: int | None = table("NAMED_VOLUMES").get("".join(number))
    if value is None and (value := read_number(number)) is not None and len(number) == len(words):
        is_step = value < VOLUME_STEPS or (value == VOLUME_STEPS and not lowering)  # nobody lowers it to full
        value *= 100 // VOLUME_STEPS if is_step else 1
    return value if value is not None and value <= 100 else None


def read_volume_change(words: Sequence[str]) -> dict[str, int] | None:
    """A bare digit counts steps. "Twenty" and "two percent" are in percent."""
    number = _without_percent(words)
    if not (value := read_number(number)) or value > 100:
        return None
    return {"steps" if value < VOLUME_STEPS and len(number) == len(words) else "percent": value}


def _amount(text: str) -> float | None:
    if re.fullmatch(r"\d{0,3}\.\d{1,2}", text):
        return float(text)
    return _first(locale.read_fraction(text) for locale in all_locales()) or number_in(text)


def read_duration(words: Sequence[str]) -> int | None:
    """Seconds, from "an hour and a half" or "3 hours and 10 minutes"."""
    text = joined([word.replace("⁄", "/") for word in words])
    part = re.compile(locale_of_script(han=not text.isascii()).words.DURATION_PART)
    at, total, last_unit = 0, 0.0, None
    while at < len(text):
        found = part.match(text, at)
        if not found or (amount := _amount(found[1])) is None:
            return None
        unit = table("TIME_UNITS")[found[2]]
        if last_unit and unit >= last_unit:
            return None
        at, total, last_unit = found.end(), total + unit * (amount + 0.5 * bool(found[3])), unit
    return round(total) or None
