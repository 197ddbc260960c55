"""Holds a model's alarm or reminder to the day that the person said, since models drop or miscount it."""

import re
from typing import Any

from device.actions.days import take_days
from device.answer.clock_times import without_repeat
from device.answer.free_text import names_a_day
from device.answer.text import words_of

_DATED = ("set_alarm", "set_reminder")
_ASKS_FOR_ONE = re.compile("(?i)remind|alarm|wake|提醒|闹钟|叫醒?我")
_TONIGHT = re.compile("tonight|今[早晚夜]")  # its small hours are tomorrow's, so it settles no date


def with_days_said(tool: str, args: dict[str, Any], question: str, earlier: str) -> dict[str, Any]:
    """Adds the days in the request for the action to check, and `unsure` where they cannot be checked."""
    if tool not in _DATED:
        return args
    is_whole = _ASKS_FOR_ONE.search(question) or names_a_day(words_of(question))
    request = question if is_whole else f"{earlier} {question}"  # it may answer "At what time?"
    request = re.sub("明(?=[早晚])", "明天", _TONIGHT.sub(" ", request.lower()))
    said, rest = take_days(without_repeat(request, args.get("repeat")))
    is_made_up = not said and str(args.get("day", "")).lower() not in ("", "today", "tomorrow")
    unsure = is_made_up or names_a_day(words_of(rest))
    return args | ({"days_said": said} if said else {}) | ({"unsure": True} if unsure else {})
