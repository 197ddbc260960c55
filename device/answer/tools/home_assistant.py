"""Home Assistant's conversation API. A request has effects, so none is retried."""

import contextlib
import dataclasses
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from device.answer.llm.history import Exchange
from device.answer.phrases import Line, line, phrase
from device.answer.responder import AnswerProgress, longest_wait, tool_wait
from device.answer.speech.clauses import split
from device.answer.tools.runner import ActionResult
from device.messages.errors import Cancelled, Fault, ServiceError, UsageError
from device.messages.listening import Phrase
from device.settings.schema import Settings
from device.settings.sections import NetworkSettings, ServiceSettings
from device.system.net.cancel import Cancel
from device.system.net.connect import dial
from device.system.net.connection import Connection
from device.system.net.endpoint import Endpoint, HttpRefusal
from device.system.net.http import HttpExchange
from device.system.workers.threads import start_thread

URL = "http://homeassistant.local:8123"
MAX_REPLY_BYTES = 1 << 20
FRESH_S = 10.0  # `warm` replaces an older connection
TRUSTED_S = 45.0  # a proxy may close an unused one after a minute, just as the request leaves


class Unconfirmed(ServiceError):
    """The request left, and what came of it is not known."""


class _Words(msgspec.Struct):
    speech: str | None = None


class _Speech(msgspec.Struct):
    plain: _Words | None = None
    ssml: _Words | None = None


class _Response(msgspec.Struct):
    response_type: str
    speech: _Speech | None = None


class HomeAssistantReply(msgspec.Struct):
    response: _Response
    conversation_id: str | None = None
    continue_conversation: bool = False

    @property
    def words(self) -> str:
        speech = self.response.speech or _Speech()
        if speech.plain and speech.plain.speech:
            return speech.plain.speech.strip()
        return " ".join(re.sub("<[^<>]*>", " ", (speech.ssml and speech.ssml.speech) or "").split())


def _other_port(endpoint: Endpoint) -> str:
    if endpoint.tls or endpoint.port not in (80, 8123):
        return ""
    other = dataclasses.replace(endpoint, port=8123 if endpoint.port == 80 else 80)
    return (
        "A new Home Assistant OS listens on port 80, and other installations on 8123: "
        f'try {endpoint.section}.url = "http://{other.authority}".'
    )


class HomeAssistantClient:
    """Each request has a connection of its own, to tell a failure before sending from one after."""

    def __init__(self, service: ServiceSettings, section: str, network: NetworkSettings) -> None:
        endpoint = Endpoint.of("Home Assistant", section, service, "http", URL, network)
        endpoint.require_key()
        base = re.sub(r"/api(/conversation/process)?/*$", "", endpoint.path)
        self._endpoint = dataclasses.replace(endpoint, path=base, address_hint=_other_port(endpoint))
        self._keep_warm = network.keep_warm
        self._headers = {
            "User-Agent": "earshot",
            "Authorization": f"Bearer {endpoint.key}",
            "Content-Type": "application/json",
        }
        self._lock = threading.Lock()
        self._spare: Connection | None = None
        self._spare_at = 0.0
        self._warming = False
        self._closing = Cancel()

    @property
    def is_warm(self) -> bool:
        return self._spare is not None

    def warm(self) -> None:
        """Open the next request's connection in the background."""
        with self._lock:
            fresh = self._spare and time.monotonic() - self._spare_at < FRESH_S and self._spare.is_quiet()
            if fresh or self._warming or not self._keep_warm:
                return
            self._warming = True
        start_thread("home-warm", self._warm)

    def close(self) -> None:
        self._closing.fire()
        if wire := self._swap(None):
            wire.close()

    def check(self, deadline: float) -> None:
        """Prove the address and the token, and switch nothing."""
        cancel = Cancel()
        with self._connection(cancel, deadline) as wire:
            said = self._request(wire, "/api/", None, cancel, deadline)
        if b"API running" not in said:
            did = "did not answer as Home Assistant does"
            raise self._endpoint.error(Fault.BAD_REPLY, did, fix=self._endpoint.address_hint)

    def process(self, request: dict[str, Any], cancel: Cancel, deadline: float) -> HomeAssistantReply:
        """Raises Unconfirmed, or another ServiceError if it surely did nothing, or Cancelled."""
        body = msgspec.json.encode(request)
        with self._connection(cancel, deadline) as wire:
            try:
                said = self._request(wire, "/api/conversation/process", body, cancel, deadline)
                return msgspec.json.decode(said, type=HomeAssistantReply)
            except (ValueError, RecursionError):
                error = self._endpoint.error(Fault.BAD_REPLY, "sent a malformed reply")
            except ServiceError as failure:
                if isinstance(failure, HttpRefusal) and 300 <= failure.status < 500:
                    raise
                error = failure
        raise Unconfirmed(error.fault, error.cause, error.fix)

    def _request(
        self, wire: Connection, path: str, body: bytes | None, cancel: Cancel, deadline: float
    ) -> bytes:
        exchange = HttpExchange(self._endpoint, wire, cancel)
        exchange.begin(path, self._headers, body, deadline)
        said = exchange.read_up_to(MAX_REPLY_BYTES, deadline)
        if exchange.status != 200:
            raise self._endpoint.refusal(exchange.status, said)
        return said

    @contextlib.contextmanager
    def _connection(self, cancel: Cancel, deadline: float) -> Iterator[Connection]:
        age_s, wire = time.monotonic() - self._spare_at, self._swap(None)
        if wire and (age_s > TRUSTED_S or not wire.is_quiet()):
            wire.close()
            wire = None
        limit = min(deadline, time.monotonic() + self._endpoint.timeout_s)
        try:
            wire = wire or dial(self._endpoint, limit, cancel)
        except ServiceError as error:
            if error.fault is not Fault.TIMEOUT:
                raise
            # A firewall makes a closed port look like this.
            fix = f"{error.fix} {self._endpoint.address_hint}".strip()
            raise ServiceError(error.fault, error.cause, fix) from None
        with contextlib.closing(wire), cancel.hook(wire.close):
            yield wire

    def _swap(self, wire: Connection | None) -> Connection | None:
        with self._lock:
            old, self._spare, self._spare_at = self._spare, wire, time.monotonic()
        return old

    def _warm(self) -> None:
        try:
            wire = dial(self._endpoint, time.monotonic() + self._endpoint.timeout_s, self._closing)
            if old := self._swap(wire):
                old.close()
            if self._closing.fired:
                self.close()
        except (ServiceError, Cancelled):
            pass  # the request will meet the same failure, and report it
        finally:
            self._warming = False


log = logging.getLogger(__name__)

CONVERSATION_S = 300.0  # Home Assistant drops a conversation that has been idle for longer
LONGEST_REPLY = 4000
_LANGUAGES = {"en": "en", "zh": "zh-CN"}


def home_client(settings: Settings, section: str = "llm") -> HomeAssistantClient | None:
    llm, own = settings.llm, settings.homeassistant
    if llm.provider == "homeassistant" and (llm.url or not own.url):
        return HomeAssistantClient(llm, section, settings.network)
    if not own.url:
        return None
    if llm.provider == "none":
        fix = 'Set llm.provider to "homeassistant", or to an LLM that can use it as a tool.'
        raise UsageError("homeassistant.url is set, but llm.provider is none.", fix)
    return HomeAssistantClient(own, "homeassistant", settings.network)


class HomeAssistantAgent:
    def __init__(
        self, settings: Settings, client: HomeAssistantClient, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._client, self._clock, self._language = client, clock, settings.device.language
        self._answers = settings.llm.provider == "homeassistant"
        self._wait_s = longest_wait(settings) if self._answers else tool_wait(settings)
        self._idle_s = min(CONVERSATION_S, settings.llm.history_idle_s)
        own = settings.homeassistant
        fields = {
            "language": own.language or _LANGUAGES[self._language],
            "agent_id": own.agent_id,
            "device_id": own.device_id,
            "satellite_id": own.satellite_id,
        }
        self._fields = {name: value for name, value in fields.items() if value}
        self._conversation: dict[str, float] = {}  # its id, and when it was last used

    def warm(self) -> None:
        self._client.warm()

    def close(self) -> None:
        self._client.close()

    def forget(self) -> None:
        self._conversation = {}  # a new one, so that a reply still on its way is not noted in it

    def answer(self, exchange: Exchange, progress: AnswerProgress) -> Iterator[str]:
        progress.may_act(False)
        outcome = self.tell(exchange.question, exchange, progress)
        progress.acted()
        progress.on_token()
        yield from split(outcome.sentence)

    def tell(self, text: str, exchange: Exchange, progress: AnswerProgress) -> ActionResult:
        """Call it only after `may_act`."""
        request, conversation = {"text": text, **self._fields}, self._conversation
        for known, used_at in tuple(conversation.items()):
            if self._clock() - used_at < self._idle_s:
                request["conversation_id"] = known
        try:
            reply = self._client.process(request, progress.cancel, time.monotonic() + self._wait_s)
        except ServiceError as error:
            if self._answers and not isinstance(error, Unconfirmed):
                raise
            log.warning("%s", error)
            exchange.problem = error
            return ActionResult(self._excuse(error), error.cause, final=True)
        conversation.clear()
        if reply.conversation_id:
            conversation[reply.conversation_id] = self._clock()
        exchange.home_asks = reply.continue_conversation
        wordless = Line.FAILED if reply.response.response_type == "error" else Line.DONE
        return ActionResult(reply.words[:LONGEST_REPLY] or line(wordless, self._language), final=True)

    def _excuse(self, error: ServiceError) -> str:
        if isinstance(error, Unconfirmed):
            return line(Line.UNSURE, self._language)
        if error.fault == Fault.KEY_REFUSED:
            return phrase(Phrase.KEY_REFUSED, self._language)
        return line(Line.NO_HOME, self._language)
