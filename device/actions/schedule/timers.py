"""The actions on timers, and on whatever rings."""

from math import ceil

from device.actions.base import Arguments, Unsure
from device.actions.dialogue import Refusal
from device.actions.household_context import HouseholdContext
from device.actions.matching import bare
from device.actions.schedule import entries
from device.actions.schedule import selection as choosing
from device.actions.schedule.entries import Countdown, Now, ScheduleEntry, title
from device.actions.schedule.selection import confirmed, named, of_kind, unclear
from device.actions.wording import duration


class NewTimer(Arguments, frozen=True):
    seconds: int
    name: str = ""


class Named(Arguments, frozen=True):
    name: str = ""


class WhichTimer(Named, frozen=True):
    all: bool = False
    unsure: Unsure = False


class MoreTime(Arguments, frozen=True):
    seconds: int
    name: str = ""


class Snooze(Arguments, frozen=True):
    seconds: int | None = None


def set_timer(home: HouseholdContext, args: NewTimer) -> str:
    name = bare(args.name)
    with choosing.changing(home) as (schedule, now):
        if refusal := choosing.wrong_length(home, args.seconds) or choosing.no_room(home, schedule, "timer"):
            return refusal
        schedule.waiting.append(
            ScheduleEntry("timer", name, args.seconds, countdown=Countdown.of(args.seconds, now))
        )
    length = duration(home.language, args.seconds)
    return confirmed(home, f"{name} timer set for {length}".lstrip(), f"{name}计时{length}")


def _status(home: HouseholdContext, timer: ScheduleEntry, now: Now) -> str:
    name, left = title(home.language, timer), duration(home.language, timer.left(now))
    if timer.paused:
        return home.say(f"Your {name} is paused, with {left} left.", f"{name}已暂停，还剩{left}。")
    return home.say(f"Your {name} has {left} left.", f"{name}还剩{left}。")


def get_timers(home: HouseholdContext, args: Named) -> str:
    with home.timers.editing() as (schedule, now):
        done = of_kind(schedule.ringing, "timer")
        timers = done + sorted(of_kind(schedule.waiting, "timer"), key=lambda timer: timer.left(now))
        sentences = [
            entries.ringing(home.language, timer) if timer in done else _status(home, timer, now)
            for timer in named(home, timers, args.name)
        ]
        return home.join(*sentences) or unclear(home, "timer", [], timers)


def _switch(home: HouseholdContext, name: str, pause: bool) -> str:
    with choosing.changing(home) as (schedule, now):
        timers = of_kind(schedule.waiting, "timer")
        fitting = named(home, timers, name)
        able = [timer for timer in fitting if bool(timer.paused) != pause]
        if fitting and not able:
            return home.join(*(_status(home, timer, now) for timer in fitting))
        if len({title("en", timer) for timer in able}) != 1:
            return unclear(home, "timer", able, timers)
        timer = able[-1]
        seconds = max(timer.left(now), 0.001)
        timer.paused, timer.countdown = (seconds, None) if pause else (0.0, Countdown.of(seconds, now))
    name, left = title(home.language, timer), duration(home.language, seconds)
    if pause:
        return confirmed(home, f"the {name} is paused, with {left} left", f"{name}已暂停，还剩{left}")
    return confirmed(home, f"the {name} is running, with {left} left", f"{name}继续计时，还剩{left}")


def pause_timer(home: HouseholdContext, args: Named) -> str:
    return _switch(home, args.name, pause=True)


def resume_timer(home: HouseholdContext, args: Named) -> str:
    return _switch(home, args.name, pause=False)


def extend_timer(home: HouseholdContext, args: MoreTime) -> str:
    with choosing.changing(home) as (schedule, now):
        done = of_kind(schedule.ringing, "timer")
        timers = of_kind(schedule.waiting, "timer") + done
        fitting = named(home, done, args.name) or named(home, timers, args.name)
        if len({title("en", timer) for timer in fitting}) != 1:
            return unclear(home, "timer", fitting, timers)
        timer = fitting[-1]
        seconds = args.seconds + (0 if timer in done else timer.left(now))
        if refusal := choosing.wrong_length(home, args.seconds) or choosing.wrong_length(home, ceil(seconds)):
            return refusal
        if timer in done:
            schedule.ringing = [other for other in schedule.ringing if other is not timer]
            schedule.waiting.append(timer)
        timer.paused, timer.countdown = (seconds, None) if timer.paused else (0.0, Countdown.of(seconds, now))
    name, left = title(home.language, timer), duration(home.language, seconds)
    return confirmed(home, f"the {name} now has {left} left", f"{name}现在还剩{left}")


def cancel_timer(home: HouseholdContext, args: WhichTimer) -> str:
    return choosing.cancel(
        home, "timer", args.all, args.unsure, lambda timers: named(home, timers, args.name)
    )


def snooze(home: HouseholdContext, args: Snooze) -> str:
    seconds = args.seconds or home.timers.settings.snooze_s
    if refusal := choosing.wrong_length(home, seconds):
        return refusal
    with choosing.changing(home) as (schedule, now):
        if not schedule.ringing:
            return Refusal(home.say("Nothing is ringing.", "现在没有在响的闹钟。"))
        for entry in schedule.ringing:
            entry.countdown = Countdown.of(seconds, now)
        schedule.waiting, schedule.ringing = schedule.waiting + schedule.ringing, []
    length = duration(home.language, seconds)
    return confirmed(home, f"I'll ring again in {length}", f"{length}后再响")


def stop_ringing(home: HouseholdContext, _: Arguments) -> str:
    with home.timers.editing() as (schedule, _now):
        schedule.ringing = []
    return ""
