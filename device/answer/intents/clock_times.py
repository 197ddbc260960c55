"""Reads a time of day from words, in English and Chinese, with the day or the days that go with it."""

import re
from collections.abc import Sequence
from typing import Any

from device.answer.intents.numbers import joined, read_number

Args = dict[str, Any]

# Each is taken out of the text in this order, and what is left must be the time.
_QUALIFIERS: list[tuple[re.Pattern[str], Args]] = [
    (re.compile(rf"\b(?:{english})\b|{chinese}"), meaning)
    for english, chinese, meaning in (
        (
            "(?:on |every )?week ?days?|monday (?:to|through) friday",
            "每?个?工作日|周一[到至]周五",
            {"repeat": "weekdays"},
        ),
        ("(?:on |every |at )?(?:the )?weekends?", "每?个?周末", {"repeat": "weekends"}),
        ("nightly", "夜夜", {"repeat": "daily", "half": "night"}),
        (
            "every ?day|each day|daily|(?:every|each)(?= morning| afternoon| evening| night)",
            "每[天日]|天天|每(?=晚)",
            {"repeat": "daily"},
        ),
        ("tomorrow", "明天|明(?=[早晚])", {"day": "tomorrow"}),
        ("today|this(?= morning| afternoon| evening)", "今天|今(?=[早晚])", {"day": "today"}),
        ("tonight", "今夜", {"day": "today", "half": "night"}),
        ("a ?m|(?:in the )?mornings?", "早[上晨]?|上午|凌晨|清晨", {"half": "am"}),
        ("p ?m|(?:in the )?(?:afternoon|evening)s?", "下午|傍晚", {"half": "pm"}),
        ("(?:at )?night", "晚上?|夜里|半夜", {"half": "night"}),
        ("(?<=12 )noon|(?<=twelve )noon", "中午", {"half": "noon"}),
    )
]
_DIGITS = re.compile(r"(\d\d?)[:.]?(\d\d)")
_CHINESE_END = re.compile(
    r"(?:[点钟整分半刻\d零一二三四五六七八九十])的?$"
)  # the 晚 of 七点晚饭 is no part of it
_EVERY_SUCH_TIME = r"(?!.*(?:week|friday)).*(?:morning|afternoon|evening)s.*"  # "at 7 in the mornings"
_RELATIVE = re.compile(r"(?:a )?(.+?)(?: minutes?)? (past|after|to|before) (.+)")
_CHINESE = re.compile("(?:差(.+?)分?)??([^差分刻]+)点(?:[钟整]|(差)?(.+?)分?)?")
_MINUTES = {"half": 30, "quarter": 15, "半": 30, "一刻": 15, "三刻": 45}
_NAMED = {"noon": 12, "midday": 12, "midnight": 0}


def _number(text: str) -> int | None:
    return read_number(text.split() if text.isascii() else list(text))


def _minutes(text: str) -> int | None:
    minutes = _MINUTES.get(text) or _number(text.removeprefix("零") or text)
    return minutes if minutes is not None and minutes < 60 else None


def _face(text: str) -> tuple[int | None, int | None]:
    """The hour that was named, and the minutes after it (negative for before)."""
    if found := _DIGITS.fullmatch(text):
        return int(found[1]), _minutes(found[2])
    if found := _CHINESE.fullmatch(text):
        if found[4] and not found[3] and len(found[4]) == 1 and text[-1] not in "分十半":
            return None, None  # 三点一起走 is not 3:01
        minutes = _minutes(found[1] or found[4] or "0")
        return _number(found[2]), -minutes if minutes and (found[1] or found[3]) else minutes
    if found := _RELATIVE.fullmatch(text):
        minutes = _minutes(found[1])
        hour = _NAMED.get(found[3], _number(found[3]))
        return hour, -minutes if minutes and found[2] in ("to", "before") else minutes
    if (hour := _NAMED.get(text, _number(text))) is not None:
        return hour, 0
    first, _, rest = text.partition(" ")
    minutes = _minutes(re.sub("^(?:oh?|zero) ", "", rest))
    is_bare_digit = minutes is not None and minutes < 10 and len(rest.split()) == 1 and rest[0] != "0"
    return _number(first), None if is_bare_digit else minutes


def without_repeat(text: str, repeat: object) -> str:
    """The text without the words that ask for that repeat."""
    for pattern, meaning in _QUALIFIERS:
        if repeat and meaning.get("repeat") == repeat:
            text = pattern.sub(" ", text)
    return text


def read_clock(words: Sequence[str]) -> Args | None:
    """`hour`, `minute` and `either_half`, with `day` or `repeat` if one was said."""
    text = whole = joined(words)
    if not text.isascii() and not (_CHINESE_END.search(text) and re.search("[点:]", text)):
        return None
    if re.search("(?<![今明每])[早晚]一点的?$", text):  # "a little later"
        return None
    said: Args = {"repeat": "daily"} if re.fullmatch(_EVERY_SUCH_TIME, text) else {}
    for pattern, meaning in _QUALIFIERS:
        text, found = pattern.subn("", text)
        if found:
            halves = {said.get("half"), meaning.get("half")}
            if (
                said.keys() & meaning.keys()
                and halves != {"pm", "night"}
                and not meaning.items() <= said.items()
            ):
                return None
            said |= meaning
    text = re.sub(r"^(?:at|for) | o ?clock$|^的|的$", "", " ".join(text.split()))
    hour, minutes = _face(text)
    if hour is None or minutes is None or hour > 23 or said.keys() >= {"day", "repeat"}:
        return None
    half = said.pop("half", None)
    is_plain = 1 <= hour <= 12 and text[0] != "0" and not any(name in text for name in _NAMED)
    if half == "am" and hour > 12:
        return None
    if hour == 12 and "上午" in whole:
        half = "noon"
    elif hour == 12 and "evening" in whole:
        half = "night"
    if is_plain and half:
        small_hours = hour % 12 < 5
        is_late = {"am": False, "pm": True, "night": not small_hours, "noon": small_hours}[half]
        hour = hour % 12 + 12 * is_late
    hour, minute = divmod((hour * 60 + minutes) % (24 * 60), 60)
    # The small hours of a night belong to the next date, which for "tomorrow night" cannot be expressed.
    if (half == "night" or "midnight" in text) and hour < 5 and said.pop("day", "") == "tomorrow":
        return None
    either_half = is_plain and not half
    return {
        "hour": (hour or 12) if either_half else hour,
        "minute": minute,
        "either_half": either_half,
    } | said
