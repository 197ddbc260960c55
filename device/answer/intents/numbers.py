"""Reads numbers and lengths of time from words."""

import re
from collections.abc import Sequence
from itertools import pairwise

_ONES = "zero one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_SMALL = {word: value for value, word in enumerate(f"{_ONES} {_TEENS}".split())}
_ROUND = {word: 20 + 10 * index for index, word in enumerate(_TENS.split())}
_HAN_DIGITS = {char: value for value, char in enumerate("零一二三四五六七八九")} | {"两": 2}
_HAN_TENS = re.compile("([一二三四五六七八九]?)十([一二三四五六七八九]?)")
_LARGE = frozenset(("hundred", "thousand", "million", "十", "百", "千", "万"))
NUMBER_WORDS = frozenset((*_SMALL, *_ROUND, "hundred"))

HOMOPHONES = {"to": "two", "too": "two", "for": "four", "fore": "four", "won": "one", "ate": "eight"}
_BEFORE_A_NUMBER = frozenset(("for", "to", "at", "in", "by", "of", "and", "past", "add", *_ROUND))
_AFTER_A_NUMBER = re.compile(
    r"(?:hour|minute|min|second|step)s?|[ap]m?|oclock|percent|oh|fifteen|twenty|thirty|forty|fifty|15|[2-5]\d"
)
VOLUME_STEPS = 10  # people count a speaker's volume from 0 to 10, unless they say "percent"

_NAMED_SHARES = {
    **dict.fromkeys(("max", "maximum", "full", "hundred"), 100),
    **dict.fromkeys(("最大", "最高", "满", "百"), 100),
    **dict.fromkeys(("half", "一半"), 50),
    **dict.fromkeys(("minimum", "最小", "最低"), 10),  # still to be heard
}


def is_number(word: str) -> bool:
    return word[-1].isdigit() or word in _SMALL or word in _ROUND or word in _HAN_DIGITS or word in _LARGE


def read_number(words: Sequence[str]) -> int | None:
    """The whole number that all these words make: up to 999 spelled out, or six digits."""
    match words:
        case [word] if word.isdecimal() and len(word) <= 6:
            return int(word)
        case [word] if re.fullmatch(r"[1-9]\d{0,2},\d{3}", word):
            return int(word.replace(",", ""))
        case [word] if word != "十":
            return _SMALL.get(word, _ROUND.get(word, _HAN_DIGITS.get(word)))
        case [tens, ones] if tens in _ROUND and 0 < _SMALL.get(ones, 0) < 10:
            return _ROUND[tens] + _SMALL[ones]
        case [first, "hundred" | "百", *rest]:
            return _hundreds(first, rest)
    if han := _HAN_TENS.fullmatch("".join(words)):
        return 10 * _HAN_DIGITS.get(han[1], 1) + _HAN_DIGITS.get(han[2], 0)
    return None


def _hundreds(first: str, rest: list[str]) -> int | None:
    hundreds = 1 if first == "a" else read_number([first])
    if len(rest) == 1 and rest[0] in _HAN_DIGITS:
        rest = [*rest, "十"]  # 一百二 is 120
    more = read_number(rest[rest[0] in ("and", "零") :]) if rest else 0
    return 100 * hundreds + more if hundreds and hundreds < 10 and more is not None and more < 100 else None


def with_homophones_read(words: Sequence[str]) -> list[str]:
    """Reads "for to minutes" as "for two minutes", where only a number can stand."""
    read = list(words)
    for at, word in enumerate(words):
        if word not in HOMOPHONES or not at:
            continue
        before, after = words[at - 1], words[at + 1] if at + 1 < len(words) else ""
        is_led, is_followed = before in _BEFORE_A_NUMBER, bool(_AFTER_A_NUMBER.fullmatch(after))
        if word in ("to", "for"):  # "a timer for minutes" has lost its number, and is no timer for four
            minutes_to_the_hour = before in _ROUND and is_number(after or word)
            fits = is_led and is_followed and not minutes_to_the_hour
        else:
            fits = is_led or word != "too" or is_followed
        if fits:
            read[at] = HOMOPHONES[word]
    return read


def joined(words: Sequence[str]) -> str:
    """English with spaces and Chinese without. Empty where that would make one number of two."""
    if (text := " ".join(words)).isascii():
        return text
    return "" if any(a[-1].isdigit() and b[0].isdigit() for a, b in pairwise(words)) else "".join(words)


def _without_percent(words: Sequence[str]) -> Sequence[str]:
    match words:
        case ["百", "分", "之", *rest] | [*rest, "%" | "percent"] | [*rest, "per", "cent"]:
            return rest
    return words


def read_volume(words: Sequence[str], lowering: bool = False) -> int | None:
    """From 0 to 100, as in "40", "four", "forty percent", "half" or "百分之四十"."""
    number = _without_percent(words)
    value = _NAMED_SHARES.get("".join(number))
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


_UNITS = {
    **dict.fromkeys(("hour", "hours", "hr", "hrs", "小时", "钟头"), 3600),
    **dict.fromkeys(("minute", "minutes", "min", "mins", "分钟", "分"), 60),
    **dict.fromkeys(("second", "seconds", "sec", "secs", "秒钟", "秒"), 1),
    "刻钟": 900,
}
_ENGLISH = re.compile(rf"(?:and )?(.+?) ({'|'.join(filter(str.isascii, _UNITS))})( and a half)?(?: |$)")
_CHINESE = re.compile("[零又]?(.+?)个?(小时|钟头|刻钟|分钟?|秒钟?)(半)?")
_SHARE = re.compile(r"(?:(.+) )?(half|quarters?)(?: of)?(?: an?)?")
_DECIMAL = re.compile(r"\d{0,3}\.\d{1,2}")
_FRACTION = re.compile(r"(?:(\d+) (?:and )?)?(1/[24]|3/4)(?: of)?(?: an?)?")


def _amount(text: str) -> float | None:
    if text in ("a", "an"):
        return 1
    if text == "半":
        return 0.5
    if _DECIMAL.fullmatch(text):
        return float(text)
    if fraction := _FRACTION.fullmatch(text):
        return int(fraction[1] or 0) + int(fraction[2][0]) / int(fraction[2][2])
    if half := re.fullmatch("(.+?)(?: and a half| point five|个半)", text):
        whole = _whole(half[1])
        return None if whole is None else whole + 0.5
    if share := _SHARE.fullmatch(text):
        shares = 1 if share[1] in (None, "a") else _whole(share[1])
        if share[2] == "half":
            return 0.5 if shares == 1 else None
        return shares / 4 if shares in (1, 3) else None
    return _whole(text)


def _whole(text: str) -> int | None:
    return read_number(text.split() if text.isascii() else list(text))


def read_duration(words: Sequence[str]) -> int | None:
    """Seconds, from "an hour and a half", "3 hours and 10 minutes" or "一个半小时"."""
    text = joined([word.replace("⁄", "/") for word in words])
    if text == "a second":  # "a second timer" is another timer
        return None
    pattern = _ENGLISH if text.isascii() else _CHINESE
    at, total, last_unit = 0, 0.0, None
    while at < len(text):
        found = pattern.match(text, at)
        if not found or (amount := _amount(found[1])) is None:
            return None
        unit = _UNITS[found[2]]
        if last_unit and unit >= last_unit:
            return None
        at, total, last_unit = found.end(), total + unit * (amount + 0.5 * bool(found[3])), unit
    return round(total) or None
