"""Reads a day as people and models write it, in English and Chinese."""

import re
from collections.abc import Callable, Iterator
from datetime import date, timedelta

from device.actions.wording import MONTHS, WEEKDAYS

FURTHEST_DAYS = 2 * 366

_COUNTS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_ORDINALS = (
    *("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"),
    *("eleventh", "twelfth", "thirteenth", "fourteenth", "fifteenth", "sixteenth", "seventeenth"),
    *("eighteenth", "nineteenth", "twentieth"),
)
_HAN = "一二三四五六七八九"
_VALUES = {word: at + 1 for words in (_COUNTS, _ORDINALS, _HAN) for at, word in enumerate(words)}
_VALUES |= {"a": 1, "两": 2, "twenty": 20, "thirty": 30, "thirtieth": 30, "日": 7, "天": 7}
_AHEAD = {"today": 0, "tomorrow": 1, "day after tomorrow": 2, "今天": 0, "明天": 1, "后天": 2, "大后天": 3}

_ORDINAL = rf"\d\d?(?:st|nd|rd|th)|(?:twenty[ -]|thirty[ -])?(?:{'|'.join(_ORDINALS)})|thirtieth"
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?" for month in MONTHS).lower() + "|sept"
_YEAR = r"(?:,? (?P<year>20\d\d))?"
_NUMBER_ZH = rf"\d\d?|[二三]?十[{_HAN}]?|[两{_HAN}]"

Found = re.Match[str]


def _number(text: str) -> int:
    if digits := re.match(r"\d+", text):
        return int(digits[0])
    if "十" in text:
        tens, _, ones = text.partition("十")
        return 10 * _VALUES.get(tens, 1) + _VALUES.get(ones, 0)
    return sum(_VALUES[word] for word in re.split("[ -]", text))


def _on_calendar(found: Found, day: date, _: int) -> bool:
    year, month = found.groupdict().get("year"), found.groupdict().get("month")
    if month and month.isascii() and month.isalpha():
        month = str([name[:3].lower() for name in MONTHS].index(month[:3]) + 1)
    wanted = int(year or day.year), _number(month) if month else day.month, _number(found["day"])
    return wanted == (day.year, day.month, day.day)


def _on_weekday(found: Found, day: date, ahead: int) -> bool:
    name = found["name"]
    weekday = WEEKDAYS.index(name.capitalize()) if name.isascii() else _VALUES[name] - 1
    weeks_ahead = (ahead + 6 - day.weekday()) // 7  # a week begins on Monday
    weeks = found["next"] and (found["next"].count("下") or 1)
    return day.weekday() == weekday and (not weeks or weeks_ahead == weeks)


def _after(found: Found, _: date, ahead: int) -> bool:
    return ahead == _number(found["count"]) * (1 if found["unit"] in ("day", "天") else 7)


# Each form, and whether a day that lies so many days ahead is one that it names. Longer forms come first.
_FORMS: tuple[tuple[str, Callable[[Found, date, int], bool]], ...] = (
    (r"\b(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)\b", _on_calendar),
    (rf"\b(?:the )?(?P<day>{_ORDINAL}|\d\d?) (?:of )?(?P<month>{_MONTH}){_YEAR}\b", _on_calendar),
    (rf"\b(?P<month>{_MONTH})\.? (?:the )?(?P<day>{_ORDINAL}|\d\d?){_YEAR}\b(?!:)", _on_calendar),
    (rf"(?:(?P<year>\d{{4}})年)?(?P<month>{_NUMBER_ZH})月(?P<day>{_NUMBER_ZH})[日号]", _on_calendar),
    (rf"(?:\bon the |^(?:the )?)(?P<day>{_ORDINAL})(?= at\b| to\b|[,.?]|$)", _on_calendar),
    (rf"(?P<day>{_NUMBER_ZH})号(?![楼线门口房床厅])", _on_calendar),
    (rf"\b(?:this |coming |(?P<next>next) )*(?P<name>{'|'.join(WEEKDAYS).lower()})\b", _on_weekday),
    (r"(?:(?P<next>下+)个?|[这本]个?)?(?:周|星期|礼拜)(?P<name>[一二三四五六日天])", _on_weekday),
    (rf"\bin (?P<count>\d{{1,3}}|a|{'|'.join(_COUNTS)}) (?P<unit>day|week)s?\b", _after),
    (rf"(?P<count>{_NUMBER_ZH})个?(?P<unit>天|周|星期|礼拜)[之以]?后", _after),
    (rf"(?:the )?(?P<word>{'|'.join(_AHEAD)})", lambda found, _, ahead: _AHEAD[found["word"]] == ahead),
)


def take_days(text: str) -> tuple[list[str], str]:
    """The phrases that name a day, and the text without them."""
    phrases: list[str] = []
    text = text.lower()
    for pattern, _ in _FORMS:
        phrases += [found[0] for found in re.finditer(pattern, text, re.ASCII)]
        text = re.sub(pattern, " ", text, flags=re.ASCII)
    return phrases, text


def dates_meant(phrase: str, today: date) -> Iterator[date]:
    """The days to come that the phrase can mean, soonest first. None at all if it cannot be read."""
    phrase = " ".join(phrase.lower().replace("_", " ").split())
    phrases, rest = take_days(phrase)
    if not re.fullmatch(r"(?:on|[\s,.])*", rest):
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
