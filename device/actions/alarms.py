"""The actions on alarms and reminders."""

from msgspec import structs

from device.actions import choosing
from device.actions.base import Arguments, Unsure
from device.actions.choosing import confirmed, named, of_kind
from device.actions.entries import Entry, Hour, Kind, Minute, when
from device.actions.home import Home
from device.actions.moments import Countdown, Day, Repeat, first_time, hours_meant
from device.actions.names import bare
from device.actions.question import MissingDetail
from device.actions.wording import tidy

LONGEST_REMINDER = 300


class NewAlarm(Arguments, frozen=True):
    hour: Hour
    minute: Minute = 0
    name: str = ""
    repeat: Repeat = "once"
    either_half: bool = False
    day: Day = ""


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
    day: Day = ""


class WhichReminder(Arguments, frozen=True):
    text: str = ""
    all: bool = False
    unsure: Unsure = False


def _confirm(home: Home, entry: Entry, due: str) -> str:
    if entry.kind == "reminder":
        return confirmed(home, f"I'll remind you {due}: {entry.name}", f"{due}提醒你{entry.name}")
    return confirmed(
        home, f"your {entry.name} alarm rings {due}".replace("  ", " "), f"{entry.name}闹钟定在{due}"
    )


def _set_by_clock(home: Home, kind: Kind, args: NewAlarm) -> str:
    with choosing.changing(home) as (schedule, now):
        local = first_time(now, args.hour, args.minute, args.either_half, args.repeat, args.day)
        if local is None:
            return home.say("Sorry, that time has passed today.", "抱歉，今天这个时间已经过了。")
        entry = Entry(kind, args.name, 0, local.hour, local.minute, args.repeat, args.day, local=local)
        entry.set_unsynced = None if now.synced else Countdown.of(0, now)
        same = (kind, entry.name, local, entry.repeat)
        if all((other.kind, other.name, other.local, other.repeat) != same for other in schedule.waiting):
            if refusal := choosing.no_room(home, schedule, kind):
                return refusal
            schedule.waiting.append(entry)
    return _confirm(home, entry, when(home.language, entry, now))


def _list(home: Home, kind: Kind) -> str:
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


def set_alarm(home: Home, args: NewAlarm) -> str:
    return _set_by_clock(home, "alarm", structs.replace(args, name=bare(args.name)))


def get_alarms(home: Home, _: Arguments) -> str:
    return _list(home, "alarm")


def cancel_alarm(home: Home, args: WhichAlarm) -> str:
    def fit(alarms: list[Entry]) -> list[Entry]:
        alarms = named(home, alarms, args.name)
        if args.hour is None:
            return alarms
        hours = hours_meant(args.hour, args.either_half)
        alarms = [alarm for alarm in alarms if alarm.hour in hours and alarm.minute == args.minute]
        nameless = [alarm for alarm in alarms if not alarm.name]  # these go by their time alone
        return nameless if len({alarm.hour for alarm in alarms}) == 1 and nameless else alarms

    return choosing.cancel(home, "alarm", args.all, args.unsure, fit)


def set_reminder(home: Home, args: NewReminder) -> str:
    text = tidy(args.text)
    if not text:
        return MissingDetail.asking("text", home.say("What should I remind you about?", "要提醒你什么？"))
    if len(text) > LONGEST_REMINDER:
        return home.say("Sorry, that's too long for a reminder.", "抱歉，这条提醒太长了。")
    if args.hour is not None and not args.seconds:
        at = NewAlarm(args.hour, args.minute, text, "once", args.either_half, args.day)
        if at.either_half and at.day == "tomorrow" and at.hour in (5, 6):  # only an alarm means dawn
            at = structs.replace(at, hour=at.hour + 12, either_half=False)
        return _set_by_clock(home, "reminder", at)
    if args.seconds is None:
        return MissingDetail.asking("time", home.say("When should I remind you?", "什么时候提醒你？"))
    with choosing.changing(home) as (schedule, now):
        if refusal := choosing.wrong_length(home, args.seconds) or choosing.no_room(
            home, schedule, "reminder"
        ):
            return refusal
        entry = Entry("reminder", text, args.seconds, countdown=Countdown.of(args.seconds, now))
        schedule.waiting.append(entry)
    return _confirm(home, entry, when(home.language, entry, now))


def get_reminders(home: Home, _: Arguments) -> str:
    return _list(home, "reminder")


def cancel_reminder(home: Home, args: WhichReminder) -> str:
    return choosing.cancel(
        home, "reminder", args.all, args.unsure, lambda reminders: named(home, reminders, args.text)
    )
