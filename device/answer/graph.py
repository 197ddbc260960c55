"""All sentences as one graph of words. Its choices are never multiplied out, so it is quick to build."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from device.answer.slots import SLOTS, Slot
from device.answer.templates import Template
from device.answer.text import words_of


@dataclass(frozen=True, eq=False)
class Command:
    action: str
    args: dict[str, Any] = field(default_factory=dict)
    exact: bool = False  # costly if wrong, so no word may be misheard
    strict: bool = False  # the same, and "can you" may not stand before it
    verbless: bool = (
        False  # such as "alarm for seven", which "no" or a question mark turns into something else
    )
    open_ended: bool = False  # often the start of a longer sentence

    @property
    def allows_errors(self) -> bool:
        return not (self.exact or self.strict)

    @property
    def only_asks(self) -> bool:
        """Whether it changes nothing. An owner's sentence changes something if it publishes."""
        is_reply = "reply" in self.args and not self.args["topic"]
        return is_reply or self.action.startswith(("get_", "list_", "repeat"))


@dataclass(eq=False, slots=True)
class _Node:
    part: str | Slot
    following: list["_Node"] = field(default_factory=list)
    command: Command | None = None  # if a sentence may end here


class State:
    """Every place in the graph that some words lead to. What follows is worked out when first needed."""

    def __init__(self, nodes: tuple[_Node, ...], states: dict[tuple[_Node, ...], "State"]) -> None:
        self._nodes, self._states = nodes, states
        self.command = next((node.command for node in nodes if node.command), None)

    @cached_property
    def words(self) -> dict[str, "State"]:
        return {part: state for part, state in self._edges() if isinstance(part, str)}

    @cached_property
    def slots(self) -> dict[Slot, "State"]:
        return {part: state for part, state in self._edges() if isinstance(part, Slot)}

    def _edges(self) -> Iterable[tuple[str | Slot, "State"]]:
        by_part: dict[str | Slot, list[_Node]] = {}
        for node in dict.fromkeys(after for here in self._nodes for after in here.following):
            by_part.setdefault(node.part, []).append(node)
        for part, nodes in by_part.items():
            yield part, self._states.setdefault(tuple(nodes), State(tuple(nodes), self._states))


class Graph:
    def __init__(self, sentences: Iterable[tuple[Template, Command]]) -> None:
        root = _Node("")
        for template, command in sentences:
            for node in self._add(template, [root]):
                node.command = command
        self.start = State((root,), {})

    def _add(self, template: Template, ends: list[_Node]) -> list[_Node]:
        for item in template:
            if not isinstance(item, str):
                ends = list(dict.fromkeys(end for option in item for end in self._add(option, ends)))
                continue
            for index, piece in enumerate(re.split(r"\{(\w+)\}", item)):
                parts: Iterable[str | Slot] = [SLOTS[piece]] if index % 2 else words_of(piece)
                for part in parts:
                    node = _Node(part)
                    for end in ends:
                        end.following.append(node)
                    ends = [node]
        return ends
