"""The parts of the device that actions may touch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Protocol

from device.actions.undo import UndoLog
from device.settings.schema import Language


class Door(StrEnum):
    """A way in which a request reaches the device."""

    SPEECH = "speech"
    LLM = "llm"
    MQTT = "mqtt"
    CLI = "cli"
    BUTTON = "button"


class Volume(Protocol):
    @property
    def level(self) -> int:
        """From 0 to 100."""

    def set(self, level: int) -> None: ...


@dataclass
class MutedSound:
    """The volume that unmuting returns to."""

    level: int = 50  # if it was not muted since the start


@dataclass(frozen=True)
class Context:
    language: Language
    volume: Volume
    now: Callable[[], datetime]  # local time
    door: Door = field(default=Door.SPEECH, kw_only=True)  # of the request in hand
    undo: UndoLog = field(default_factory=UndoLog, kw_only=True)
    muted_sound: MutedSound = field(default_factory=MutedSound, kw_only=True)

    @property
    def in_conversation(self) -> bool:
        """Whether a person asked aloud, and so can answer a question or take the request back."""
        return self.door in (Door.SPEECH, Door.LLM)

    def undoable(self, revert: Callable[[], str], removed: bool = False) -> None:
        if self.in_conversation:
            self.undo.add(revert, removed)

    def join(self, *sentences: str) -> str:
        return self.say(" ", "").join(filter(None, sentences))

    def say(self, english: str, chinese: str) -> str:
        return chinese if self.language == "zh" else english
