import gc
import threading
import time
from contextlib import closing, contextmanager

from websocket import ABNF

from device.messages.errors import Fault
from device.settings.schema import ServiceSettings
from device.system.net.endpoint import Endpoint
from device.system.net.websocket import Closed, WebSocket
from device.system.workers.threads import Cancel
from tests.system.net.support import WAIT_S, fails, hold, http, raw_server, replies, upgrading


def connect(address, timeout_s=WAIT_S):
    settings = ServiceSettings(url=f"ws://{address}/", connect_timeout_s=timeout_s)
    return WebSocket(Endpoint.of("It", "asr", settings, "ws", "wss://vendor.invalid"), "", {}, Cancel())


@contextmanager
def talking_to(script):
    with raw_server(upgrading(script, hold)) as address, closing(connect(address)) as socket:
        yield socket


def forever(first, then, pause_s=0):
    def script(peer):
        peer.sendall(first)
        while True:
            peer.sendall(then)
            time.sleep(pause_s)

    return script


def soon(seconds=WAIT_S):
    return time.monotonic() + seconds


def test_a_timeout_inside_a_frame_loses_nothing():
    go_on = threading.Event()

    def script(peer):
        peer.sendall(b"\x81\x05he")
        go_on.wait(WAIT_S)
        peer.sendall(b"llo\x82\x00\x88\x04\x03\xf3no")

    with talking_to(script) as socket:
        assert socket.receive(soon(0.1)) is None
        go_on.set()
        assert [socket.receive(soon()) for _ in range(3)] == ["hello", b"", Closed(1011, "no")]


def test_pings_are_answered():
    def script(peer):
        peer.sendall(b"\x89\x00")
        peer.sendall(b"\x82\x01" + peer.recv(6)[:1])

    with talking_to(script) as socket:
        assert socket.receive(soon()) == b"\x8a"


def test_pings_do_not_hold_off_the_deadline():
    with talking_to(forever(b"", b"\x89\x00", 0.005)) as socket:
        assert socket.receive(soon(0.1)) is None


def test_a_huge_frame_is_refused():
    script = forever(b"\x82\x7f" + (1 << 40).to_bytes(8), bytes(65_536))
    with talking_to(script) as socket, fails(Fault.BAD_REPLY, "over"):
        socket.receive(soon())


def test_endless_fragments_are_refused():
    script = forever(b"\x02\x00", b"\x00\x7e\x40\x00" + bytes(0x4000) + b"\x8a\x00")
    with talking_to(script) as socket, fails(Fault.BAD_REPLY, "over"):
        socket.receive(soon())


def test_a_dripping_handshake_times_out():
    with raw_server(forever(b"HTTP/1.1 101 X\r\nX: ", b"x", 0.01)) as address, fails(Fault.TIMEOUT):
        connect(address, 0.2)


def test_a_web_page_is_no_websocket():
    with raw_server(replies(http(b"<html>"))) as address, fails(Fault.BAD_REPLY, "HTTP 200"):
        connect(address)


def test_empty_fragments_are_not_hoarded():
    fragments = b"\x02\x00" + b"\x00\x00" * 1000
    with talking_to(lambda peer: peer.sendall(fragments + b"\x88\x00")) as socket:
        assert socket.receive(soon()) == Closed(1005, "")
        assert sum(type(one) is ABNF for one in gc.get_objects()) < 100
