"""The time and the date."""

from device.actions.base import Arguments
from device.actions.context import Context
from device.actions.wording import WEEKDAYS, WEEKDAYS_ZH, calendar_day, clock_time


def get_time(context: Context, _: Arguments) -> str:
    now = context.now()
    clock = clock_time(context.language, now.hour, now.minute)
    return context.say(f"It's {clock}.", f"现在是{clock}。")


def get_date(context: Context, _: Arguments) -> str:
    now = context.now()
    day, weekday = calendar_day(context.language, now), now.weekday()
    return context.say(f"It's {WEEKDAYS[weekday]}, {day}.", f"今天{WEEKDAYS_ZH[weekday]}，{day}。")
