"""The actions that store nothing: time, date, volume, microphone, undo and custom commands."""

from typing import Annotated, Literal

from msgspec import Meta

from device.actions.base import NO_TOOL_FIELD, ActionContext, Arguments, HouseholdContext, Source, Unsure
from device.actions.dialogue import Confirmation

STEP = 10  # percent


def get_time(context: ActionContext, _: Arguments) -> str:
    now = context.now()
    return context.say("time_now", time=context.locale.clock_time(now.hour, now.minute))


def get_date(context: ActionContext, _: Arguments) -> str:
    now, locale = context.now(), context.locale
    return context.say("date_today", weekday=locale.weekdays[now.weekday()], date=locale.calendar_day(now))


class VolumeArguments(Arguments, frozen=True):
    """The volume to set."""

    level: Annotated[int, Meta(ge=0, le=100, description="0 is silent and 100 is loudest")]


class VolumeStep(Arguments, frozen=True):
    """How to change the volume."""

    direction: Literal["up", "down"]
    steps: Annotated[int, Meta(ge=1, le=10, description="of 10 percent")] = 1
    percent: Annotated[int, Meta(ge=0, le=100, extra_json_schema={NO_TOOL_FIELD: True})] = 0  # or steps


class SoundSwitch(Arguments, frozen=True):
    """Whether to turn the sound off or on."""

    on: Annotated[bool, Meta(description="false unmutes")] = True


def get_volume(context: ActionContext, _: Arguments) -> str:
    return context.say("volume_is", level=context.volume.level)


def _set(context: ActionContext, level: int) -> str:
    context.volume.set(level)
    return context.say("volume_set", level=context.volume.level)


def set_volume(context: ActionContext, args: VolumeArguments) -> str:
    if (before := context.volume.level) != args.level:
        context.undoable(lambda: _set(context, before))
    if before and not args.level:
        context.muted_sound.level = before
    return _set(context, args.level)


def mute_sound(context: ActionContext, args: SoundSwitch) -> str:
    if not args.on:
        return set_volume(context, VolumeArguments(context.volume.level or context.muted_sound.level))
    set_volume(context, VolumeArguments(0))
    return context.say("sound_off")


def change_volume(context: ActionContext, args: VolumeStep) -> str:
    level, up, amount = context.volume.level, args.direction == "up", args.percent or args.steps * STEP
    # "Quieter" stops short of silence, where the device would seem dead.
    wanted = min(level + amount, 100) if up else max(level - amount, min(level, STEP))
    if wanted != level:
        return set_volume(context, VolumeArguments(wanted))
    return context.say("volume_highest" if up else "volume_lowest")


def undo(context: ActionContext, _: Arguments) -> str:
    return context.join(*context.undo.revert()) or context.say("nothing_to_undo")


class CustomArguments(Arguments, frozen=True):
    """What a custom command says and publishes."""

    reply: str = ""
    topic: str = ""
    payload: str = ""
    retain: bool = False


class MuteArguments(Arguments, frozen=True):
    """Whether to ask before turning the microphone off."""

    unsure: Unsure = False


def mute(home: HouseholdContext, args: MuteArguments) -> str:
    def proceed() -> str:
        home.hooks.mute()
        return home.say("muted")

    if not args.unsure and home.source != Source.LLM:  # an LLM may take "mute" or "be quiet" for this
        return proceed()
    return Confirmation.before(proceed, home.say("ask_mute"))


def custom(home: HouseholdContext, args: CustomArguments) -> str:
    sent = home.hooks.publish(args.topic, args.payload, args.retain, True) if args.topic else True
    if sent is None:  # it stays queued, and may yet arrive
        return home.say("publish_unconfirmed")
    return args.reply if sent else home.say("publish_failed")
