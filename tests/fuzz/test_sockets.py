"""The same for what comes before a service's first word, and for the services on a WebSocket."""

import socket
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from device.asr.probe import transcribe
from device.asr.registry import recogniser_from
from device.backends.cascade import MOONSHINE_CHILD
from device.messages.errors import Fault, ServiceError
from device.settings.schema import AsrProvider, NetworkSettings, ServiceSettings, Settings
from device.system.net.connect import open_connection
from device.system.net.endpoint import Endpoint
from device.system.net.http import HttpPool
from device.system.net.protocols import azure as azure_frames
from device.system.net.protocols import doubao as doubao_frames
from device.system.net.protocols.doubao import DoubaoFrame, DoubaoFrameKind
from device.system.net.websocket import WebSocket
from device.system.workers.threads import Cancel
from tests.fuzz.support import altered, damaged, dump, fuzz
from tests.system.net.support import KEY, UPGRADE, WAIT_S, fails, hold, http, raw_server, upgrading
from tests.tts.support import client, say

COLD = NetworkSettings(keep_warm=False)


@contextmanager
def refused_plainly():
    """Its server hangs up once it has spoken, so a timeout would be a client that hangs."""
    try:
        yield
    except ServiceError as error:
        assert str(error).isprintable() and len(str(error)) < 450 and error.fault is not Fault.TIMEOUT


def last_words(data):
    def script(peer):
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        hold(peer)

    return script


def endpoint(url, network=None):
    service = ServiceSettings(url=url, connect_timeout_s=WAIT_S)
    return Endpoint.of("It", "asr", service, url.partition(":")[0], "wss://vendor.invalid", network)


def framed(*messages):
    """Each as one frame of a WebSocket."""
    parts = ((b"\x81", one.encode()) if isinstance(one, str) else (b"\x82", one) for one in messages)
    return b"".join(opcode + b"\x7e" + len(data).to_bytes(2) + data for opcode, data in parts)


def with_header(line):
    return UPGRADE.replace(b"Upgrade:", line + b"\r\nUpgrade:", 1)


FRAMES = b"\x01\x01a\x89\x01b\x80\x01c\x82\x7e\x00\x02de\x8a\x00\x88\x04\x03\xe8no"
COOKIE = with_header(b"Set-Cookie: a=b; Domain=vendor.invalid")
REFUSAL = http(b'{"error": {"message": "no"}}', 401, "application/json")
CHUNKED = b"HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1;c\r\nd\r\n0\r\nE: f\r\n\r\n"


@fuzz(100)
@given(
    st.tuples(damaged(UPGRADE, COOKIE, REFUSAL), st.just(FRAMES))
    | st.tuples(st.just(UPGRADE), damaged(FRAMES))
)
@example((with_header(b"Set-Cookie: a,b=c"), FRAMES))
@example((UPGRADE.replace(b"HASH", "好".encode()), FRAMES))
@example((b"\n" + UPGRADE, FRAMES))
@example((UPGRADE.replace(b"101", b"302"), FRAMES))
@example((UPGRADE, b"\x88\x04\x03\xe8\xff\xff"))
def test_a_websockets_handshake_and_frames(reply):
    with (
        raw_server(upgrading(last_words(reply[1]), head=reply[0])) as place,
        refused_plainly(),
        closing(WebSocket(endpoint(f"ws://{place}/"), "", {}, Cancel())) as link,
    ):
        for _ in range(len(FRAMES) * 4):
            assert link.receive(time.monotonic() + WAIT_S) is not None
        pytest.fail("more messages came than bytes")


@fuzz(60)
@given(damaged(CHUNKED, REFUSAL, http(b"abd")))
@example(CHUNKED.replace(b"\n2\r", b"\n-2\r"))
@example(CHUNKED.replace(b"\n2\r", b"\n" + b"f" * 40 + b"\r"))
@example(http(b"[" * 990 + b"]" * 990, 500))
def test_an_http_reply(reply):
    deadline = time.monotonic() + WAIT_S
    with (
        raw_server(last_words(reply)) as place,
        closing(HttpPool(endpoint(f"http://{place}"), COLD)) as pool,
        refused_plainly(),
        pool.post("/", {}, Cancel(), deadline) as exchange,
    ):
        assert len(exchange.read_up_to(999, deadline)) < len(reply)


@fuzz(40)
@given(damaged(b"HTTP/1.1 200 OK\r\nVia: a\r\n\r\n", b"HTTP/1.0 407 No\n\n"))
@example(b"HTTP/1.1 200 OK\r\nVia: " + b"a" * 16_384 + b"\r\n\r\n")
def test_a_proxys_reply(reply):
    with raw_server(last_words(reply)) as place, refused_plainly():
        service = endpoint("http://service.invalid", NetworkSettings(proxy=f"http://{place}"))
        open_connection(service, time.monotonic() + WAIT_S, Cancel()).close()
        assert reply[9:10] == b"2" and len(reply) < 16_384


@pytest.fixture
def known_ids(monkeypatch):
    fixed = type("Id", (str,), {"hex": "id"})("id")
    for module in ("asr.providers.azure", "tts.providers.doubao", "tts.providers.kokoro"):
        monkeypatch.setattr(f"device.{module}.uuid", SimpleNamespace(uuid4=lambda: fixed))


def text(document):
    return dump(document).decode()


def azure(path, document):
    return azure_frames.encode_text(path, "id", text(document))


def doubao(event, payload=b"{}"):
    return doubao_frames.encode(DoubaoFrame(DoubaoFrameKind.SERVER_JSON, payload, event=event, id="id"))


TEXT = "conversation.item.input_audio_transcription."
PHRASE = {"RecognitionStatus": "Success", "Text": "a", "DisplayText": "a", "Offset": 0, "Duration": 10}
COMMITTED = {"type": "input_audio_buffer.committed", "item_id": "a"}
COMPLETED = {"type": TEXT + "completed", "item_id": "a", "transcript": "a"}
DELTA = {"type": TEXT + "delta", "item_id": "a", "delta": "a"}
ERROR = {"type": "error", "error": {"type": "a", "code": "b", "message": "c"}}
RECOGNISERS = st.one_of(
    altered(PHRASE).map(
        lambda one: (
            "azure",
            [azure("speech.hypothesis", one), azure("speech.phrase", one), azure("turn.end", {})],
        )
    ),
    altered(COMMITTED, COMPLETED, DELTA, ERROR).map(
        lambda one: (
            "openai_realtime",
            [*map(text, ({"type": "session.updated"}, one, COMMITTED, COMPLETED))],
        )
    ),
)


def hear(provider, messages):
    with raw_server(upgrading(last_words(framed(*messages)))) as place:
        table = AsrProvider(provider=provider, url=f"ws://{place}/", api_key=KEY, connect_timeout_s=WAIT_S)
        return transcribe(
            recogniser_from(table, Settings(network=COLD), MOONSHINE_CHILD), bytes(3200), "asr"
        )[0]


@fuzz(80)
@given(RECOGNISERS)
def test_a_recognisers_results(known_ids, case):
    with refused_plainly():
        result = hear(*case)
        assert result.covers == 1600 and isinstance(result.settled, str)


def test_the_unaltered_results_are_taken_and_an_item_has_a_short_name(known_ids):
    assert hear("azure", [azure("speech.phrase", PHRASE), azure("turn.end", {})]).settled == "a"
    opening = text({"type": "session.updated"})
    assert hear("openai_realtime", [opening, text(COMMITTED), text(COMPLETED)]).settled == "a"
    with fails(Fault.BAD_REPLY, "256"):
        hear("openai_realtime", [opening, text(DELTA | {"item_id": "a" * 257})])


START = {"type": "synthesis_start", "request_id": "id", "sample_rate": 24_000}
SENTENCE = {"res_params": {"text": "Hello"}, "text": "Hello", "status_code": 20_000_000}
OPENING = [doubao(50), doubao(150)]
VOICES = st.one_of(
    altered(START, {"type": "error", "message": "no"}).map(
        lambda one: ("kokoro", [text(one), b"abcd", text({"type": "synthesis_complete"})])
    ),
    altered(SENTENCE).map(
        lambda one: (
            "doubao",
            [*OPENING, doubao(350, dump(one)), doubao(352, b"abcd"), doubao(152, dump(one))],
        )
    ),
)


@fuzz(80)
@given(VOICES)
@example(case=("doubao", [*OPENING, doubao(152, dump({"status_code": 10**400}))]))
def test_a_voices_messages(known_ids, case):
    with (
        raw_server(upgrading(last_words(framed(*case[1])))) as place,
        client(case[0], f"ws://{place}/", COLD) as voice,
        refused_plainly(),
    ):
        assert say(voice).endswith(b"abcd")


def test_a_flood_of_sentences_without_audio_does_not_put_off_doubaos_deadline(known_ids, monkeypatch):
    def flood(peer):
        peer.sendall(framed(*OPENING))
        while True:
            peer.sendall(framed(doubao(350)) * 100)

    monkeypatch.setattr("device.tts.remote.FIRST_CHUNK_S", 0.2)
    with (
        raw_server(upgrading(flood)) as place,
        client("doubao", f"ws://{place}/", COLD) as voice,
        fails(Fault.TIMEOUT),
    ):
        say(voice)
