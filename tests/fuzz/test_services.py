"""Whatever a service sends gives a result or the one error that callers expect, however it is split."""

import io
import json
import struct
import wave
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from device.answer.llm.chat import ChatClient
from device.asr.base import Transcript
from device.asr.providers import deepgram, doubao
from device.messages.bounds import MAX_DEPTH, check_nesting
from device.messages.errors import Fault, ServiceError
from device.settings.schema import LlmProvider, NetworkSettings
from device.system.net.protocols import azure as azure_frames
from device.system.net.protocols import doubao as doubao_frames
from device.system.net.protocols import wyoming
from device.system.net.protocols.doubao import DoubaoFrame, DoubaoFrameKind
from device.system.net.sse import SseParser
from device.system.workers.threads import Cancel
from device.tts.pcm_body import PcmBody
from tests.fuzz.support import altered, damaged, dump, fuzz
from tests.system.net.support import fails, http, raw_server, replies
from tests.tts.support import client, say

SIZES = st.integers(1, 40)


def outcome(feed, data, size):
    try:
        return [item for at in range(0, len(data), size) for item in feed(data[at : at + size])]
    except ValueError:
        return "refused"


def wav(width, channels):
    with wave.open(file := io.BytesIO(), "wb") as out:
        out.setparams((channels, width, 22_050, 0, "NONE", ""))
        out.writeframes(bytes(range(48)))
    return file.getvalue()


FLOATS = wav(4, 2).replace(struct.pack("<IH", 16, 1), struct.pack("<IH", 16, 3))
DOUBAO = [
    doubao_frames.encode(frame, compress)
    for frame in (
        DoubaoFrame(DoubaoFrameKind.SERVER_AUDIO, b"ab", -3, True, 352, id="id"),
        DoubaoFrame(DoubaoFrameKind.ERROR, b"{}", code=4),
    )
    for compress in (False, True)
]
AZURE = [azure_frames.encode_audio("ab", b"\0\1"), azure_frames.encode_text("turn.end", "ab", "{}").encode()]
CHUNK = {"type": "audio-chunk", "data": {"rate": 16000, "width": 2, "channels": 1}, "payload_length": 4}


@fuzz(100)
@given(damaged(*DOUBAO))
def test_doubao_frames(data):
    try:
        frame = doubao_frames.decode(data)
    except ValueError:
        assert data not in DOUBAO
    else:
        assert doubao_frames.decode(doubao_frames.encode(frame)) == frame


@fuzz(100)
@given(damaged(*AZURE), st.booleans())
def test_azure_frames(data, as_text):
    with suppress(ValueError):
        message = azure_frames.decode(data := data.decode(errors="replace") if as_text else data)
        assert message.path and (data.encode() if as_text else data).endswith(message.body)


@fuzz(100)
@given(
    damaged(b"\xef\xbb\xbfevent: a\r\ndata: \xe4\xbd\xa0\r\ndata\r\n\r\n: b\rdata:c\r\r", b"data:\n\n"), SIZES
)
def test_server_sent_events(data, size):
    assert outcome(SseParser().feed, data, size) == outcome(SseParser().feed, data, 999) != "refused"


@fuzz(100)
@given(
    damaged(wyoming.encode(wyoming.WyomingEvent("a", {"b": [1]}, b"\n{")) * 2)
    | altered(CHUNK | {"data_length": 2}).map(lambda line: dump(line) + b"\n{}abcd"),
    SIZES,
)
def test_wyoming_events(data, size):
    def events(size):
        decoder = wyoming.WyomingDecoder()
        return outcome(lambda piece: decoder.feed(piece) or iter(decoder.take, None), data, size)

    assert events(size) == events(len(data) + 1)


@fuzz(200)
@given(
    damaged(wav(1, 1), wav(2, 1), wav(3, 2), FLOATS, bytes(range(64))),
    st.sampled_from(["audio/wav", "audio/pcm;rate=16000;channels=2", ""]),
    SIZES,
)
@pytest.mark.filterwarnings("error")
def test_wav_and_pcm_bodies(data, content_type, size):
    def samples(size):
        def feed(piece):
            chunk = body.feed(piece)
            assert not chunk or (len(chunk.pcm) % 2 == 0 and 8000 <= chunk.rate <= 96_000)
            return [(chunk.rate, byte) for byte in chunk.pcm] if chunk else []

        body = PcmBody(content_type, 24_000)
        return outcome(feed, data, size)

    assert samples(size) == samples(999)


RESULTS = {"channel": {"alternatives": [{"transcript": "a", "confidence": 0.5}]}, "start": 0, "duration": 1}
UTTERANCES = {"result": {"utterances": [{"text": "a", "definite": True}]}, "audio_info": {"duration": 100}}


@fuzz(100)
@given(altered(RESULTS | {"is_final": True}, RESULTS | {"from_finalize": True}), altered(UTTERANCES))
def test_no_result_covers_audio_that_was_not_sent(results, utterances):
    segments = deepgram.DeepgramSegments()
    segments.note_audio(16_000)
    with suppress(ValueError):
        assert 0 <= segments.take(dump(results)).covers <= 16_000
    with suppress(ValueError):
        before = Transcript("", "", 0, final=False)
        after = doubao.transcribe(DoubaoFrame(DoubaoFrameKind.SERVER_JSON, dump(utterances)), before, 16_000)
        assert 0 <= (after or before).covers <= 16_000


CALL = {"index": 0, "id": "a", "function": {"name": "get_time", "arguments": {"a": 1}}}
DELTA = {"choices": [{"delta": {"content": "Hi", "tool_calls": [CALL]}, "finish_reason": "stop"}]}


def chat_at(place, **more):
    settings = LlmProvider(provider="openai", url=f"http://{place}/v1", model="a", **more)
    return closing(ChatClient(settings, NetworkSettings(keep_warm=False)))


def stream(chat, within_s):
    return list(chat.stream([{"role": "user", "content": "Hi"}], [], Cancel(), within_s))


@fuzz(50)
@given(altered(DELTA, {"error": {"message": "no", "code": 1}}))
def test_a_models_reply(chunk):
    with raw_server(replies(http(b"data: " + dump(chunk) + b"\n\n"))) as place, chat_at(place) as chat:
        try:
            assert all(isinstance(getattr(item, "arguments", item), str) for item in stream(chat, 60))
        except ServiceError as error:
            assert str(error).isprintable() and len(str(error)) < 450


@fuzz(50)
@given(altered(CHUNK))
def test_a_wyoming_voices_reply(line):
    answer = dump(line) + b'\nabcd{"type": "audio-stop"}\n'
    with (
        raw_server(replies(answer)) as place,
        client("wyoming", f"tcp://{place}", NetworkSettings(keep_warm=False)) as voice,
    ):
        try:
            assert len(say(voice)) in (2, 4, 8)
        except ServiceError as error:
            assert str(error).isprintable() and len(str(error)) < 450


@fuzz(100)
@given(st.integers(MAX_DEPTH - 2, MAX_DEPTH + 2), st.lists(st.text('[]{}"\\a'), min_size=1, max_size=4))
def test_only_brackets_outside_of_text_count_as_nesting(depth, texts):
    value = texts
    for level in range(depth - 1):
        value = {texts[level % len(texts)]: value} if level % 2 else [*texts, value, *texts]
    assert (
        outcome(lambda data: [check_nesting(data)], json.dumps(value).encode(), 1 << 20) == "refused"
    ) == (depth > MAX_DEPTH)


def endless(head, filler):
    def script(peer):
        peer.recv(65_536)
        peer.sendall(head)
        while True:
            peer.sendall(filler * 2000)

    return script


def streaming(content_type):
    return f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\n\r\n".encode()


@pytest.mark.parametrize("filler", [b": keep-alive\n\n", b'data: {"choices": [{"delta": {}}]}\n\n'])
def test_a_flood_of_empty_events_does_not_put_off_a_models_deadline(filler):
    with (
        raw_server(endless(streaming("text/event-stream"), filler)) as place,
        chat_at(place) as chat,
        fails(Fault.TIMEOUT),
    ):
        stream(chat, 0.2)


@pytest.mark.parametrize(
    ("provider", "url", "head", "filler"),
    [
        ("openai", "http://{}/v1", streaming("audio/wav") + wav(2, 1), b"after the end"),
        ("wyoming", "tcp://{}", dump(CHUNK) + b"\nabcd", b'{"type": "ping"}\n'),
    ],
    ids=["wav", "wyoming"],
)
def test_nor_a_voices(provider, url, head, filler):
    with (
        raw_server(endless(head, filler)) as place,
        client(provider, url.format(place), NetworkSettings(keep_warm=False), chunk_timeout_s=0.2) as voice,
        fails(Fault.TIMEOUT),
    ):
        say(voice)
