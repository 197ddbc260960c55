"""How each vendor's /chat/completions differs: what it refuses, and the shape of what it streams.

These follow the vendors' SDKs and docs, and the errors that their users quote. Where only some of a
vendor's models have a rule, the dialect has it. None has been compared with the real service.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

Json = dict[str, Any]

_BASIC = {"model", "messages", "stream", "tools", "tool_choice", "max_tokens", "temperature"}
_MESSAGE = {"role", "content", "tool_calls", "tool_call_id"}


def calls_of(messages: Iterable[Json]) -> list[Json]:
    return [call for message in messages for call in message.get("tool_calls") or ()]


class Dialect:
    """A lenient server, which only wants each call paired with its result."""

    efforts: Sequence[str] | None = None  # if the vendor's usual model takes only these

    def complaints(self, body: Json) -> Iterator[str]:
        yield from ()

    def error_body(self, message: str) -> Any:
        return {"error": {"message": message, "type": "invalid_request_error", "code": None}}

    def call_id(self, serial: int, index: int) -> str:
        return f"call_{serial}_{index}"

    def reasoning(self, token: str) -> Json:
        return {"reasoning_content": token}

    def calls(self, calls: list[Json]) -> Iterator[Json] | None:
        """The deltas for whole calls. None streams them as OpenAI does."""
        return None

    def finish_reason(self, has_calls: bool) -> str:
        return "tool_calls" if has_calls else "stop"


class Strict(Dialect):
    """Refuses unknown fields, empty messages and malformed calls."""

    fields = _BASIC
    message_fields = _MESSAGE
    call_fields = frozenset({"id", "type", "function"})
    id_form = r"[\w-]{1,40}"

    def complaints(self, body: Json) -> Iterator[str]:
        yield from (f"Unrecognized request argument supplied: {name}" for name in body.keys() - self.fields)
        messages = body["messages"]
        if messages[-1]["role"] not in ("user", "tool"):
            yield "The last message must be the user's or a tool's"
        for message in messages:
            yield from (f"property '{name}' is unsupported" for name in message.keys() - self.message_fields)
            if not (message.get("content") or "").strip() and not message.get("tool_calls"):
                yield f"A message of the {message['role']} has no content"
        for call in calls_of(messages):
            yield from (f"property '{name}' is unsupported" for name in call.keys() - self.call_fields)
            if not re.fullmatch(self.id_form, call["id"], re.ASCII):
                yield f"Tool call id was {call['id']} but must match {self.id_form}"
            if not re.fullmatch(r"[\w-]{1,64}", call["function"]["name"], re.ASCII):
                yield "A function's name must match [a-zA-Z0-9_-]{1,64}"
            if not _is_object(call["function"]["arguments"]):
                yield "A function's arguments must be a JSON object"


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text, parse_constant=int), dict)
    except ValueError:
        return False


class OpenAi(Strict):
    fields = _BASIC - {"max_tokens"} | {"max_completion_tokens", "reasoning_effort"}

    def reasoning(self, token: str) -> Json:
        return {}


class Thinking(Strict):
    """DeepSeek, Ark and Qwen. A reply that thought and made calls must come back with its thoughts."""

    fields = _BASIC | {"thinking", "enable_thinking"}
    message_fields = _MESSAGE | {"reasoning_content"}

    def __init__(self) -> None:
        self._thoughts: dict[str, str] = {}  # by the id of the call
        self._thought = ""

    def reasoning(self, token: str) -> Json:
        self._thought += token
        return super().reasoning(token)

    def calls(self, calls: list[Json]) -> None:
        self._thoughts |= {call["id"]: self._thought for call in calls}
        self._thought = ""

    def complaints(self, body: Json) -> Iterator[str]:
        yield from super().complaints(body)
        for message in body["messages"]:
            thoughts = {self._thoughts.get(call["id"], "") for call in calls_of([message])} - {""}
            if thoughts and thoughts != {message.get("reasoning_content")}:
                yield "The reasoning_content in the thinking mode must be passed back to the API"


class Gemini(Strict):
    """Signs the first call of a reply, sends calls whole with no index, and finishes them with "stop"."""

    fields = _BASIC | {"reasoning_effort"}
    call_fields = Strict.call_fields | {"extra_content"}
    efforts = ("minimal", "low", "medium", "high")

    def complaints(self, body: Json) -> Iterator[str]:
        yield from super().complaints(body)
        for tool in body.get("tools", ()):
            if tool["function"].get("parameters", {}).get("properties") == {}:
                yield "parameters.properties: should be non-empty for OBJECT type"
        for first in (message["tool_calls"][0] for message in body["messages"] if message.get("tool_calls")):
            signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
            if signature not in (f"signed-{first['id']}", "skip_thought_signature_validator"):
                yield "Function call is missing a thought_signature in functionCall parts"

    def error_body(self, message: str) -> Any:
        vague = "Request contains an invalid argument." if "reasoning_effort" in message else message
        return [{"error": {"code": 400, "message": vague, "status": "INVALID_ARGUMENT"}}]

    def reasoning(self, token: str) -> Json:
        return {}

    def calls(self, calls: list[Json]) -> Iterator[Json]:
        for index, call in enumerate(calls):
            signed = {"extra_content": {"google": {"thought_signature": f"signed-{call['id']}"}}}
            yield {"tool_calls": [call if index else call | signed]}

    def finish_reason(self, has_calls: bool) -> str:
        return "stop"


class Groq(Strict):
    fields = _BASIC | {"max_completion_tokens", "reasoning_effort"}
    message_fields = _MESSAGE | {"reasoning"}
    efforts = ("low", "medium", "high")

    def reasoning(self, token: str) -> Json:
        return {"reasoning": token}

    def calls(self, calls: list[Json]) -> Iterator[Json]:
        yield from ({"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls))


class OpenRouter(Strict):
    """In front of a model that must think, and that signs its reasoning."""

    fields = _BASIC | {"reasoning_effort"}
    message_fields = _MESSAGE | {"reasoning", "reasoning_details"}
    efforts = ("minimal", "low", "medium", "high")

    def __init__(self) -> None:
        self._blocks: dict[str, Json] = {}  # by the id of a reply's first call

    def complaints(self, body: Json) -> Iterator[str]:
        yield from super().complaints(body)
        for message in (one for one in body["messages"] if one.get("tool_calls")):
            block = self._blocks.get(message["tool_calls"][0]["id"])
            if block and block not in message.get("reasoning_details", ()):
                yield "Provider returned error: reasoning details must be preserved in each request"

    def error_body(self, message: str) -> Any:
        mandatory = "Reasoning is mandatory for this endpoint and cannot be disabled."
        return {"error": {"code": 400, "message": mandatory if "reasoning_effort" in message else message}}

    def reasoning(self, token: str) -> Json:
        return {"reasoning": token}

    def calls(self, calls: list[Json]) -> Iterator[Json]:
        if calls:
            block, signature = {"type": "reasoning.text", "index": 0}, f"signed-{calls[0]['id']}"
            self._blocks[calls[0]["id"]] = block | {"text": "A tool helps.", "signature": signature}
            for piece in ({"text": "A tool"}, {"text": " helps."}, {"signature": signature}):
                yield {"reasoning_details": [block | piece]}
            yield {"tool_calls": [call | {"index": index} for index, call in enumerate(calls)]}


class Mistral(Strict):
    """Wants ids of nine characters and alternating roles. Thoughts are parts of the content."""

    fields = _BASIC | {"reasoning_effort"}
    id_form = "[a-zA-Z0-9]{9}"

    def complaints(self, body: Json) -> Iterator[str]:
        yield from super().complaints(body)
        roles = [message["role"] for message in body["messages"]]
        for before, role in pairwise(roles):
            if (before, role) in (("tool", "user"), ("user", "user"), ("assistant", "assistant")):
                yield f"Unexpected role '{role}' after role '{before}'"

    def error_body(self, message: str) -> Any:
        return {"object": "error", "message": message, "type": "invalid_request_error", "code": "3230"}

    def call_id(self, serial: int, index: int) -> str:
        return f"m{serial:06d}{index:02d}"

    def reasoning(self, token: str) -> Json:
        return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": token}]}]}

    def calls(self, calls: list[Json]) -> Iterator[Json]:
        yield {"content": "", "tool_calls": [call | {"index": 0} for call in calls]}


class Anthropic(Strict):
    """Wants each id once in a conversation, and the tools wherever calls are in it."""

    fields = _BASIC | {"thinking"}

    def complaints(self, body: Json) -> Iterator[str]:
        yield from super().complaints(body)
        ids = [call["id"] for call in calls_of(body["messages"])]
        if len(set(ids)) < len(ids):
            yield "tool_use ids must be unique"
        if ids and not body.get("tools"):
            yield "Requests which include tool_use or tool_result blocks must define tools"

    def reasoning(self, token: str) -> Json:
        return {}


class Bedrock(Anthropic):
    """With gpt-oss, which must think, and whose thoughts come in the text."""

    fields = _BASIC | {"max_completion_tokens", "reasoning_effort"}
    efforts = ("low", "medium", "high")

    def reasoning(self, token: str) -> Json:
        return {"content": f"<reasoning>{token}</reasoning>"}


class Local(Mistral):
    """Ollama or llama-server with a chat template that insists on alternating roles. Ids are reused."""

    fields = _BASIC | {"reasoning_effort", "chat_template_kwargs"}
    message_fields = _MESSAGE | {"reasoning_content"}
    id_form = Strict.id_form

    def call_id(self, serial: int, index: int) -> str:
        return f"call_{index}"

    def reasoning(self, token: str) -> Json:
        return {"reasoning_content": token}


DIALECTS: dict[str, type[Dialect]] = {
    "openai": OpenAi,
    "doubao": Thinking,
    "deepseek": Thinking,
    "qwen": Thinking,
    "gemini": Gemini,
    "groq": Groq,
    "openrouter": OpenRouter,
    "mistral": Mistral,
    "anthropic": Anthropic,
    "bedrock": Bedrock,
    "ollama": Local,
    "llamacpp": Local,
}
