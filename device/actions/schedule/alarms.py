"""The actions on alarms and reminders."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Annotated

from msgspec import Meta, structs

from device.actions.base import NO_TOOL_FIELD, Arguments, Unsure
from device.actions.dialogue import Confirmation, FinalRefusal, MissingDetail, Refusal
from device.actions.household_context import HouseholdContext
from device.actions.matching import bare
from device.actions.schedule import selection as choosing
from device.actions.schedule.days import dates_meant
from device.actions.schedule.entries import (
    Countdown,
    Day,
    Hour,
    Kind,
    Minute,
    Now,
    Repeat,
    ScheduleEntry,
    first_time,
    hours_meant,
    time_on,
    when,
)
from device.actions.schedule.selection import confirmed, named, of_kind
from device.actions.wording import tidy

LONGEST_REMINDER = 300
_NEAR_DAYS: dict[str, Day] = {"": "", "today": "today", "tomorrow": "tomorrow"}

AnyDay = Annotated[str, Meta(description="If said: today, tomorrow, a weekday or a date such as May 3")]
# The days in the person's own words. A model's call for any other day is asked about first.
DaysSaid = Annotated[tuple[str, ...], Meta(extra_json_schema={NO_TOOL_FIELD: True})]


class NewAlarm(Arguments, frozen=True):
    hour: Hour
    minute: Minute = 0
    name: str = ""
    repeat: Repeat = "once"
    either_half: bool = False
    day: AnyDay = ""
    days_said: DaysSaid = ()
    unsure: Unsure = False


class WhichAlarm(Arguments, frozen=True):
    hour: Hour | None = None
    minute: Minute = 0
    either_half: bool = False
    name: str = ""
    all: bool = False
    unsure: Unsure = False


class NewReminder(Arguments, frozen=True):
    text: str = ""
    seconds: int | None = None
    hour: Hour | None = None
    minute: Minute = 0
    either_half: bool = False
    day: AnyDay = ""
    days_said: DaysSaid = ()
    unsure: Unsure = False


class WhichReminder(Arguments, frozen=True):
    text: str = ""
    all: bool = False
    unsure: Unsure = False


def _confirm(home: HouseholdContext, entry: ScheduleEntry, due: str) -> str:
    if entry.kind == "reminder":
        return confirmed(home, f"I'll remind you {due}: {entry.name}", f"{due}提醒你{entry.name}")
    return confirmed(
        home, f"your {entry.name} alarm rings {due}".replace("  ", " "), f"{entry.name}闹钟定在{due}"
    )


def _by_clock(kind: Kind, args: NewAlarm, now: Now) -> ScheduleEntry | None:
    """A later day is kept in `local` alone, which is all that earlier releases need to ring on it."""
    day: Day = _NEAR_DAYS.get(args.day, "")
    if args.day in _NEAR_DAYS:
        local = first_time(now, args.hour, args.minute, args.either_half, args.repeat, day)
    else:
        days = dates_meant(args.day, now.local.date()) if args.repeat == "once" else ()
        local = time_on(now, days, args.hour, args.minute, args.either_half)
    if local is None:
        return None
    entry = ScheduleEntry(kind, args.name, 0, local.hour, local.minute, args.repeat, day, local=local)
    entry.set_unsynced = None if now.synced or args.day not in _NEAR_DAYS else Countdown.of(0, now)
    return entry


def _is_on_a_day_said(entry: ScheduleEntry, said: Sequence[str], now: Now) -> bool:
    """Only the soonest day that a phrase can mean counts, and the next if that is today."""
    today = now.local.date()
    due = entry.local or now.local + timedelta(seconds=entry.seconds)
    soonest = [[*islice(dates_meant(phrase, today), 2)] for phrase in said]
    return not said or any(due.date() in days[: 1 + (today in days)] for days in soonest)


def _keep(home: HouseholdContext, entry: ScheduleEntry) -> str:
    with choosing.changing(home) as (schedule, now):
        if not entry.local:
            entry.countdown = Countdown.of(entry.seconds, now)
        held = [(other.kind, other.name, other.local, other.repeat) for other in schedule.waiting]
        if not entry.local or (entry.kind, entry.name, entry.local, entry.repeat) not in held:
            if refusal := choosing.no_room(home, schedule, entry.kind):
                return refusal
            schedule.waiting.append(entry)
    return _confirm(home, entry, when(home.language, entry, now))


def _keep_or_ask(home: HouseholdContext, entry: ScheduleEntry, now: Now, unsure: bool) -> str:
    if not unsure:
        return _keep(home, entry)
    due, once = when(home.language, entry, now), entry.repeat == "once"
    question = home.say(
        f"That would ring {'once, ' * once}{due}. Shall I set it?", f"这会在{due}响{'一次' * once}。要设吗？"
    )
    return Confirmation.before(partial(_keep, home, entry), question)


def _set_by_clock(home: HouseholdContext, kind: Kind, args: NewAlarm) -> str:
    now = home.timers.now()
    entry = _by_clock(kind, args, now)
    unsure = args.unsure or not (entry and _is_on_a_day_said(entry, args.days_said, now))
    # The person's own day is the one to offer, unless the model has worked out "the day before" it.
    is_worked_out = entry and args.unsure and args.day not in _NEAR_DAYS
    if unsure and len(args.days_said) == 1 and not is_worked_out:
        entry = _by_clock(kind, structs.replace(args, day=args.days_said[0]), now) or entry
    if entry:
        return _keep_or_ask(home, entry, now, unsure)
    if args.day == "today":
        return FinalRefusal(home.say("Sorry, that time has passed today.", "抱歉，今天这个时间已经过了。"))
    return FinalRefusal(
        home.say(
            "Sorry, I can't set that day. Say one weekday, or a date that is still to come.",
            "抱歉，这一天设不了。请说星期几，或者一个还没到的日期。",
        )
    )


def _list(home: HouseholdContext, kind: Kind) -> str:
    sentences = []
    with home.timers.editing() as (schedule, now):
        for entry in sorted(of_kind(schedule.waiting, kind), key=lambda entry: entry.left(now)):
            name, due = entry.name, when(home.language, entry, now)
            if kind == "reminder":
                sentences.append(home.say(f"{due[0].upper()}{due[1:]}: {name}.", f"{due}，{name}。"))
            else:
                which = f"Your {name} alarm" if name else "An alarm"
                sentences.append(home.say(f"{which} rings {due}.", f"{due}有{name or '一个'}闹钟。"))
    return home.join(*sentences) or choosing.none_set(home, kind)


def set_alarm(home: HouseholdContext, args: NewAlarm) -> str:
    return _set_by_clock(
        home, "alarm", structs.replace(args, name=bare(args.name), day=args.day.strip().lower())
    )


def get_alarms(home: HouseholdContext, _: Arguments) -> str:
    return _list(home, "alarm")


def cancel_alarm(home: HouseholdContext, args: WhichAlarm) -> str:
    def fit(alarms: list[ScheduleEntry]) -> list[ScheduleEntry]:
        alarms = named(home, alarms, args.name)
        if args.hour is None:
            return alarms
        hours = hours_meant(args.hour, args.either_half)
        alarms = [alarm for alarm in alarms if alarm.hour in hours and alarm.minute == args.minute]
        nameless = [alarm for alarm in alarms if not alarm.name]  # these go by their time alone
        return nameless if len({alarm.hour for alarm in alarms}) == 1 and nameless else alarms

    return choosing.cancel(home, "alarm", args.all, args.unsure, fit)


def set_reminder(home: HouseholdContext, args: NewReminder) -> str:
    text = tidy(args.text)
    if not text:
        return MissingDetail.asking("text", home.say("What should I remind you about?", "要提醒你什么？"))
    if len(text) > LONGEST_REMINDER:
        return Refusal(home.say("Sorry, that's too long for a reminder.", "抱歉，这条提醒太长了。"))
    day = args.day.strip().lower()
    if args.hour is not None and not args.seconds:
        at = NewAlarm(
            args.hour, args.minute, text, "once", args.either_half, day, args.days_said, args.unsure
        )
        if at.either_half and day not in ("", "today") and at.hour in (5, 6):  # only an alarm means dawn
            at = structs.replace(at, hour=at.hour + 12, either_half=False)
        return _set_by_clock(home, "reminder", at)
    if args.seconds is None:
        return MissingDetail.asking("time", home.say("When should I remind you?", "什么时候提醒你？"))
    if refusal := choosing.wrong_length(home, args.seconds):
        return refusal
    now = home.timers.now()
    entry = ScheduleEntry("reminder", text, args.seconds, countdown=Countdown.of(args.seconds, now))
    said = args.days_said or ((day,) if day not in _NEAR_DAYS else ())
    return _keep_or_ask(home, entry, now, args.unsure or not _is_on_a_day_said(entry, said, now))


def get_reminders(home: HouseholdContext, _: Arguments) -> str:
    return _list(home, "reminder")


def cancel_reminder(home: HouseholdContext, args: WhichReminder) -> str:
    return choosing.cancel(
        home, "reminder", args.all, args.unsure, lambda reminders: named(home, reminders, args.text)
    )
