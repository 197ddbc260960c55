"""What an action is, who may ask for it, and the parts of the device that it may use."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Protocol

from msgspec import Meta, Struct

from device.actions.undo import UndoLog
from device.settings.schema import Language


class Source(StrEnum):
    """A way in which a request reaches the device."""

    SPEECH = "speech"
    LLM = "llm"
    MQTT = "mqtt"
    CLI = "cli"  # a command that asks for a spoken action, such as `earshot memory list`
    SOCKET = "socket"  # any other request on the control socket
    BUTTON = "button"


class VolumeControl(Protocol):
    @property
    def level(self) -> int:
        """From 0 to 100."""

    def set(self, level: int) -> None: ...


@dataclass
class MutedSound:
    """The volume that unmuting returns to."""

    level: int = 50  # if it was not muted since the start


@dataclass(frozen=True)
class ActionContext:
    language: Language
    volume: VolumeControl
    now: Callable[[], datetime]  # local time
    door: Source = field(default=Source.SPEECH, kw_only=True)  # of the request in hand
    undo: UndoLog = field(default_factory=UndoLog, kw_only=True)
    muted_sound: MutedSound = field(default_factory=MutedSound, kw_only=True)

    @property
    def in_conversation(self) -> bool:
        """Whether a person asked aloud, and so can answer a question or take the request back."""
        return self.door in (Source.SPEECH, Source.LLM)

    def undoable(self, revert: Callable[[], str], removed: bool = False) -> None:
        if self.in_conversation:
            self.undo.add(revert, removed)

    def join(self, *sentences: str) -> str:
        return self.say(" ", "").join(filter(None, sentences))

    def say(self, english: str, chinese: str) -> str:
        return chinese if self.language == "zh" else english


NO_TOOL_FIELD = "x-not-for-tools"
# The grammar sets it when the words leave a doubt, and the action then asks before it acts.
Unsure = Annotated[bool, Meta(extra_json_schema={NO_TOOL_FIELD: True})]


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """An action's arguments are the fields of a subclass. This class itself stands for none."""


@dataclass(frozen=True)
class HouseholdHooks:
    """Any thread may call these, and none may block, but for a `publish` that is to be confirmed."""

    ringing_changed: Callable[[], None]
    announce: Callable[[str, bool], object]  # the text, and whether it is urgent
    # Topic, payload, retain, confirm. False if it was not sent or was refused; None if it is unconfirmed.
    publish: Callable[[str, str, bool, bool], bool | None]
    mute: Callable[[], None]
    erased: Callable[[], None]
