"""An emulator that takes anything would check nothing."""

import json

import pytest
import websocket

from device.system.net.protocols.doubao import DoubaoFrame, DoubaoFrameKind, decode, encode
from tests.system.net.support import WAIT_S, speech
from tools.emulators import Cloud

AUDIO = {"format": "pcm", "rate": 16000, "bits": 16, "channel": 1}
CONFIG = json.dumps({"audio": AUDIO, "request": {"model_name": "bigmodel"}}).encode()


@pytest.fixture
def cloud(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Cloud() as cloud:
        yield cloud


def doubao_answer(cloud, message):
    socket = websocket.create_connection(cloud.doubao.url, WAIT_S, header={"X-Api-Resource-Id": "r"})
    socket.send_binary(encode(DoubaoFrame(DoubaoFrameKind.CLIENT_JSON, CONFIG)))
    socket.recv()
    socket.send_binary(message)
    frame = decode(socket.recv())
    socket.shutdown()
    return frame


@pytest.mark.parametrize(
    "message",
    [
        encode(DoubaoFrame(DoubaoFrameKind.CLIENT_AUDIO, b"ab", 5)),
        encode(DoubaoFrame(DoubaoFrameKind.CLIENT_AUDIO, b"ab", 2, last=True)),
        encode(DoubaoFrame(DoubaoFrameKind.CLIENT_AUDIO, b"ab", 2)) + b"x",
        encode(DoubaoFrame(DoubaoFrameKind.CLIENT_JSON, CONFIG, 2)),
        b"\x11",
    ],
    ids=["out of order", "last but positive", "wrong size", "second config", "short"],
)
def test_doubao_refuses(cloud, message):
    assert doubao_answer(cloud, message).code == 45000001
    assert cloud.doubao.sessions[0].violations


def test_doubao_takes_frames_without_numbers(cloud):
    frame = doubao_answer(cloud, encode(DoubaoFrame(DoubaoFrameKind.CLIENT_AUDIO, speech(100), last=True)))
    assert frame.last and json.loads(frame.payload)["result"] == {"text": "hello"}


@pytest.mark.parametrize(("opcode", "message"), [(2, b""), (1, "audio as text"), (1, '{"type":"finalize"}')])
def test_deepgram_refuses(cloud, opcode, message):
    socket = websocket.create_connection(cloud.deepgram.url + "?encoding=linear16&sample_rate=16000", WAIT_S)
    socket.send(message, opcode)
    assert socket.recv_frame().data == (1008).to_bytes(2) + b"DATA-0000"
    socket.shutdown()
