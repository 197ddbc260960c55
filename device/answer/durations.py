"""Reads a length of time from words, in English and Chinese."""

import re
from collections.abc import Sequence

from device.answer.numbers import joined, read_number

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
