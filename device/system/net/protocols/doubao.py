"""Doubao's (Volcengine's) speech services: their binary frames, logging in and errors."""

import gzip
import io
import zlib
from dataclasses import dataclass
from enum import IntEnum

from device.messages.errors import Fault, ServiceError
from device.system.net.endpoint import Endpoint, explanation, fault_in, header_value

MAX_PAYLOAD_BYTES = 1 << 20  # after decompression
_HAS_SEQUENCE, _IS_LAST, _HAS_EVENT = 0x1, 0x2, 0x4
_JSON, _GZIP = 0x10, 0x01
_WITHOUT_ID = (None, 1, 2)  # no event, or the client's opening and closing of a connection
_FAULTS = {45000030: Fault.KEY_REFUSED, 45000081: Fault.TIMEOUT, 45000292: Fault.RATE_LIMITED}


class DoubaoFrameKind(IntEnum):
    """The message type in a frame's header."""

    CLIENT_JSON = 0x1
    CLIENT_AUDIO = 0x2
    SERVER_JSON = 0x9
    SERVER_AUDIO = 0xB
    ERROR = 0xF


@dataclass(frozen=True)
class DoubaoFrame:
    """One binary WebSocket message."""

    kind: DoubaoFrameKind
    payload: bytes
    sequence: int | None = None
    last: bool = False
    event: int | None = None
    code: int = 0  # of an error
    id: str = ""  # of the session or connection that an event is about


def encode(frame: DoubaoFrame, compress: bool = True) -> bytes:
    """The vendor's recogniser client compresses every payload and marks even audio as JSON."""
    flags, fields = _IS_LAST if frame.last else 0, b""
    for flag, number in ((_HAS_SEQUENCE, frame.sequence), (_HAS_EVENT, frame.event)):
        if number is not None:
            flags |= flag
            fields += number.to_bytes(4, signed=True)
    if frame.event not in _WITHOUT_ID:
        fields += len(frame.id.encode()).to_bytes(4) + frame.id.encode()
    if frame.kind is DoubaoFrameKind.ERROR:
        fields += frame.code.to_bytes(4)
    payload = gzip.compress(frame.payload, compresslevel=1, mtime=0) if compress else frame.payload
    header = bytes([0x11, frame.kind << 4 | flags, _JSON | (_GZIP if compress else 0), 0])
    return header + fields + len(payload).to_bytes(4) + payload


def decode(message: bytes) -> DoubaoFrame:
    """Raises ValueError on anything but one whole frame."""
    source = io.BytesIO(message)

    def take(count: int) -> bytes:
        if count > len(message) - source.tell():
            raise ValueError("a frame is cut short")
        return source.read(count)

    first, second, form, _ = take(4)
    if first >> 4 != 1 or not first & 0xF:
        raise ValueError("a frame has an unknown version")
    take(4 * (first & 0xF) - 4)
    kind = DoubaoFrameKind(second >> 4)
    sequence = int.from_bytes(take(4), signed=True) if second & _HAS_SEQUENCE else None
    event = int.from_bytes(take(4), signed=True) if second & _HAS_EVENT else None
    about = "" if event in _WITHOUT_ID else take(int.from_bytes(take(4))).decode()
    code = int.from_bytes(take(4)) if kind is DoubaoFrameKind.ERROR else 0
    payload = take(int.from_bytes(take(4)))
    if source.read(1):
        raise ValueError("a frame is longer than it says")
    if payload and form & 0xF == _GZIP:
        payload = _inflate(payload)
    return DoubaoFrame(kind, payload, sequence, bool(second & _IS_LAST), event, code, about)


def _inflate(packed: bytes) -> bytes:
    inflater = zlib.decompressobj(wbits=31)
    try:
        payload = inflater.decompress(packed, MAX_PAYLOAD_BYTES)
    except zlib.error:
        raise ValueError("a frame is not valid gzip") from None
    if not inflater.eof:
        raise ValueError(f"a frame is cut short or unpacks to over {MAX_PAYLOAD_BYTES} bytes")
    return payload


def login(endpoint: Endpoint, app_id: str, resource_id: str) -> dict[str, str]:
    """The headers. An older account has an app id beside its key."""
    key, app_id = endpoint.key, header_value(f"{endpoint.section}.app_id", app_id)
    headers = {"X-Api-App-Key": app_id, "X-Api-Access-Key": key} if app_id else {"X-Api-Key": key}
    return headers | {"X-Api-Resource-Id": header_value(f"{endpoint.section}.resource_id", resource_id)}


def failure(endpoint: Endpoint, body: bytes, code: int | None = None) -> ServiceError:
    """For an error frame, or with no code for a message of text, which is always a complaint."""
    said = explanation(body)
    if code is None:
        return endpoint.error(fault_in(said, Fault.SERVER_ERROR), "failed", said)
    usual = Fault.BAD_REQUEST if code // 1_000_000 == 45 else Fault.SERVER_ERROR
    return endpoint.error(fault_in(said, _FAULTS.get(code, usual)), f"gave error {code}", said)
