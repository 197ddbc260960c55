"""Wyoming's events, and a connection for them that cannot hang."""

import time
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import msgspec

from device.messages.bounds import check_nesting
from device.messages.errors import Fault, ServiceError
from device.system.net.connect import open_connection
from device.system.net.endpoint import Endpoint
from device.system.workers.threads import Cancel

MAX_PART_BYTES = 1 << 20  # for each of an event's line, data and payload
_Length = Annotated[int, msgspec.Meta(ge=0, le=MAX_PART_BYTES)]
T = TypeVar("T")


@dataclass(frozen=True)
class WyomingEvent:
    """One message, in either direction."""

    type: str
    data: dict[str, Any] = field(default_factory=dict)
    payload: bytes = b""


class _Line(msgspec.Struct, omit_defaults=True):
    type: str
    data: dict[str, Any] | None = None
    data_length: _Length | None = None
    payload_length: _Length | None = None


def encode(event: WyomingEvent) -> bytes:
    data = msgspec.json.encode(event.data) if event.data else b""
    line = _Line(event.type, None, len(data) or None, len(event.payload) or None)
    return msgspec.json.encode(line) + b"\n" + data + event.payload


def _decode(part: bytearray, kind: type[T]) -> T:
    check_nesting(part)
    return msgspec.json.decode(part, type=kind)


class WyomingDecoder:
    """Events from bytes that may be split anywhere."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._line: _Line | None = None

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> WyomingEvent | None:
        """The next whole event. Raises ValueError on a malformed or oversized one."""
        buffer = self._buffer
        if self._line is None:
            if (end := buffer.find(b"\n", 0, MAX_PART_BYTES)) < 0:
                if len(buffer) >= MAX_PART_BYTES:
                    raise ValueError(f"a line is over {MAX_PART_BYTES} bytes long")
                return None
            self._line = _decode(buffer[:end], _Line)
            del buffer[: end + 1]
        line = self._line
        middle = line.data_length or 0
        if len(buffer) < (end := middle + (line.payload_length or 0)):
            return None
        more = _decode(buffer[:middle], dict[str, Any]) if middle else {}
        event = WyomingEvent(line.type, (line.data or {}) | more, bytes(buffer[middle:end]))
        del buffer[:end]
        self._line = None
        return event


class WyomingConnection:
    """A Wyoming client that raises ServiceError. One thread sends, one receives, and any may close."""

    def __init__(self, endpoint: Endpoint, cancel: Cancel) -> None:
        self._endpoint = endpoint
        self._connection = open_connection(endpoint, time.monotonic() + endpoint.timeout_s, cancel)
        self._decoder = WyomingDecoder()
        self._stalled: ServiceError | None = None
        self._closed = False

    def send(self, *events: WyomingEvent) -> None:
        """In one write. Waits at most the connect timeout for room."""
        try:
            self._connection.send(b"".join(map(encode, events)), time.monotonic() + self._endpoint.timeout_s)
        except TimeoutError:
            # Half an event may be on the wire, so nothing more can follow.
            self._stalled = self._endpoint.error(Fault.TIMEOUT, "stopped taking data")
            self._connection.close()
            raise self._stalled from None
        except OSError as error:
            raise self._stalled or self._endpoint.failure(error) from None

    def receive(self, deadline: float) -> WyomingEvent | None:
        """The next event, or None at the deadline. Raises EOFError after `close`.

        An `error` event is a failure, and so is the server's hanging up: stop at the last event wanted.
        """
        overdue = False
        try:
            while not self._closed:
                if event := self._next():
                    return event
                if overdue:
                    return None
                if not (data := self._connection.receive(32_768, deadline)):
                    raise ConnectionResetError
                self._decoder.feed(data)
                overdue = time.monotonic() >= deadline
        except TimeoutError:
            return None  # the next call resumes, even inside an event
        except OSError as error:
            if not self._closed:
                raise self._stalled or self._endpoint.failure(error) from None
        raise EOFError

    def close(self) -> None:
        self._closed = True
        self._connection.close()

    def _next(self) -> WyomingEvent | None:
        try:
            event = self._decoder.take()
        except ValueError as error:
            raise self._endpoint.error(Fault.BAD_REPLY, "did not speak Wyoming", str(error)) from None
        if event and event.type == "error":
            said = str(event.data.get("text") or event.data.get("code") or "")
            raise self._endpoint.error(Fault.SERVER_ERROR, "failed", said, "Read that server's log.")
        return event
