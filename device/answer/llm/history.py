"""The conversation as it was heard, with its tool calls, and as messages that a strict server accepts.

A call goes back as a call only to the model that made it, with whatever its server attached. To any other
model, and in a request with no tools, calls and results are plain text: ids, signatures and thoughts are
valid only where they came from.
"""

import json
import re
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from device.actions.dialogue import Question
from device.answer.intents.grammar import Match
from device.answer.llm.chat_reply import ToolCall
from device.answer.text import join
from device.messages.errors import ServiceError

Message = dict[str, Any]

NO_TAGS = str.maketrans("<>", "‹›")  # so that no data can end its frame, or pass for a chat template's token
SILENCE = "…"  # servers refuse an empty reply, and a question straight after a tool's result
_CALL_OVERHEAD = 40  # characters


class Recipient(NamedTuple):
    """The model that a request is for."""

    section: str
    model: str
    unsigned_call: dict[str, Any] | None = None


@dataclass(frozen=True)
class ToolRound:
    """One reply of a model, with the result of each call that was run."""

    recipient: Recipient | None
    words: str
    extra: dict[str, Any] = field(default_factory=dict)
    calls: tuple[tuple[ToolCall, str], ...] = ()

    @property
    def size(self) -> int:
        return sum(_CALL_OVERHEAD + len(c.name) + len(c.arguments) + len(result) for c, result in self.calls)


def well_formed(call: ToolCall, name: str, args: dict[str, Any] | None, taken: set[str]) -> ToolCall:
    """The call as it goes back: unchanged, but for what servers refuse. Its id is added to `taken`."""
    arguments = json.dumps(args or {}, ensure_ascii=False).encode(errors="replace").decode()
    with suppress(ValueError, RecursionError):
        if args is not None and isinstance(msgspec.json.decode(call.arguments), dict):
            arguments = call.arguments
    # Nine letters and digits is the one form of id that all take.
    call_id = call.id if call.id and call.id not in taken else uuid.uuid4().hex[:9]
    taken.add(call_id)
    return ToolCall(call_id, name, arguments, call.extra)


def transcript(
    question: str,
    rounds: Sequence[ToolRound],
    recipient: Recipient | None,
    heard: str | None = None,
    closing: ToolRound | None = None,
) -> list[Message]:
    """`heard` is as much of the reply as was played, or None while it is being made."""
    rounds = list(rounds)  # an interrupted tool may still add one
    foreign = [one for one in rounds if not recipient or one.recipient != recipient]
    results = "\n".join(f"{c.name} {c.arguments}: {result}" for one in foreign for c, result in one.calls)
    if results:
        question += f"\n\n<tool_response>\n{results.translate(NO_TAGS)}\n</tool_response>"
    messages: list[Message] = [{"role": "user", "content": question}]
    carried = ""
    for one in rounds:
        words = one.words
        if heard is not None:
            words, heard = _cut(heard, one.words)
        carried = f"{carried} {words}".strip()
        if recipient and one.recipient == recipient:
            messages += _round_messages(one, carried, recipient)
            carried = ""
    if heard is not None:
        extra = closing.extra if closing and closing.recipient == recipient and len(messages) > 1 else {}
        messages.append({"role": "assistant", "content": f"{carried} {heard}".strip() or SILENCE, **extra})
    return messages


def _round_messages(one: ToolRound, words: str, recipient: Recipient) -> list[Message]:
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}, **c.extra}
        for c, _ in one.calls
    ]
    calls[0] = (recipient.unsigned_call or {}) | calls[0]
    results = ({"role": "tool", "tool_call_id": call.id, "content": result} for call, result in one.calls)
    return [{"role": "assistant", "content": words or None, "tool_calls": calls, **one.extra}, *results]


def _cut(heard: str, words: str) -> tuple[str, str]:
    """The start of `heard` that is as long as `words`, and the rest. Only letters count: spacing differs."""
    letters = len(re.findall(r"\w", words))
    found = re.match(rf"(?:\W*\w){{{letters}}}[^\w\s]*", heard) if letters else re.match("", heard)
    end = found.end() if found else len(heard)
    return heard[:end].strip(), heard[end:].strip()


LONGEST_QUESTION = 4000
QUESTION_WAITS_S = 60.0  # for the reply to a question of Home Assistant's, or of a command's


@dataclass
class Exchange:
    id: int
    question: str
    replaces: int | None = None  # the exchange whose question was the first half of this one
    kind: Literal["chat", "tool", "command", "hint"] = "chat"
    provider: str = ""  # the service that answered, if any did
    notes: str | None = None  # the facts that were sent with the question
    rounds: list[ToolRound] = field(default_factory=list)  # the model's replies that made tool calls
    closing: ToolRound | None = None  # and the one after them, which made none
    clauses: list[str] = field(default_factory=list)  # the reply as it was made
    said: str = ""  # as much of it as was played
    closes: bool = False  # no follow-up is wanted
    expects_reply: bool = False
    problem: ServiceError | None = None  # a failure that the reply itself has dealt with
    cut_short: bool = False  # that failure was the LLM's, after a tool had run
    home_asks: bool = False  # the reply is a question of Home Assistant's
    answers_home: bool = False  # the question is the reply to one
    asks: tuple[Match, Question] | None = None  # the reply asks which one that command is for
    answers: tuple[Match, Question] | None = None
    earlier: str = ""  # the request before, if its reply asked something back
    era: int = 0  # how often everything had been forgotten when it began

    def messages(self, recipient: Recipient | None) -> list[Message]:
        return transcript(self.question, self.rounds, recipient, self.said, self.closing)

    @property
    def size(self) -> int:
        return len(self.question) + sum(one.size for one in self.rounds) + len(self.said)


class History:
    def __init__(
        self, turns: int, characters: int, idle_s: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._turns, self._characters, self._idle_s, self._clock = turns, characters, idle_s, clock
        self._lock = threading.Lock()
        self._exchanges: list[Exchange] = []
        self._last: Exchange | None = None  # even if none of it was heard
        self._last_at = 0.0
        self._era = 0
        self.last_reply: tuple[str, ...] = ()

    def begin(self, reply: int, question: str, joins: int | None) -> Exchange:
        with self._lock:
            idle_s = self._clock() - self._last_at
            if idle_s > self._idle_s:
                self._clear()
            last = self._last
            asking = last if idle_s <= QUESTION_WAITS_S else None
            answers_home, answers = (asking.home_asks, asking.asks) if asking else (False, None)
            earlier = f"{asking.earlier} {asking.question}" if asking and asking.expects_reply else ""
            if last and last.id == joins:
                question = join(last.question, question)
                answers_home, answers = last.answers_home, last.answers
                earlier = last.earlier
            question, earlier = question[-LONGEST_QUESTION:], earlier[-LONGEST_QUESTION:]
            return Exchange(
                reply,
                question,
                joins,
                answers_home=answers_home,
                answers=answers,
                earlier=earlier,
                era=self._era,
            )

    def add(self, exchange: Exchange) -> None:
        with self._lock:
            if self.forgot(exchange):
                return
            self._last, self._last_at = exchange, self._clock()
            self._exchanges = [old for old in self._exchanges if old.id != exchange.replaces]
            if exchange.said or exchange.rounds:
                self._exchanges.append(exchange)
            if exchange.said and exchange.clauses:
                self.last_reply = tuple(exchange.clauses)
            self._trim()

    def before(self, exchange: Exchange, recipient: Recipient | None = None) -> list[Message]:
        with self._lock:
            self._trim()  # a tool that was interrupted adds its result late
            kept = (old for old in self._exchanges if old.id != exchange.replaces)
            return [message for old in kept for message in old.messages(recipient)]

    def call_ids(self) -> set[str]:
        with self._lock:
            return {call.id for old in self._exchanges for one in old.rounds for call, _ in one.calls}

    def halve(self) -> bool:
        """Drops the older half, for a model whose context is full. False if there was nothing to drop."""
        with self._lock:
            count = len(self._exchanges)
            del self._exchanges[: (count + 1) // 2]
            return count > 0

    def forget(self) -> None:
        """Exchanges under way go too: one of them may be the very request to forget."""
        with self._lock:
            self._era += 1
            self._clear()

    def forgot(self, exchange: Exchange) -> bool:
        return exchange.era != self._era

    def _clear(self) -> None:
        self._exchanges, self._last, self.last_reply = [], None, ()

    def _trim(self) -> None:
        def over(turns: int, characters: int) -> bool:
            return len(kept) > turns or sum(old.size for old in kept) > characters

        kept = self._exchanges
        if not over(self._turns, self._characters):
            return
        # A quarter goes at once, since every cut at the front empties the server's prefix cache.
        while len(kept) > 1 and over(self._turns - self._turns // 4, self._characters * 3 // 4):
            del kept[0]
        if over(self._turns, self._characters):
            kept.clear()
