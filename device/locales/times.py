"""Reads times of day and days from what people and LLMs write, in any of the languages."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from typing import Any

from device.locales import all_locales, definitions, pattern, regex, table
from device.locales.numbers import joined, number_in

FURTHEST_DAYS = 2 * 366

Args = dict[str, Any]
Found = re.Match[str]

# Each is removed from the text in this order, and what is left must be the time.
_QUALIFIERS: list[tuple[re.Pattern[str], Args]] = [
    (pattern("ON_WEEKDAYS"), {"repeat": "weekdays"}),
    (pattern("ON_WEEKENDS"), {"repeat": "weekends"}),
    (pattern("NIGHTLY"), {"repeat": "daily", "half": "night"}),
    (pattern("DAILY"), {"repeat": "daily"}),
    (pattern("TOMORROW"), {"day": "tomorrow"}),
    (pattern("TODAY"), {"day": "today"}),
    (pattern("TONIGHT"), {"day": "today", "half": "night"}),
    (pattern("AM"), {"half": "am"}),
    (pattern("PM"), {"half": "pm"}),
    (pattern("AT_NIGHT"), {"half": "night"}),
    (pattern("AT_NOON"), {"half": "noon"}),
]


def without_repeat(text: str, repeat: object) -> str:
    """The text without the words that ask for that repeat."""
    for qualifier, meaning in _QUALIFIERS:
        if repeat and meaning.get("repeat") == repeat:
            text = qualifier.sub(" ", text)
    return text


def _hour_and_minutes(text: str) -> tuple[int | None, int | None]:
    if found := re.fullmatch(r"(\d\d?)[:.]?(\d\d)", text):
        return int(found[1]), int(found[2])
    readings = (locale.read_time(text) for locale in all_locales())
    return next((reading for reading in readings if None not in reading), (None, None))


def read_clock(words: Sequence[str]) -> Args | None:
    """`hour`, `minute` and `either_half`, with `day` or `repeat` if one was said."""
    text = whole = joined(words)
    if pattern("NOT_A_TIME").search(text):
        return None
    said: Args = {"repeat": "daily"} if pattern("IMPLIES_DAILY").fullmatch(text) else {}
    for qualifier, meaning in _QUALIFIERS:
        text, found = qualifier.subn("", text)
        if found:
            agrees = meaning.items() <= said.items() or {said.get("half"), meaning.get("half")} == {
                "pm",
                "night",
            }
            if said.keys() & meaning.keys() and not agrees:
                return None
            said |= meaning
    text = pattern("AROUND_A_TIME").sub("", " ".join(text.split()))
    hour, minutes = _hour_and_minutes(text)
    if hour is None or minutes is None or hour > 23 or abs(minutes) > 59 or said.keys() >= {"day", "repeat"}:
        return None
    half = said.pop("half", None)
    named = [value for name, value in table("NAMED_HOURS").items() if name in text]
    is_plain = 1 <= hour <= 12 and text[0] != "0" and not named
    if half == "am" and hour > 12:
        return None
    if hour == 12:
        half = next((meant for word, meant in table("HALF_AT_TWELVE").items() if word in whole), half)
    if is_plain and half:
        small_hours = hour % 12 < 5
        is_late = {"am": False, "pm": True, "night": not small_hours, "noon": small_hours}[half]
        hour = hour % 12 + 12 * is_late
    hour, minute = divmod((hour * 60 + minutes) % (24 * 60), 60)
    # The small hours of a night belong to the next date, which for "tomorrow night" cannot be expressed.
    if (half == "night" or 0 in named) and hour < 5 and said.pop("day", "") == "tomorrow":
        return None
    either_half = is_plain and not half
    return {
        "hour": (hour or 12) if either_half else hour,
        "minute": minute,
        "either_half": either_half,
        **said,
    }


def _value(text: str) -> int:
    """Of a number, an ordinal, or the name of a month or a weekday."""
    if digits := re.match(r"\d+", text):
        return int(digits[0])
    return number_in(text) or sum(table("DAY_VALUES")[word] for word in re.findall("[a-z]+|[^ -]", text))


def _on_date(found: Found, day: date, _: int) -> bool:
    named = {part: _value(text) for part, text in found.groupdict().items() if text}
    return all(getattr(day, part) == value for part, value in named.items())


def _on_weekday(found: Found, day: date, ahead: int) -> bool:
    weeks_ahead = (ahead + 6 - day.weekday()) // 7  # a week begins on Monday
    is_the_week = not found["next"] or weeks_ahead == _value(found["next"])
    return is_the_week and day.isoweekday() == _value(found["name"])


def _days_later(found: Found, _: date, ahead: int) -> bool:
    return ahead == _value(found["count"]) * (7 if found["weeks"] else 1)


def _near(found: Found, _: date, ahead: int) -> bool:
    return bool(table("NEAR_DAYS")[found["word"]] == ahead)


# Each form, and whether it names a day that lies so many days ahead. Longer forms come first.
_FORMS: tuple[tuple[str, Callable[[Found, date, int], bool]], ...] = (
    (r"\b(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)\b", _on_date),
    *((form, _on_date) for form in definitions("DAY_AND_MONTH") + definitions("MONTH_AND_DAY")),
    *((form, _on_date) for form in definitions("DAY_OF_MONTH")),
    *((form, _on_weekday) for form in definitions("DAY_OF_WEEK")),
    *((form, _days_later) for form in definitions("DAYS_LATER")),
    (f"{regex('BEFORE_A_NEAR_DAY')}?(?P<word>{'|'.join(table('NEAR_DAYS'))})", _near),
)


def take_days(text: str) -> tuple[list[str], str]:
    """The phrases that name a day, and the text without them."""
    phrases: list[str] = []
    text = text.lower()
    for form, _ in _FORMS:
        phrases += [found[0] for found in re.finditer(form, text, re.ASCII)]
        text = re.sub(form, " ", text, flags=re.ASCII)
    return phrases, text


def dates_meant(phrase: str, today: date) -> Iterator[date]:
    """The days to come that the phrase can mean, soonest first. None at all if it cannot be read."""
    phrases, rest = take_days(" ".join(phrase.replace("_", " ").split()))
    if not pattern("AROUND_A_DAY").fullmatch(rest):
        return
    # "Friday, January 1st" is two phrases, and both must hold.
    tests = [
        next((found, fits) for form, fits in _FORMS if (found := re.fullmatch(form, one, re.ASCII)))
        for one in phrases
    ]
    for ahead in range(FURTHEST_DAYS + 1 if tests else 0):
        day = today + timedelta(days=ahead)
        if all(fits(found, day, ahead) for found, fits in tests):
            yield day
