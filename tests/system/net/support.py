"""Servers and helpers for the tests of the cloud clients."""

import base64
import hashlib
import re
import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from device.messages.errors import ServiceError
from tools.emulators import tone

KEY = "sk-secret-0123456789"
WAIT_S = 20
UPGRADE = b"HTTP/1.1 101 X\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: HASH\r\n\r\n"


def speech(ms):
    return tone("x" * (ms // 30 + 1), 16_000)[: ms * 32]


def silence(ms):
    return bytes(ms * 32)


def send(stream, pcm, packet_ms=100):
    for at in range(0, len(pcm), packet_ms * 32):
        stream.send(pcm[at : at + packet_ms * 32])


def read_until(stream, wanted):
    deadline = time.monotonic() + WAIT_S
    while time.monotonic() < deadline:
        if (transcript := stream.read(1)) and wanted(transcript):
            return transcript
    raise AssertionError("no such transcript came")


@contextmanager
def fails(fault, match=None):
    with pytest.raises(ServiceError, match=match) as caught:
        yield caught
    text = str(caught.value)
    assert caught.value.fault is fault, text
    assert caught.value.fix and text.isprintable() and KEY not in text and len(text) < 450


@contextmanager
def raw_server(*scripts):
    """Yields HOST:PORT. Connection n is given to `scripts[n]`, and closed when that returns."""
    accepted = []

    def run(script, peer):
        with peer, suppress(OSError):
            script(peer)

    def serve():
        with suppress(OSError):
            for script in scripts:
                accepted.append(listener.accept()[0])
                threading.Thread(target=run, args=(script, accepted[-1]), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            for sock in (listener, *accepted):
                with suppress(OSError):
                    sock.shutdown(socket.SHUT_RDWR)


def hold(peer):
    while peer.recv(65_536):
        pass


def replies(*answers):
    """A script that reads one request before each answer."""

    def script(peer):
        for answer in answers:
            peer.recv(65_536)
            peer.sendall(answer)

    return script


def upgrading(*scripts, head=UPGRADE):
    """A script that accepts a WebSocket, and then runs the others."""

    def upgrade(peer):
        key = re.search(rb"Sec-WebSocket-Key: (\S+)", peer.recv(65_536))[1]
        accept = base64.b64encode(hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
        peer.sendall(head.replace(b"HASH", accept))
        for script in scripts:
            script(peer)

    return upgrade


def http(body, status=200, content_type="text/event-stream"):
    head = f"HTTP/1.1 {status} X\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body
