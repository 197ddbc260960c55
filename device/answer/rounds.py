"""An exchange's tool calls as they happened, and as messages that a strict server accepts.

A call goes back as a call only to the model that made it, with whatever its server attached. To any other
model, and in a request with no tools, calls and results are plain text: ids, signatures and thoughts are
valid only where they came from.
"""

import json
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from device.answer.chat_reply import ToolCall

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
class Round:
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
    rounds: Sequence[Round],
    recipient: Recipient | None,
    heard: str | None = None,
    closing: Round | None = None,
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


def _round_messages(one: Round, words: str, recipient: Recipient) -> list[Message]:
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
