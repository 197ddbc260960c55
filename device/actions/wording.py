"""Times, lengths of time and lists, written so that a voice reads them as a person would."""

from bisect import bisect
from collections.abc import Sequence
from datetime import date
from math import ceil

from device.settings.sections import Language

# Not from strftime, whose names follow the system's locale.
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
WEEKDAYS_ZH = tuple(f"星期{day}" for day in "一二三四五六日")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_DAY_PARTS = ("凌晨", "早上", "上午", "中午", "下午", "晚上")
_DAY_PART_STARTS = (5, 8, 12, 13, 18)
_UNITS = ((86400, "day", "天"), (3600, "hour", "小时"), (60, "minute", "分钟"), (1, "second", "秒"))


def count_zh(number: int) -> str:
    """espeak reads "2点" as 二点, where people say 两点."""
    return "两" if number == 2 else str(number)


def clock_time(language: Language, hour: int, minute: int) -> str:
    shown = hour % 12 or 12
    if language == "zh":
        minutes = "整" if minute == 0 else f"零{minute}分" if minute < 10 else f"{minute}分"
        return f"{_DAY_PARTS[bisect(_DAY_PART_STARTS, hour)]}{count_zh(shown)}点{minutes}"
    clock = f"{shown}:{minute:02}" if minute else f"{shown}"
    return f"{clock} {'AM' if hour < 12 else 'PM'}"


def calendar_day(language: Language, day: date) -> str:
    if language == "zh":
        return f"{day.month}月{day.day}日"
    ending = "th" if 11 <= day.day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    return f"{MONTHS[day.month - 1]} {day.day}{ending}"


def listed(language: Language, items: Sequence[str]) -> str:
    comma, last = ("、", "和") if language == "zh" else (", ", " and ")
    return last.join(filter(None, (comma.join(items[:-1]), items[-1])))


def duration(language: Language, seconds: float, attributive: bool = False) -> str:
    """`attributive` is for "the 5 minute timer"."""
    rest, parts = max(1, ceil(round(seconds, 3))), []
    for size, english, chinese in _UNITS:
        number, rest = divmod(rest, size)
        if number and language == "zh":
            parts.append(f"{count_zh(number)}{chinese}")
        elif number:
            parts.append(f"{number} {english}{'' if number == 1 or attributive else 's'}")
    return "".join(parts) if language == "zh" else " ".join(parts) if attributive else listed("en", parts)


def tidy(text: str) -> str:
    """Someone's words as one printable line, fit to stand inside a sentence."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split()).strip(" .,!?。，！？")
