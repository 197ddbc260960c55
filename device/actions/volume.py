"""Reading and changing the volume."""

from typing import Annotated, Literal

from msgspec import Meta

from device.actions.base import NO_TOOL_FIELD, Arguments
from device.actions.context import Context

STEP = 10


class Level(Arguments, frozen=True):
    level: Annotated[int, Meta(ge=0, le=100, description="0 is silent and 100 is loudest")]


class Change(Arguments, frozen=True):
    direction: Literal["up", "down"]
    steps: Annotated[int, Meta(ge=1, le=10, description="of 10 percent")] = 1
    percent: Annotated[int, Meta(ge=0, le=100, extra_json_schema={NO_TOOL_FIELD: True})] = (
        0  # in place of steps
    )


class Mute(Arguments, frozen=True):
    on: Annotated[bool, Meta(description="false unmutes")] = True


def get_volume(context: Context, _: Arguments) -> str:
    level = context.volume.level
    return context.say(f"The volume is {level}.", f"音量是{level}。")


def _set(context: Context, level: int) -> str:
    context.volume.set(level)
    level = context.volume.level
    return context.say(f"Okay, volume {level}.", f"好的，音量调到{level}。")


def set_volume(context: Context, args: Level) -> str:
    if (before := context.volume.level) != args.level:
        context.undoable(lambda: _set(context, before))
    if before and not args.level:
        context.muted_sound.level = before
    return _set(context, args.level)


def mute_sound(context: Context, args: Mute) -> str:
    if not args.on:
        return set_volume(context, Level(context.volume.level or context.muted_sound.level))
    set_volume(context, Level(0))
    return context.say("Okay, the sound is off.", "好的，已静音。")


def change_volume(context: Context, args: Change) -> str:
    level, up, amount = context.volume.level, args.direction == "up", args.percent or args.steps * STEP
    # "Quieter" stops short of silence, where the device would seem dead.
    wanted = min(level + amount, 100) if up else max(level - amount, min(level, STEP))
    if wanted != level:
        return set_volume(context, Level(wanted))
    if context.language == "zh":
        return "音量已经最大了。" if up else "音量已经最小了。"
    return "That's as loud as I go." if up else "That's as quiet as I go."
