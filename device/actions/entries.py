"""A timer, an alarm or a reminder: how it is stored, and what it is called."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from device.actions.moments import Countdown, Day, Now, Repeat
from device.actions.wording import WEEKDAYS, WEEKDAYS_ZH, calendar_day, clock_time, duration
from device.settings.kinds import Language

Kind = Literal["timer", "alarm", "reminder"]
Hour = Annotated[int, Meta(ge=0, le=23)]
Minute = Annotated[int, Meta(ge=0, le=59)]
KINDS_ZH = {"timer": "计时器", "alarm": "闹钟", "reminder": "提醒"}
_REPEATS = {
    "daily": ("every day", "每天"),
    "weekdays": ("on weekdays", "工作日"),
    "weekends": ("on weekends", "周末"),
}


class Entry(Struct, omit_defaults=True):
    """One of `countdown`, `local` and `paused` says when it is due."""

    kind: Kind
    name: str = ""  # a reminder's text
    seconds: int = 0  # as first set
    hour: Hour = 0
    minute: Minute = 0
    repeat: Repeat = "once"
    day: Day = ""
    countdown: Countdown | None = None  # while it rings, the time until it gives up
    local: Annotated[datetime, Meta(tz=False)] | None = None  # with no zone, so that it follows the device's
    paused: float = 0.0  # seconds left
    set_unsynced: Countdown | None = None  # when it was set, if the date was then in doubt

    def left(self, now: Now) -> float:
        if self.countdown:
            return self.countdown.left(now)
        return now.until(self.local) if self.local else self.paused


class Schedule(Struct):
    version: Literal[1] = 1
    waiting: list[Entry] = field(default_factory=list)
    ringing: list[Entry] = field(default_factory=list)


def title(language: Language, entry: Entry) -> str:
    """Such as "pasta timer", "5 minute timer" or "7 AM alarm"."""
    if entry.kind == "reminder":
        return f"“{entry.name}”的提醒" if language == "zh" else f"reminder, {entry.name}"
    if entry.name:
        return f"{entry.name}{KINDS_ZH[entry.kind]}" if language == "zh" else f"{entry.name} {entry.kind}"
    if entry.kind == "timer":
        which = duration(language, entry.seconds, attributive=True)
    else:
        which = clock_time(language, entry.hour, entry.minute)
    return f"{which}的{KINDS_ZH[entry.kind]}" if language == "zh" else f"{which} {entry.kind}"


def when(language: Language, entry: Entry, now: Now) -> str:
    """Such as "in 5 minutes", "tomorrow at 7 AM" or "on weekdays at 7 AM"."""
    zh = language == "zh"
    if not entry.local:
        left = duration(language, entry.left(now))
        return f"{left}后" if zh else f"in {left}"
    days, weekday = (entry.local.date() - now.local.date()).days, entry.local.weekday()
    named = {0: ("today", "今天"), 1: ("tomorrow", "明天")}
    day = (f"on {WEEKDAYS[weekday]}", WEEKDAYS_ZH[weekday])
    if days >= 7 or not now.synced:  # a weekday alone would not show which date the clock takes it for
        on, year = calendar_day(language, entry.local), entry.local.year
        day = (f"{day[0]}, {on}", f"{on}{day[1]}")
        day = (f"{day[0]}, {year}", f"{year}年{day[1]}") if days >= 365 else day
    day = _REPEATS.get(entry.repeat) or named.get(days, day)
    clock = clock_time(language, entry.hour, entry.minute)
    return f"{day[1]}{clock}" if zh else f"{day[0]} at {clock}"


def ringing(language: Language, entry: Entry) -> str:
    zh, name = language == "zh", title(language, entry)
    if entry.kind == "reminder":
        return f"提醒你，{entry.name}。" if zh else f"Here's your reminder: {entry.name}."
    if entry.kind == "timer":
        return f"{name}时间到了。" if zh else f"Your {name} is done."
    return f"{name}响了。" if zh else f"It's your {name}."


def missed(language: Language, entry: Entry) -> str:
    name = title(language, entry)
    return f"你错过了{name}。" if language == "zh" else f"You missed your {name}."
