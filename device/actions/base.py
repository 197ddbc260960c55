"""What an action is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from device.actions.context import Context
from device.actions.context import Door as Door

NO_TOOL_FIELD = "x-not-for-tools"
# The grammar sets it when the words leave a doubt, and the action then asks before it acts.
Unsure = Annotated[bool, Meta(extra_json_schema={NO_TOOL_FIELD: True})]


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """An action's arguments are the fields of a subclass. This class itself stands for none."""


A = TypeVar("A", bound=Arguments)
C = TypeVar("C", bound=Context)


@dataclass(frozen=True)
class Action(Generic[C, A]):
    name: str
    description: str  # the LLM reads it
    arguments: type[A]
    perform: Callable[[C, A], str]  # returns the sentence to speak
    doors: frozenset[Door]
    has_effect: bool = True
