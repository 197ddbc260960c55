"""OpenAI's /chat/completions, streamed."""

import asyncio
import json
import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from aiohttp import web

from tools.emulators.dialects import Dialect
from tools.emulators.openai import OpenAiService


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str = "{}"


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    first_token_s: float = 0.0
    token_s: float = 0.0
    finish_reason: str | None = None  # None means "tool_calls" or "stop", whichever fits; "" sends none
    stall_s: float = 0.0  # between the last token and the end


def _tokens(text: str) -> list[str]:
    return re.findall(r"\s*[A-Za-z0-9']+|\s*\S|\s+", text)


def _deltas(reply: Reply, serial: int, dialect: Dialect) -> list[dict[str, Any]]:
    deltas = [dialect.reasoning(token) for token in _tokens(reply.reasoning)]
    deltas += [{"content": token} for token in _tokens(reply.text)]
    calls: list[dict[str, Any]] = [
        {"id": dialect.call_id(serial, index), "type": "function", "function": asdict(call)}
        for index, call in enumerate(reply.calls)
    ]
    if (whole := dialect.calls(calls)) is not None:
        return [*deltas, *whole] if calls else deltas
    for index, call in enumerate(calls):
        head = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        deltas.append({"tool_calls": [head]})
        for token in _tokens(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": token}}]})
    return deltas


def _unpaired(messages: list[dict[str, Any]]) -> bool:
    """Whether a tool call lacks its result, or a result its call."""
    awaited: set[str] = set()
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in awaited:
                return True
            awaited.remove(message["tool_call_id"])
        elif awaited:
            return True
        else:
            awaited = {call["id"] for call in message.get("tool_calls") or ()}
    return bool(awaited)


class ChatService(OpenAiService):
    route = "/chat/completions"

    def __init__(self) -> None:
        super().__init__()
        self.script: deque[Reply | str] = deque()  # used up first, one for each request
        self.respond: Callable[[dict[str, Any]], Reply | str] = lambda body: "Hello there."
        self.unknown_fields: set[str] = set()  # a request with one of these gets a 400 that names it
        self.efforts: Sequence[str] = (
            "none",
            "minimal",
            "low",
            "medium",
            "high",
        )  # those that the model takes
        self.dialect = Dialect()  # or one of `dialects.DIALECTS`
        self.refusals: list[str] = []  # why each request got a 400
        self.without_tools: set[str] = set()  # models that refuse tools
        self.dropping_tools: set[str] = set()  # models whose chat template silently leaves them out
        self.context_characters: int | None = None  # of messages
        self.load_s = 0.0  # the model is not loaded. As in Ollama, a client that hangs up aborts the load
        self.loads: list[dict[str, Any]] = []  # the bodies sent to Ollama's /api/generate

    def _routes(self) -> list[web.RouteDef]:
        return [*super()._routes(), web.post("/api/generate", self._generate)]

    async def _load(self) -> None:
        if self.load_s:
            await asyncio.sleep(self.load_s)
            self.load_s = 0.0

    async def _generate(self, request: web.Request) -> web.Response:
        self.loads.append(body := await request.json())
        await self._load()
        return web.json_response(
            {"model": body["model"], "response": "", "done": True, "done_reason": "load"}
        )

    def _complaint(self, body: dict[str, Any]) -> str | None:
        if unknown := sorted(self.unknown_fields & body.keys()):
            return f"Unrecognized request argument supplied: {unknown[0]}"
        efforts = list(self.dialect.efforts or self.efforts)
        if (effort := body.get("reasoning_effort")) not in (None, *efforts):
            return f"'reasoning_effort' does not support '{effort}'. Supported values are: {efforts}"
        if body.get("tools") and body.get("model") in self.without_tools:
            return f"{body['model']} does not support tools"
        if body.get("stream") is not True:
            return "Only streaming is emulated"
        if not body.get("messages") or any("role" not in message for message in body["messages"]):
            return "messages must be a list of objects with a role"
        if body.get("tools") == [] or any("function" not in tool for tool in body.get("tools", ())):
            return "tools must be a list of functions, and not empty"
        if self.context_characters and len(json.dumps(body["messages"])) > self.context_characters:
            return "The request exceeds the available context size"
        if _unpaired(body["messages"]):
            return "Each tool call needs exactly one result"
        return next(self.dialect.complaints(body), None)

    async def _answer(self, request: web.Request, body: dict[str, Any]) -> web.StreamResponse:
        if complaint := self._complaint(body):
            self.refusals.append(complaint)
            return web.json_response(self.dialect.error_body(complaint), status=400)
        await self._load()
        serial = len(self.bodies)
        given = self.script.popleft() if self.script else await asyncio.to_thread(self.respond, body)
        reply = Reply(given) if isinstance(given, str) else given
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        head = {"id": f"chatcmpl-{serial}", "object": "chat.completion.chunk", "created": 1}
        head["model"] = body.get("model", "emulated")

        async def event(document: dict[str, Any]) -> None:
            await self._write(response, f"data: {json.dumps(document, ensure_ascii=False)}\n\n".encode())

        async def choice(delta: dict[str, Any], finish_reason: str | None = None) -> None:
            await event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

        await self._write(response, b": keep-alive\n\n")
        await choice({"role": "assistant", "content": None})
        deltas = _deltas(reply, serial, self.dialect)
        for count, delta in enumerate(deltas[: self.faults.error_after]):
            await asyncio.sleep(reply.token_s if count else reply.first_token_s)
            await choice(delta)
        await asyncio.sleep(reply.stall_s)
        if self.faults.error_after is not None:
            await event({"error": {"message": "The model broke down", "type": "server_error", "code": None}})
        elif not self.faults.no_end_marker:
            if reply.finish_reason != "":
                await choice({}, reply.finish_reason or self.dialect.finish_reason(bool(reply.calls)))
            if body.get("stream_options", {}).get("include_usage"):
                tools = [] if body.get("model") in self.dropping_tools else body.get("tools", [])
                size = len(json.dumps([body["messages"], tools])) // 4
                usage = {"prompt_tokens": size, "completion_tokens": len(deltas)}
                usage["total_tokens"] = size + len(deltas)
                await event(head | {"choices": [], "usage": usage})
            await self._write(response, b"data: [DONE]\n\n")
        return response
