"""The address and messages of Azure Speech's WebSocket, for recognition and for synthesis."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from device.messages.errors import UsageError

JSON = "application/json"
MAX_HEAD_BYTES = 8192
_REGION = re.compile("[a-z0-9]{1,40}")  # safe as the first label of a host name


@dataclass(frozen=True)
class AzureMessage:
    """A decoded message from the server."""

    headers: Mapping[str, str]  # names in lower case
    body: bytes

    @property
    def path(self) -> str:
        """In lower case, such as "turn.end"."""
        return self.headers["path"].lower()

    @property
    def request_id(self) -> str:
        return self.headers.get("x-requestid", "").lower()


def regional_url(region: str, service: str, section: str, needed: bool) -> str:
    """`service` is "stt" or "tts". China's and the US government's clouds have their own domains."""
    if not (valid := _REGION.fullmatch(region)) and needed:
        fix = f'Set {section}.region to that of its key, such as "westeurope", or set {section}.url.'
        raise UsageError("Azure needs a region, in lower case and without spaces.", fix)
    domain = {"china": "azure.cn", "usgov": "azure.us"}.get(region[:5], "microsoft.com")
    return f"wss://{region if valid else 'REGION'}.{service}.speech.{domain}"


def _head(path: str, request_id: str, content_type: str, more: Mapping[str, str]) -> str:
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    headers = {"Path": path, "X-RequestId": request_id, "X-Timestamp": now, "Content-Type": content_type}
    return "".join(f"{name}:{value}\r\n" for name, value in {**headers, **more}.items() if value)


def encode_text(path: str, request_id: str, body: str, content_type: str = JSON) -> str:
    """`request_id` is 32 hex digits, new for each turn."""
    return _head(path, request_id, content_type, {}) + "\r\n" + body


def encode_audio(request_id: str, body: bytes, content_type: str = "") -> bytes:
    """An empty body ends the input."""
    head = _head("audio", request_id, content_type, {"X-StreamId": "1"}).encode()
    return len(head).to_bytes(2) + head + body


def decode(message: bytes | str) -> AzureMessage:
    """Raises ValueError on a malformed message."""
    if isinstance(message, str):
        head, _, body = message.encode().partition(b"\r\n\r\n")
    else:
        if len(message) < (end := 2 + int.from_bytes(message[:2])):
            raise ValueError("a binary message is shorter than its headers")
        head, body = message[2:end], message[end:]
    if len(head) > MAX_HEAD_BYTES:
        raise ValueError(f"a message has over {MAX_HEAD_BYTES} bytes of headers")
    lines = (line.partition(":") for line in head.decode().split("\r\n"))
    headers = {name.strip().lower(): value.strip() for name, colon, value in lines if colon}
    if not headers.get("path"):
        raise ValueError("a message has no Path")
    return AzureMessage(headers, body)
