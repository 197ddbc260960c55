"""A streamed reply from any OpenAI-compatible chat server, retried without the fields that it refuses."""

import re
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from device.answer.llm.chat_reply import ChatChunk, Completion, ToolCall
from device.messages.bounds import check_nesting
from device.messages.errors import Fault, ServiceError, UsageError
from device.settings.providers import NEW_LIMIT, OLD_LIMIT, PRESETS, Preset
from device.settings.schema import LlmProvider, NetworkSettings
from device.system.net.endpoint import Endpoint, HttpRefusal, explanation, fault_in
from device.system.net.http import MAX_ERROR_BYTES, HttpExchange, HttpPool
from device.system.net.sse import SseEvent, SseParser
from device.system.workers.threads import Cancel

Fields = dict[str, Any]

THINKING_TOKENS = 1024  # added to the limit for a model that has to think, since thoughts count against it
_EFFORT, _LIMITS = "reasoning_effort", (OLD_LIMIT, NEW_LIMIT)
_EFFORTS = ("none", "minimal", "low")
_COMPATIBLE = Preset("", PRESETS["llamacpp"].no_thinking | PRESETS["ollama"].no_thinking)
_UNKNOWN_FIELD = re.compile("unrecogni[sz]ed|unknown|extra.(forbidden|inputs)|unsupported.parameter", re.I)

Messages = Sequence[dict[str, Any]]
Tools = Sequence[dict[str, Any]]

MORE_CALLS_S = 0.25  # some servers put a finish_reason on each of several calls
_BROKEN_OFF = ("insufficient_system_resource", "aborted", "error")  # as a finish_reason
_TOOLS = r"(tools|tool[ _-](use|call\w*|choice)|function[ _-]call\w*)"
_NO_TOOLS = re.compile(
    rf"(not support\w*|unsupported|unrecogni[sz]ed|no endpoints found that support)[^.]{{0,30}}\b{_TOOLS}\b"
    rf"|\b{_TOOLS}\W*((param\w*|is|are) )*(not (supported|enabled|available)|unsupported|requires --)",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    "exceed_context_size|context[ _](length|size|window)|prompt is too long|too large for model",
    re.IGNORECASE,
)


def preset_for(provider: str, host: str) -> Preset:
    """`openai` stands for any compatible server, so there the host decides."""
    if provider != "openai" and provider in PRESETS:
        return PRESETS[provider]
    return next((preset for preset in PRESETS.values() if preset.serves(host)), _COMPATIBLE)


def optional_fields(host: str, settings: LlmProvider) -> Fields:
    """The fields that a request can do without, less those that the owner has set."""
    preset = preset_for(settings.provider, host)
    fields = dict(preset.no_thinking)
    if not settings.extra_body.keys() & set(_LIMITS):
        fields[preset.limit] = settings.max_tokens
    return {name: value for name, value in fields.items() if name not in settings.extra_body}


class ChatOptions:
    """The sets of fields to try for one request. None is tried twice, so it ends."""

    def __init__(self, fields: Fields, max_tokens: int) -> None:
        self.fields, self._tried, self._max_tokens = fields, [fields], max_tokens
        self._blind_tries: Iterator[Fields] | None = None

    def retry(self, complaint: str) -> bool:
        """Moves on to the next set after a refusal. False if there is none."""
        if blamed := [name for name in self.fields if re.search(rf"\b{name}\b", complaint)]:
            choices, self._blind_tries = iter([self._corrected(blamed, complaint)]), None
        else:
            choices = self._blind_tries = self._blind_tries or self._blind_choices(self.fields)
        if (fields := next((one for one in choices if one not in self._tried), None)) is None:
            return False
        self.fields = fields
        self._tried.append(fields)
        return True

    def _corrected(self, blamed: list[str], complaint: str) -> Fields:
        fields, known = self.fields, not _UNKNOWN_FIELD.search(complaint)
        kept = {name: value for name, value in fields.items() if name not in blamed}
        if OLD_LIMIT in blamed:
            kept[NEW_LIMIT] = fields[OLD_LIMIT]
        if _EFFORT in blamed and known:
            higher = _EFFORTS[_EFFORTS.index(fields[_EFFORT]) + 1 :]
            offered = re.findall(r"\b(?:minimal|low|medium|high|default)\b", complaint) or ["low"]
            effort = next(({_EFFORT: effort} for effort in higher if effort in offered), {})
            return self._thinking(kept | effort) if effort or "high" in offered else kept
        return self._thinking(kept) if "thinking" in blamed and known else kept

    def _blind_choices(self, fields: Fields) -> Iterator[Fields]:
        """The server named no field. With no effort at all a model thinks for long, so that comes last."""
        bare = {name: value for name, value in fields.items() if name in _LIMITS}
        if _EFFORT in fields:
            yield self._thinking(fields | {_EFFORT: "low"})
            yield bare | {_EFFORT: fields[_EFFORT]}
            yield self._thinking(bare | {_EFFORT: "low"})
        yield bare

    def _thinking(self, fields: Fields) -> Fields:
        return fields | {name: self._max_tokens + THINKING_TOKENS for name in _LIMITS if name in fields}


class ToolsRefused(ServiceError):
    """The model takes no tools."""


class PromptTooLong(ServiceError):
    """The request does not fit in the model's context."""


class ChatClient:
    """One server's /chat/completions. It learns which optional fields each model takes."""

    def __init__(self, settings: LlmProvider, network: NetworkSettings, section: str = "llm") -> None:
        self._settings, self.strong_model = settings, settings.strong_model
        own = PRESETS.get(settings.provider, PRESETS["openai"]).url
        service = msgspec.structs.replace(settings, url=settings.url or own)
        example = own.replace("127.0.0.1", "HOST")  # or a server on this machine would need a key
        self.endpoint = endpoint = Endpoint.of("The language model", section, service, "http", example)
        self.preset = preset_for(settings.provider, endpoint.host)
        self.self_hosted = not self.preset.hosts
        if self.preset.serves(endpoint.host):
            endpoint.require_key()
            if not settings.model:
                raise UsageError(f"{endpoint.host} needs the name of a model.", f"Set {section}.model.")
        if settings.provider == "ollama" and not settings.model:
            raise UsageError("Ollama needs the name of a model.", f"Set {section}.model; see `ollama list`.")
        # By model, since one may refuse a field that the other needs.
        fields = optional_fields(endpoint.host, settings)
        self._optional = {settings.model: fields, settings.strong_model: fields}
        self._pool = HttpPool(endpoint, network)

    def warm(self) -> None:
        self._pool.warm()

    def close(self) -> None:
        self._pool.close()

    def model(self, strong: bool) -> str:
        return self.strong_model if strong else self._settings.model

    def stream(
        self,
        messages: Messages,
        tools: Tools,
        cancel: Cancel,
        first_timeout_s: float,
        strong: bool = False,
        watch: Callable[[Completion], None] = lambda _: None,
    ) -> Iterator[str | ToolCall]:
        """Text as it arrives, then the tool calls. Raises ServiceError, or Cancelled.

        `watch` sees the reply after each chunk.
        """
        model, deadline = self.model(strong), time.monotonic() + first_timeout_s
        options = ChatOptions(self._optional[model], self._settings.max_tokens)
        request = self._request(messages, tools, model)
        while True:
            body, calls = request | options.fields | self._settings.extra_body, []
            try:
                with self._pool.post("/chat/completions", body, cancel, deadline) as reply:
                    self._optional[model] = options.fields  # so the others were to blame
                    calls = yield from self._read(reply, deadline, watch)
                break
            except HttpRefusal as refusal:
                if (attempt := _failed_generation(refusal.said)) is not None:
                    calls = [attempt]
                    break
                self._negotiate(refusal, options, bool(tools), strong)
            except (ValueError, RecursionError) as error:
                raise self.endpoint.error(Fault.BAD_REPLY, "sent a malformed reply", str(error)) from None
        for call in calls:
            cancel.check()
            yield replace(call, arguments=call.arguments or "{}")

    def prompt_tokens(self, messages: Messages, tools: Tools, strong: bool, wait_s: float) -> int:
        """How long the server's chat template makes this prompt. 0 if it does not say."""
        model, deadline = self.model(strong), time.monotonic() + wait_s
        body = self._request(messages, tools, model) | self._optional[model] | self._settings.extra_body
        body |= {name: 1 for name in (OLD_LIMIT, NEW_LIMIT) if name in body}
        body["stream_options"] = {"include_usage": True}
        with suppress(ServiceError, ValueError, RecursionError, LookupError, TypeError):
            with self._pool.post("/chat/completions", body, Cancel(), deadline) as reply:
                events = SseParser().feed(reply.read_up_to(MAX_ERROR_BYTES, deadline))
            with_usage = (event.data for event in events if b'"usage"' in event.data)
            chunks = [msgspec.json.decode(data, type=ChatChunk) for data in with_usage]
            return int([chunk.usage for chunk in chunks if chunk.usage][-1]["prompt_tokens"])
        return 0

    def _request(self, messages: Messages, tools: Tools, model: str) -> dict[str, Any]:
        request: dict[str, Any] = {"messages": list(messages), "stream": True}
        if model:
            request["model"] = model
        if tools:
            request["tools"] = [tool if self.preset.empty_parameters else _bare(tool) for tool in tools]
        return request

    def _negotiate(self, refusal: HttpRefusal, options: ChatOptions, tools: bool, strong: bool) -> None:
        """Raises unless the request is worth another try."""
        if refusal.fault not in (Fault.BAD_REQUEST, Fault.SERVER_ERROR):
            raise refusal
        about_options = any(name in refusal.said for name in options.fields)
        if tools and not about_options and _NO_TOOLS.search(refusal.said):
            raise ToolsRefused(refusal.fault, refusal.cause, refusal.fix)
        if _TOO_LONG.search(refusal.said):
            fix = "Give the model a context of at least 4096 tokens, or shorten llm.system_prompt."
            raise PromptTooLong(refusal.fault, refusal.cause, fix)
        if refusal.gone and not about_options:
            endpoint = replace(self.endpoint, model=("strong_model", self.strong_model))
            raise endpoint.refusal(refusal.status, refusal.said.encode()) if strong else refusal
        if refusal.status not in (400, 422) or not options.retry(refusal.said):
            raise refusal

    def _read(
        self, reply: HttpExchange, deadline: float, watch: Callable[[Completion], None]
    ) -> Generator[str, None, list[ToolCall]]:
        error = self.endpoint.error
        if reply.content_type.startswith(("application/json", "text/html")):
            said = explanation(reply.read_up_to(MAX_ERROR_BYTES, deadline))
            # A whole completion would put the conversation into the log.
            raise error(Fault.BAD_REPLY, "did not stream its reply", "" if "choices" in said else said)
        completion, done = Completion(), False

        def events() -> Iterator[SseEvent]:
            parser = SseParser()
            try:
                while data := reply.read(deadline):
                    yield from parser.feed(data)
            except ServiceError:
                if not completion.finish_reason:
                    raise
            else:
                yield from parser.feed(b"\n\n")  # the last event may lack its blank line

        for event in events():
            if done := event.data.strip() == b"[DONE]":
                break
            check_nesting(event.data)  # parts of it are sent back later
            chunk = msgspec.json.decode(event.data.strip() or b"{}", type=ChatChunk)
            if chunk.failure or event.name == "error":
                if (attempt := _failed_generation(event.data)) is not None:
                    return [attempt]
                said = explanation(event.data) if chunk.error or not chunk.failure else chunk.failure
                raise error(fault_in(str(chunk.failure), Fault.SERVER_ERROR), "failed during its reply", said)
            size, text = completion.answer_size, completion.add(chunk)
            watch(completion)
            if text:
                reply.cancel.check()
                yield text
            if completion.finish_reason and not completion.calls:
                break
            if completion.answer_size > size:
                deadline = time.monotonic() + self._settings.chunk_timeout_s
            if completion.finish_reason:
                deadline = min(deadline, time.monotonic() + MORE_CALLS_S)
        if not completion.finish_reason and not (done and completion.answer_size):
            raise error(Fault.BAD_REPLY, "ended its reply without finishing it")
        if completion.ran_out and (completion.calls or not completion.answer_size):
            raise self.out_of_tokens()
        if completion.finish_reason in _BROKEN_OFF:
            raise error(Fault.SERVER_ERROR, "broke off its reply", completion.finish_reason)
        return [] if completion.finish_reason == "content_filter" else completion.calls

    def out_of_tokens(self) -> ServiceError:
        fix = f"Raise {self.endpoint.section}.max_tokens, or choose a model that does not think first."
        return self.endpoint.error(Fault.BAD_REPLY, "ran out of tokens before it had an answer", fix=fix)


def _bare(tool: dict[str, Any]) -> dict[str, Any]:
    function = dict(tool["function"])
    if not function.get("parameters", {}).get("properties"):
        function.pop("parameters", None)
    return tool | {"function": function}


def _failed_generation(body: str | bytes) -> ToolCall | None:
    """Groq turns a sloppy call into an error that holds the model's text. It becomes a call with no name."""
    with suppress(ValueError, RecursionError, LookupError, TypeError):
        if (error := msgspec.json.decode(body)["error"])["code"] == "tool_use_failed":
            return ToolCall("", "", str(error["failed_generation"]))
    return None
