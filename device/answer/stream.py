"""The items of an answer, which flow one way: from the answerer to the voice.

The stream is a generator, so nothing happens until the consumer asks for the next item. That is how a
speculative answer is kept free of effects: the consumer waits at a `ToolRequest`, or closes the stream.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from device.answer.speech.clauses import split
from device.messages.errors import ServiceError


@dataclass(frozen=True)
class Fragment:
    """Speakable text as an LLM writes it, for a voice that takes that. Its `Clause` follows."""

    text: str


@dataclass(frozen=True)
class Clause:
    """A piece of text that any voice can speak by itself."""

    text: str


@dataclass(frozen=True)
class ToolRequest:
    """The next step may have an effect, so the consumer must first get the core's permission."""

    slow: bool = False  # the LLM must be asked again afterwards


@dataclass(frozen=True)
class Fallback:
    """The next provider starts over. A consumer that has used any fragment raises `error` instead."""

    error: ServiceError


@dataclass(frozen=True)
class Done:
    """The last item of an answer that did not fail."""

    follow_up: bool | None  # True if it asks for an answer, False if it closes the conversation


class Marker(Enum):
    """The items that carry no data."""

    TOOL_CALLED = auto()  # an LLM's output was a tool call, which counts as its first token
    TOOL_DONE = auto()  # as at a `ToolRequest`, the core restarts `turn.first_audio_timeout_s`
    PAUSE = auto()  # no text will come for a while
    RETRACT = auto()  # the text so far was reasoning: drop what has not been played


AnswerItem = Fragment | Clause | ToolRequest | Fallback | Done | Marker
AnswerStream = Generator[AnswerItem, None, None]


def is_output(item: AnswerItem) -> bool:
    return isinstance(item, Fragment | Clause) or item is Marker.TOOL_CALLED


def clauses_of(text: str) -> Iterator[Clause]:
    return map(Clause, split(text))
