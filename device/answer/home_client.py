"""Home Assistant's conversation API. A request switches real devices, so none is ever sent twice."""

import contextlib
import dataclasses
import re
import threading
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from device.messages.errors import Cancelled, Fault, ServiceError
from device.net.cancel import Cancel
from device.net.dial import dial
from device.net.endpoint import Endpoint, Refusal
from device.net.exchange import Exchange
from device.net.wire import Wire
from device.settings.schema import Network, Service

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


class Reply(msgspec.Struct):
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


class HomeClient:
    """Each request has a connection of its own, to tell a failure before sending from one after."""

    def __init__(self, service: Service, section: str, network: Network) -> None:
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
        self._spare: Wire | None = None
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
        threading.Thread(target=self._warm, name="home-warm", daemon=True).start()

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

    def process(self, request: dict[str, Any], cancel: Cancel, deadline: float) -> Reply:
        """Raises Unconfirmed, or another ServiceError if it surely did nothing, or Cancelled."""
        body = msgspec.json.encode(request)
        with self._connection(cancel, deadline) as wire:
            try:
                said = self._request(wire, "/api/conversation/process", body, cancel, deadline)
                return msgspec.json.decode(said, type=Reply)
            except (ValueError, RecursionError):
                error = self._endpoint.error(Fault.BAD_REPLY, "sent a malformed reply")
            except ServiceError as failure:
                if isinstance(failure, Refusal) and 300 <= failure.status < 500:
                    raise
                error = failure
        raise Unconfirmed(error.fault, error.cause, error.fix)

    def _request(self, wire: Wire, path: str, body: bytes | None, cancel: Cancel, deadline: float) -> bytes:
        exchange = Exchange(self._endpoint, wire, cancel)
        exchange.begin(path, self._headers, body, deadline)
        said = exchange.read_up_to(MAX_REPLY_BYTES, deadline)
        if exchange.status != 200:
            raise self._endpoint.refusal(exchange.status, said)
        return said

    @contextlib.contextmanager
    def _connection(self, cancel: Cancel, deadline: float) -> Iterator[Wire]:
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

    def _swap(self, wire: Wire | None) -> Wire | None:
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
