"""Every action, the one way to run it, and its form as an LLM's tool."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec

from device.actions import basic as clock
from device.actions import basic as volume
from device.actions import signals
from device.actions.base import NO_TOOL_FIELD, Action, ActionContext, Arguments, Source
from device.actions.household_context import HouseholdContext
from device.actions.memory import actions as notes
from device.actions.schedule import alarms
from device.actions.schedule import timers as timing
from device.actions.undo import UndoLog
from device.messages.errors import UsageError


def _property(field: dict[str, Any]) -> dict[str, Any]:
    field = next((kind for kind in field.get("anyOf", ()) if kind.get("type") != "null"), field)
    if "enum" in field:  # some servers refuse a property that has no type, or an empty choice
        return {"type": "string", "enum": [choice for choice in field["enum"] if choice]}
    return {key: value for key, value in field.items() if key != "default"}


def _parameters(action: Action[Any, Any]) -> dict[str, Any]:
    _, components = msgspec.json.schema_components([action.arguments])
    schema = components[action.arguments.__name__]
    properties = {
        name: _property(field) for name, field in schema["properties"].items() if NO_TOOL_FIELD not in field
    }
    required = {"required": schema["required"]} if schema.get("required") else {}
    return {"type": "object", "properties": properties, **required}


def as_tool(action: Action[Any, Any]) -> dict[str, Any]:
    function = {"name": action.name, "description": action.description, "parameters": _parameters(action)}
    return {"type": "function", "function": function}


_ANY = frozenset(Source)
_USUAL = _ANY - {Source.BUTTON}
_NO_LLM = _USUAL - {Source.LLM}


def _undo(context: ActionContext, _: Arguments) -> str:
    return context.join(*context.undo.revert()) or context.say(
        "There's nothing to undo.", "没有可以撤销的操作。"
    )


# Descriptions are terse, since each is sent with every request.
_BASIC: tuple[Action[ActionContext, Any], ...] = (
    Action("get_time", "Get the local time here.", Arguments, clock.get_time, _USUAL, has_effect=False),
    Action("get_date", "Get today's date.", Arguments, clock.get_date, _USUAL, has_effect=False),
    Action("get_volume", "Get your volume.", Arguments, volume.get_volume, _USUAL, has_effect=False),
    Action("set_volume", "Set your volume.", volume.VolumeArguments, volume.set_volume, _USUAL),
    Action(
        "mute_sound", "Turn your sound off, or back on.", volume.MuteSoundArguments, volume.mute_sound, _USUAL
    ),
    Action(
        "change_volume",
        "Turn your volume up or down.",
        volume.VolumeChangeArguments,
        volume.change_volume,
        _ANY,
    ),
    Action("undo", "Take back the last change.", Arguments, _undo, frozenset({Source.SPEECH})),
)
_HOUSEHOLD: tuple[Action[HouseholdContext, Any], ...] = (
    Action("set_timer", "Start a timer.", timing.NewTimer, timing.set_timer, _USUAL),
    Action("get_timers", "Time left.", timing.Named, timing.get_timers, _USUAL, has_effect=False),
    Action("pause_timer", "Pause a timer.", timing.Named, timing.pause_timer, _USUAL),
    Action("resume_timer", "Resume a timer.", timing.Named, timing.resume_timer, _USUAL),
    Action("extend_timer", "Add time to a timer.", timing.MoreTime, timing.extend_timer, _USUAL),
    Action("cancel_timer", "Cancel a timer.", timing.WhichTimer, timing.cancel_timer, _USUAL),
    Action(
        "set_alarm", "Set an alarm. either_half: am/pm unknown.", alarms.NewAlarm, alarms.set_alarm, _USUAL
    ),
    Action("get_alarms", "List alarms.", Arguments, alarms.get_alarms, _USUAL, has_effect=False),
    Action("cancel_alarm", "Cancel an alarm.", alarms.WhichAlarm, alarms.cancel_alarm, _USUAL),
    Action(
        "set_reminder",
        "Remind once: in seconds, or at hour.",
        alarms.NewReminder,
        alarms.set_reminder,
        _USUAL,
    ),
    Action("get_reminders", "List reminders.", Arguments, alarms.get_reminders, _USUAL, has_effect=False),
    Action("cancel_reminder", "Cancel a reminder.", alarms.WhichReminder, alarms.cancel_reminder, _USUAL),
    Action("snooze", "Snooze what rings.", timing.Snooze, timing.snooze, _ANY),
    Action("stop_ringing", "Stop what rings.", Arguments, timing.stop_ringing, _ANY),
    Action("remember", "Keep a lasting fact.", notes.FactArguments, notes.remember, _USUAL),
    Action("forget", "Forget a fact.", notes.FactArguments, notes.forget, _USUAL),
    Action("list_memories", "List kept facts.", Arguments, notes.list_memories, _USUAL, has_effect=False),
    Action("forget_everything", "Erase all personal data.", Arguments, notes.forget_everything, _NO_LLM),
    Action(
        "set_profile",
        "Keep the user's name, city etc.",
        notes.ProfileArguments,
        notes.set_profile,
        frozenset({Source.LLM}),
    ),
    Action("call_for_help", "Call a person in an emergency.", Arguments, signals.call_for_help, _ANY),
    Action("cancel_help", "Cancel that call.", Arguments, signals.cancel_help, _USUAL),
    Action("mute", "Turn your microphone off.", signals.MuteArguments, signals.mute, _ANY),
    Action(
        "custom", "An owner's sentence.", signals.CustomArguments, signals.custom, frozenset({Source.SPEECH})
    ),
)
_MAX_QUOTED = 120  # characters of a caller's text that an error repeats


def household_tools(without: frozenset[str]) -> list[dict[str, Any]]:
    """What a daemon's `ActionRegistry.tools` gives, for a probe that must not open the household's data."""
    table: tuple[Action[Any, Any], ...] = (*_BASIC, *_HOUSEHOLD)
    return [as_tool(a) for a in table if Source.LLM in a.doors and a.name not in without]


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text[:_MAX_QUOTED])


class ActionRegistry:
    def __init__(self, context: ActionContext, without: frozenset[str] = frozenset()) -> None:
        self._context, self._without = context, without
        self.undo: UndoLog = context.undo
        table: tuple[Action[Any, Any], ...] = (
            (*_BASIC, *_HOUSEHOLD) if isinstance(context, HouseholdContext) else _BASIC
        )
        self._by_name: dict[str, Action[Any, Any]] = {a.name: a for a in table if a.name not in without}

    def tools(self) -> list[dict[str, Any]]:
        """The actions that the LLM may call, in OpenAI's form."""
        return [as_tool(action) for action in self._by_name.values() if Source.LLM in action.doors]

    def has_effect(self, name: str) -> bool:
        """False only for a pure read, which may run before the speaker has finished."""
        return name not in self._by_name or self._by_name[name].has_effect

    def defaults(self, name: str) -> dict[str, Any]:
        """The value of each argument that may be left out."""
        fields = msgspec.structs.fields(self._by_name[name].arguments) if name in self._by_name else ()
        return {field.name: field.default for field in fields if field.default is not msgspec.NODEFAULT}

    def run(self, name: str, args: Mapping[str, Any], door: Source) -> str:
        """Performs an action and returns the sentence to speak."""
        if name in self._without:
            raise UsageError(f"The settings turn {name} off.", "See memory.enabled and help.enabled.")
        action = self._by_name.get(name)
        if action is None or door not in action.doors:
            problem = "There is no action" if action is None else f"The {door} door cannot run"
            offered = ", ".join(a.name for a in self._by_name.values() if door in a.doors)
            raise UsageError(f'{problem} "{_printable(name)}".', f"Use one of: {offered}.")
        if isinstance(args, Mapping):  # models send null for what they mean to leave out
            args = {key: value for key, value in args.items() if value is not None}
        try:
            arguments = msgspec.convert(args, action.arguments, strict=False)  # models send "40" for 40
        except (msgspec.ValidationError, UnicodeError) as error:
            fields = ", ".join(action.arguments.__struct_fields__) or "no arguments"
            raise UsageError(
                f"Wrong arguments for {name}: {_printable(str(error))}.", f"It takes {fields}."
            ) from None
        return action.perform(replace(self._context, door=door), arguments)
