"""Server-sent events, from bytes that may be split anywhere."""

from dataclasses import dataclass

MAX_EVENT_BYTES = 1 << 20


@dataclass(frozen=True)
class SseEvent:
    """One server-sent event."""

    name: str
    data: bytes


class SseParser:
    """An incremental parser of one event stream."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data = bytearray()
        self._name = ""
        self._size = 0  # of the event's lines of data, as they came
        self._after_cr = False

    def feed(self, data: bytes) -> list[SseEvent]:
        """The events that this completes. Raises ValueError on one of over MAX_EVENT_BYTES."""
        events = []
        for piece in data.splitlines(keepends=True):
            rest_of_crlf, self._after_cr = self._after_cr and piece == b"\n", piece.endswith(b"\r")
            if rest_of_crlf:
                continue
            self._line += piece.rstrip(b"\r\n")
            if len(self._line) + self._size > MAX_EVENT_BYTES:
                raise ValueError(f"an event is over {MAX_EVENT_BYTES} bytes long")
            if piece.endswith((b"\r", b"\n")) and (event := self._end_line()):
                events.append(event)
        return events

    def _end_line(self) -> SseEvent | None:
        line = bytes(self._line).removeprefix(b"\xef\xbb\xbf")
        self._line.clear()
        if not line:
            event = SseEvent(self._name or "message", bytes(self._data[:-1])) if self._data else None
            self._name, self._data, self._size = "", bytearray(), 0
            return event
        field, _, value = line.partition(b":")
        if field == b"data":
            self._data += value.removeprefix(b" ") + b"\n"
            self._size += len(line) + 1
        elif field == b"event":
            self._name = value.removeprefix(b" ").decode(errors="replace")
        return None
