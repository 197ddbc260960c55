"""What timers, alarms and reminders share: finding the one that is meant, cancelling, and undoing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial

from device.actions.base import Source
from device.actions.dialogue import Args, Confirmation, Option, Question, Refusal
from device.actions.household_context import HouseholdContext
from device.actions.matching import NEAR_ENOUGH, bare, likeness
from device.actions.schedule.entries import KINDS_ZH, Kind, Now, Schedule, ScheduleEntry, title, when
from device.actions.wording import clock_time, count_zh, duration, listed

MOST_OF_A_KIND = 20
LONGEST_S = 30 * 86400


def of_kind(entries: list[ScheduleEntry], kind: Kind) -> list[ScheduleEntry]:
    return [entry for entry in entries if entry.kind == kind]


def named(home: HouseholdContext, entries: list[ScheduleEntry], name: str) -> list[ScheduleEntry]:
    """Those that fit the name best, or all if no name was said. A timer also answers to its length."""
    if not bare(name):
        return entries

    def score(entry: ScheduleEntry) -> float:
        length = duration(home.language, entry.seconds, attributive=True) if entry.kind == "timer" else ""
        # Or a timer that has only its length to go by could never be told from a named one.
        return max(likeness(name, entry.name), likeness(name, length) - 0.5 * bool(entry.name))

    best = max([NEAR_ENOUGH, *map(score, entries)])
    return [entry for entry in entries if score(entry) == best]


def none_set(home: HouseholdContext, kind: Kind) -> str:
    return Refusal(home.say(f"You have no {kind}s.", f"现在没有{KINDS_ZH[kind]}。"))


def _option(home: HouseholdContext, entry: ScheduleEntry) -> tuple[str, Args]:
    """What it is called, and the arguments that pick it."""
    if entry.kind == "alarm":
        name = entry.name or clock_time(home.language, entry.hour, entry.minute)
        time = {"hour": entry.hour, "minute": entry.minute, "either_half": False}
        return name, {"name": entry.name, "unsure": False} | time
    name = entry.name or duration(home.language, entry.seconds, attributive=True)
    return name, {"text": name, "unsure": False} if entry.kind == "reminder" else {"name": name}


def unclear(
    home: HouseholdContext, kind: Kind, fitting: list[ScheduleEntry], existing: list[ScheduleEntry]
) -> str:
    """What to say when not exactly one fits."""
    if not existing:
        return none_set(home, kind)
    names = listed(
        home.language, [home.say("the ", "") + title(home.language, e) for e in fitting or existing]
    )
    if fitting:
        options = dict(_option(home, entry) for entry in fitting)
        return Question.of(home.say(f"Which one? You have {names}.", f"哪一个？现在有{names}。"), options)
    return Refusal(
        home.say(
            f"I can't find that {kind}. You have {names}.", f"没找到这个{KINDS_ZH[kind]}。现在有{names}。"
        )
    )


def wrong_length(home: HouseholdContext, seconds: int) -> str:
    if 0 < seconds <= LONGEST_S:
        return ""
    longest = duration(home.language, LONGEST_S)
    return Refusal(
        home.say(f"Sorry, it must be between 1 second and {longest}.", f"抱歉，时长要在1秒到{longest}之间。")
    )


def no_room(home: HouseholdContext, schedule: Schedule, kind: Kind) -> str:
    if len(of_kind(schedule.waiting + schedule.ringing, kind)) < MOST_OF_A_KIND:
        return ""
    return Refusal(
        home.say(
            f"Sorry, I can keep only {MOST_OF_A_KIND} {kind}s. Cancel one first.",
            f"抱歉，最多只能设{MOST_OF_A_KIND}个{KINDS_ZH[kind]}，请先取消一个。",
        )
    )


def confirmed(home: HouseholdContext, english: str, chinese: str) -> str:
    """Call it once the edit has ended, when it is known whether the disk took it."""
    warning = home.say("I couldn't save that, so a restart would undo it.", "不过没能保存，重启后会失效。")
    return home.join(
        home.say(f"Okay, {english}.", f"好的，{chinese}。"), "" if home.timers.saved else warning
    )


def _identity(entry: ScheduleEntry) -> tuple[object, ...]:
    """What stays the same while it counts down, is paused or rings."""
    return entry.kind, entry.name, entry.seconds, entry.hour, entry.minute


def _take(entries: list[ScheduleEntry], wanted: ScheduleEntry) -> bool:
    """Removes that entry, or else what it has become since."""
    alike = [at for at, entry in enumerate(entries) if entry == wanted] or [
        at
        for at, entry in enumerate(entries)
        if _identity(entry) == _identity(wanted) and (entry.repeat, entry.day) == (wanted.repeat, wanted.day)
    ]
    if alike:
        del entries[alike[-1]]
    return bool(alike)


def _described(home: HouseholdContext, entries: list[ScheduleEntry]) -> str:
    if (number := len(entries)) == 1:
        return home.say("the ", "") + title(home.language, entries[0])
    kind = entries[0].kind
    return home.say(f"{number} {kind}s", f"{count_zh(number)}个{KINDS_ZH[kind]}")


def _cancelled(home: HouseholdContext, entries: list[ScheduleEntry]) -> str:
    what = _described(home, entries)
    return confirmed(home, f"I cancelled {what}", f"已取消{what}")


@contextmanager
def changing(home: HouseholdContext) -> Iterator[tuple[Schedule, Now]]:
    """Edits the schedule, and notes how to undo whatever the block changes."""
    with home.timers.editing() as (schedule, now):
        before = deepcopy(schedule.waiting)
        yield schedule, now
        added, removed = deepcopy(schedule.waiting), []
        for entry in before:
            if entry in added:
                added.remove(entry)
            else:
                removed.append(entry)
        if added or removed:
            home.undoable(partial(_revert, home, added, removed), removed=not added)


def _revert(home: HouseholdContext, added: list[ScheduleEntry], removed: list[ScheduleEntry]) -> str:
    with home.timers.editing() as (schedule, now):
        taken = [entry for entry in added if _take(schedule.waiting, entry) or _take(schedule.ringing, entry)]
        if added and not taken:
            return home.say("That one is already over.", "那一个已经结束了。")
        schedule.waiting += removed
    if not removed:
        return _cancelled(home, taken)
    what = _described(home, removed)
    if added:
        left = duration(home.language, removed[0].left(now))
        return confirmed(home, f"{what} is as it was, with {left} left", f"{what}已还原，还剩{left}")
    return confirmed(home, f"I put back {what}", f"已恢复{what}")


def _remove(home: HouseholdContext, chosen: list[ScheduleEntry]) -> str:
    with changing(home) as (schedule, _):
        # What rings has no date, so a repeating alarm's next occasion is not mistaken for it.
        gone = [
            entry
            for entry in chosen
            if (not entry.local and entry not in schedule.waiting and _take(schedule.ringing, entry))
            or _take(schedule.waiting, entry)
        ]
    return _cancelled(home, gone) if gone else home.say("That one is already over.", "那一个已经结束了。")


def _which_of_twins(home: HouseholdContext, twins: list[ScheduleEntry], now: Now) -> Question:
    """They have one name, so they go by when they ring."""
    options: dict[str, Option] = {when(home.language, e, now): partial(_remove, home, [e]) for e in twins}
    times = listed(home.language, list(options))
    return Question.of(home.say(f"Which one? They ring {times}.", f"哪一个？分别在{times}。"), options)


def _ask_first(home: HouseholdContext, chosen: list[ScheduleEntry], now: Now) -> Confirmation:
    what, first = _described(home, chosen), chosen[0]
    if len(chosen) > 1:
        what = home.say(f"all {what}", f"全部{what}")
    elif first.kind != "timer":
        due = when(home.language, first, now)
        what = home.say(f"{what}, which rings {due}", f"{due}的{first.name}{KINDS_ZH[first.kind]}")
    question = home.say(f"Shall I cancel {what}?", f"要取消{what}吗？")
    return Confirmation.before(partial(_remove, home, chosen), question)


def cancel(
    home: HouseholdContext,
    kind: Kind,
    everything: bool,
    unsure: bool,
    fit: Callable[[list[ScheduleEntry]], list[ScheduleEntry]],
) -> str:
    with home.timers.editing() as (schedule, now):
        ringing = of_kind(schedule.ringing, kind)
        existing = of_kind(schedule.waiting, kind) + ringing
        if unsure and kind == "alarm" and schedule.ringing:  # people call whatever rings an alarm
            schedule.ringing = []
            return ""
        chosen = deepcopy(existing if everything else fit(existing))
    unsure |= everything and home.door == Source.LLM
    if (unsure or not everything) and (loud := [entry for entry in chosen if entry in ringing]):
        return _remove(home, loud)  # "cancel the alarm", while it rings, does not mean tomorrow's too
    if not chosen or (not everything and len({title("en", entry) for entry in chosen}) > 1):
        return unclear(home, kind, chosen, existing)
    if not everything and kind == "timer":
        chosen = chosen[-1:]  # of twins, the one set last
    if not everything and home.in_conversation and len({when("en", entry, now) for entry in chosen}) > 1:
        return _which_of_twins(home, chosen, now)
    if unsure and (len(chosen) > 1 or not everything):
        return _ask_first(home, chosen, now)
    return _remove(home, chosen)
