"""Puts a streamed chat completion together from its chunks. No I/O."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

MAX_CALLS = 16
MAX_REPLY = 200_000  # characters of text, thoughts and tool calls together


@dataclass(frozen=True)
class ToolCall:
    """A call as the model made it. Any part may be empty or wrong."""

    id: str
    name: str
    arguments: str
    extra: dict[str, Any] = field(default_factory=dict)  # what the server wants back with it


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | list[Any] | None = None


class _CallDelta(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: dict[str, Any] | None = None  # Gemini's thought signature


class _Part(msgspec.Struct):
    type: str = "text"
    text: str | None = None


class _Delta(msgspec.Struct):
    content: str | list[_Part] | None = None  # Mistral sends parts when it thinks
    refusal: str | None = None
    tool_calls: list[_CallDelta] | None = None
    function_call: _Function | None = None
    reasoning: Any = None
    reasoning_content: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    extra_content: dict[str, Any] | None = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Groq(msgspec.Struct):
    error: str | None = None


class ChatChunk(msgspec.Struct):
    """One event of a streamed chat completion."""

    usage: Any = None
    choices: list[_Choice] | None = None
    error: Any = None
    x_groq: _Groq | None = None

    @property
    def failure(self) -> Any:
        return self.error or (self.x_groq and self.x_groq.error)


class Completion:
    """One reply so far. `add` raises ValueError past the limits."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self.extra: dict[str, Any] = {}  # what the server wants back with the message
        self.finish_reason = ""
        self.answer_size = 0  # of text and calls
        self.has_output = False  # thoughts count
        self._extra_size = 0
        self._places: dict[int | None, int] = {}

    @property
    def ran_out(self) -> bool:
        return self.finish_reason in ("length", "model_length", "max_tokens")

    def add(self, chunk: ChatChunk) -> str:
        """Returns the new text."""
        choice = chunk.choices[0] if chunk.choices else _Choice()
        delta = choice.delta or _Delta()
        self.finish_reason = choice.finish_reason or self.finish_reason
        text = delta.content or delta.refusal or ""
        if isinstance(text, list):
            text = "".join(part.text or "" for part in text if part.type == "text")
        self.answer_size += len(text)
        for call in delta.tool_calls or ():
            self._add_call(call)
        if delta.function_call and not delta.tool_calls:
            self._add_call(_CallDelta(function=delta.function_call))
        self._add_extra(delta)
        self.has_output |= bool(self.answer_size or self.extra or delta.reasoning or delta.content)
        if self.answer_size + self._extra_size > MAX_REPLY:
            raise ValueError(f"it is over {MAX_REPLY} characters long")
        return text

    def _add_call(self, delta: _CallDelta) -> None:
        function, place = delta.function or _Function(), self._places.get(delta.index)
        call_id = "" if delta.id in (None, "null") else delta.id or ""
        if place is None or (function.name and _is_another(self.calls[place], call_id, function)):
            if len(self.calls) == MAX_CALLS:
                raise ValueError(f"it holds over {MAX_CALLS} tool calls")
            place = self._places[delta.index] = len(self.calls)
            self.calls.append(ToolCall(call_id, "", ""))
        more, call = function.arguments or "", self.calls[place]
        more = more if isinstance(more, str) else msgspec.json.encode(more).decode()
        extra = {"extra_content": delta.extra_content} if delta.extra_content else call.extra
        self.calls[place] = ToolCall(call.id, call.name or function.name or "", call.arguments + more, extra)
        self.answer_size += len(more) + len(function.name or "")
        self._extra_size += len(str(delta.extra_content or ""))

    def _add_extra(self, delta: _Delta) -> None:
        if delta.extra_content:
            self.extra["extra_content"] = delta.extra_content
        if delta.reasoning_content:
            so_far = self.extra.get("reasoning_content", "")
            self.extra["reasoning_content"] = so_far + delta.reasoning_content
        for detail in delta.reasoning_details or ():
            _add_detail(self.extra.setdefault("reasoning_details", []), detail)
        parts = (delta.extra_content, delta.reasoning_content, delta.reasoning_details)
        self._extra_size += sum(len(str(part)) for part in parts if part)


def _is_another(call: ToolCall, call_id: str, function: _Function) -> bool:
    """Some servers give every call the same index, or none. Others repeat the name in every delta."""
    if call_id and call.id:
        return call_id != call.id or call.name not in ("", function.name)
    whole = call.arguments.rstrip().endswith("}") and bool(function.arguments)
    return bool(call.name) and (call.name != function.name or whole)


def _add_detail(details: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """OpenRouter streams a block of reasoning in pieces, and its signature covers the whole block."""
    last = details[-1] if details else {}
    key = "summary" if piece.get("type") == "reasoning.summary" else "text"
    same = all(last.get(name) == piece.get(name) for name in ("type", "index"))
    if not same or key not in last or last.get("signature"):
        details.append(piece)
        return
    joined = f"{last[key] or ''}{piece.get(key) or ''}"
    last.update({name: value for name, value in piece.items() if value}, **{key: joined})
