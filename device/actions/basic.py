"""The actions on the time, the date and the volume."""

from typing import Annotated, Literal

from msgspec import Meta

from device.actions.base import NO_TOOL_FIELD, ActionContext, Arguments
from device.actions.wording import WEEKDAYS, WEEKDAYS_ZH, calendar_day, clock_time


def get_time(context: ActionContext, _: Arguments) -> str:
    now = context.now()
    clock = clock_time(context.language, now.hour, now.minute)
    return context.say(f"It's {clock}.", f"现在是{clock}。")


def get_date(context: ActionContext, _: Arguments) -> str:
    now = context.now()
    day, weekday = calendar_day(context.language, now), now.weekday()
    return context.say(f"It's {WEEKDAYS[weekday]}, {day}.", f"今天{WEEKDAYS_ZH[weekday]}，{day}。")


STEP = 10


class VolumeArguments(Arguments, frozen=True):
    level: Annotated[int, Meta(ge=0, le=100, description="0 is silent and 100 is loudest")]


class VolumeChangeArguments(Arguments, frozen=True):
    direction: Literal["up", "down"]
    steps: Annotated[int, Meta(ge=1, le=10, description="of 10 percent")] = 1
    percent: Annotated[int, Meta(ge=0, le=100, extra_json_schema={NO_TOOL_FIELD: True})] = (
        0  # in place of steps
    )


class MuteSoundArguments(Arguments, frozen=True):
    on: Annotated[bool, Meta(description="false unmutes")] = True


def get_volume(context: ActionContext, _: Arguments) -> str:
    level = context.volume.level
    return context.say(f"The volume is {level}.", f"音量是{level}。")


def _set(context: ActionContext, level: int) -> str:
    context.volume.set(level)
    level = context.volume.level
    return context.say(f"Okay, volume {level}.", f"好的，音量调到{level}。")


def set_volume(context: ActionContext, args: VolumeArguments) -> str:
    if (before := context.volume.level) != args.level:
        context.undoable(lambda: _set(context, before))
    if before and not args.level:
        context.muted_sound.level = before
    return _set(context, args.level)


def mute_sound(context: ActionContext, args: MuteSoundArguments) -> str:
    if not args.on:
        return set_volume(context, VolumeArguments(context.volume.level or context.muted_sound.level))
    set_volume(context, VolumeArguments(0))
    return context.say("Okay, the sound is off.", "好的，已静音。")


def change_volume(context: ActionContext, args: VolumeChangeArguments) -> str:
    level, up, amount = context.volume.level, args.direction == "up", args.percent or args.steps * STEP
    # "Quieter" stops short of silence, where the device would seem dead.
    wanted = min(level + amount, 100) if up else max(level - amount, min(level, STEP))
    if wanted != level:
        return set_volume(context, VolumeArguments(wanted))
    if context.language == "zh":
        return "音量已经最大了。" if up else "音量已经最小了。"
    return "That's as loud as I go." if up else "That's as quiet as I go."
