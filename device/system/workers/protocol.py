"""Messages between the daemon and a child process (a JSON head and a binary body), and the child's loop."""

import contextlib
import json
import os
import socket
import struct
from collections.abc import Callable
from typing import Any

Message = tuple[dict[str, Any], bytes]
SIZES = struct.Struct("!II")
LARGEST = 16 << 20


def send(link: socket.socket, head: dict[str, Any], body: bytes = b"") -> None:
    text = json.dumps(head).encode()
    link.sendall(SIZES.pack(len(text), len(body)) + text + body)


def receive(link: socket.socket) -> Message:
    """Raises EOFError when the other side has gone."""
    head_size, body_size = SIZES.unpack(_exactly(link, SIZES.size))
    if head_size + body_size > LARGEST:
        raise EOFError("the message is too large")
    return json.loads(_exactly(link, head_size)), _exactly(link, body_size)


def _exactly(link: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (part := link.recv(size - len(data))):
            raise EOFError("the other side has gone")
        data += part
    return bytes(data)


def serve(handle: Callable[[dict[str, Any], bytes], Message]) -> None:
    """Answer requests on the socket that is standard input, until the daemon goes."""
    os.nice(5)  # the sound card's callbacks come first
    with socket.socket(fileno=0) as link, contextlib.suppress(EOFError, ConnectionError):
        send(link, {})
        while True:
            send(link, *handle(*receive(link)))
