"""Sentence templates, compiled into one graph of words.

`(a|b)` is a choice, and `[a|b]` an optional one. In a locale's `sentences.toml`, `<name>` is one of the
file's `parts`, and `{name}` is one of `SLOTS`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from math import prod
from typing import Any

from device.answer.intents.slots import SLOTS, Slot
from device.answer.text import words_of
from device.locales import Language, get_locale

Template = list["str | Choice"]
Choice = list[Template]

MAX_DEPTH = 8
_CLOSERS = {"(": ")", "[": "]"}


def parse(text: str) -> Template:
    """Raises ValueError if the brackets do not pair up."""
    stack: list[tuple[str, Choice]] = [("", [[]])]
    for piece in filter(None, re.split(r"([()\[\]|])", text)):
        closer, choice = stack[-1]
        if piece in _CLOSERS:
            if len(stack) > MAX_DEPTH:
                raise ValueError(f"brackets are nested more than {MAX_DEPTH} deep")
            stack.append((_CLOSERS[piece], [[], []] if piece == "[" else [[]]))
        elif piece == closer:
            stack.pop()
            stack[-1][1][-1].append(choice)
        elif piece in _CLOSERS.values():
            raise ValueError(f'a "{piece}" closes nothing')
        elif piece == "|":
            choice.append([])
        else:
            choice[-1].append(piece)
    closer, choice = stack[-1]
    if closer:
        raise ValueError(f'a "{closer}" is missing')
    return [choice]


def count(template: Template) -> int:
    """How many texts `expand` would make, found without making them."""
    return prod(sum(map(count, item)) for item in template if not isinstance(item, str))


def expand(template: Template) -> set[str]:
    """Every text that the choices allow."""
    return {" ".join(text.split()) for text in _texts(template)}


def _texts(template: Template) -> list[str]:
    texts = [""]
    for item in template:
        endings = [item] if isinstance(item, str) else [text for option in item for text in _texts(option)]
        texts = [text + ending for text in texts for ending in endings]
    return texts


@dataclass(frozen=True, eq=False)
class Intent:
    """What a sentence means: an action, its fixed arguments, and how carefully it must be matched."""

    action: str
    args: dict[str, Any] = field(default_factory=dict)
    exact: bool = False  # costly if wrong, so no word may be misheard
    strict: bool = False  # the same, and "can you" may not stand before it
    verbless: bool = False  # as in "alarm for seven", which "no" or a question mark makes no request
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
    command: Intent | None = None  # if a sentence may end here


class GraphNode:
    """The set of places in the graph that some words lead to. Its edges are found at first use."""

    def __init__(self, nodes: tuple[_Node, ...], states: dict[tuple[_Node, ...], "GraphNode"]) -> None:
        self._nodes, self._states = nodes, states
        self.command = next((node.command for node in nodes if node.command), None)

    @cached_property
    def words(self) -> dict[str, "GraphNode"]:
        return {part: state for part, state in self._edges() if isinstance(part, str)}

    @cached_property
    def slots(self) -> dict[Slot, "GraphNode"]:
        return {part: state for part, state in self._edges() if isinstance(part, Slot)}

    def _edges(self) -> Iterable[tuple[str | Slot, "GraphNode"]]:
        by_part: dict[str | Slot, list[_Node]] = {}
        for node in dict.fromkeys(after for here in self._nodes for after in here.following):
            by_part.setdefault(node.part, []).append(node)
        for part, nodes in by_part.items():
            yield part, self._states.setdefault(tuple(nodes), GraphNode(tuple(nodes), self._states))


class SentenceGraph:
    """Sentences as a graph whose edges are words and slots."""

    def __init__(self, sentences: Iterable[tuple[Template, Intent]]) -> None:
        root = _Node("")
        for template, command in sentences:
            for node in self._add(template, [root]):
                node.command = command
        self.start = GraphNode((root,), {})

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


class Lexicon:
    """A language's built-in sentences, and the word lists that its `sentences.toml` explains."""

    def __init__(self, language: Language) -> None:
        self.locale = get_locale(language)
        data = self.locale.load("sentences")
        self.graph = SentenceGraph(
            (parse(_with_parts("|".join(entry.pop("say")), data["parts"])), Intent(action, **entry))
            for action, entries in data["command"].items()
            for entry in entries
        )
        self.openings, self.closings = _longest_first(data["openings"]), _longest_first(data["closings"])
        self.plain, self.light = frozenset(words_of(data["plain"])), frozenset(words_of(data["light"]))
        self.distinct, self.hesitation = frozenset(words_of(data["distinct"])), re.compile(data["hesitation"])
        self.syllables = {char: sound for sound, chars in data.get("syllables", {}).items() for char in chars}


load = cache(Lexicon)


def _longest_first(templates: list[str]) -> list[list[str]]:
    phrases = sorted(words_of(text) for template in templates for text in expand(parse(template)))
    return sorted(phrases, key=len, reverse=True)


def _with_parts(template: str, parts: dict[str, str]) -> str:
    return re.sub(r"<(\w+)>", lambda name: f"({_with_parts(parts[name[1]], parts)})", template)
