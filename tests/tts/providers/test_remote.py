"""What is particular to each provider."""

import json
import struct
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest

from device.messages.errors import Fault, UsageError
from device.system.net.protocols.doubao import DoubaoFrame, DoubaoFrameKind, decode, encode
from device.system.workers.threads import Cancel
from device.tts.base import ReplyText
from device.tts.pcm_body import PcmBody
from tests.system.net.support import fails, http, raw_server, replies
from tests.tts.support import TEXT, client, pcm, say
from tools.emulators import tone


def asked(voices, provider, text=TEXT, **settings):
    server = getattr(voices, provider)
    with client(provider, server.url, **settings) as voice:
        rates = {chunk.rate for chunk in voice.speak(text, Cancel())}
    return server.bodies[-1], rates


def test_speed_and_style_are_passed_on(voices):
    wish = {"speed": 1.25, "style": "calm"}
    assert asked(voices, "openai", **wish)[0].items() >= {"speed": 1.25, "instructions": "calm"}.items()
    assert asked(voices, "kokoro", **wish)[0]["speed"] == 1.25
    assert asked(voices, "voicebox", **wish)[0].items() >= {"instruct": "calm", "engine": None}.items()
    doubao = asked(voices, "doubao", **wish, app_id="1")[0]
    assert doubao["audio_params"]["speech_rate"] == 25
    assert json.loads(doubao["additions"])["context_texts"] == ["calm"]


@pytest.mark.parametrize("provider", ["doubao", "azure", "kokoro"])
def test_the_rate_that_was_asked_for(voices, provider):
    assert asked(voices, provider, sample_rate=16_000)[1] == {16_000}


def test_the_rate_and_format_that_the_stream_states(voices):
    voices.voicebox.rate = 48_000
    assert asked(voices, "voicebox")[1] == {48_000}
    server = voices.wyoming
    server.rate, server.width, server.channels, server.faults.split_bytes = 16_000, 4, 2, 5
    server.synthesize = lambda *_: struct.pack("<2i", 100 << 16, 300 << 16) * 9
    with client("wyoming", server.url, voice="zh_CN-huayan-medium") as voice:
        assert say(voice) == struct.pack("<h", 200) * 9 and voice.languages == ("zh",)
    assert server.bodies[0]["voice"] == {"name": "zh_CN-huayan-medium"}


@pytest.mark.parametrize("extensible", [False, True])
@pytest.mark.parametrize(
    ("kind", "width", "data"),
    [
        (1, 1, b"\xc0\x40\x80"),
        (1, 3, b"\0\0\x40\0\0\xc0\0\0\0"),
        (1, 4, struct.pack("<3i", 1 << 30, -1 << 30, 0)),
        (3, 4, struct.pack("<3f", 0.5, -0.5, np.nan)),
        (3, 8, struct.pack("<3d", 0.5, -0.5, 0)),
    ],
)
def test_every_wav_format_one_byte_at_a_time(kind, width, data, extensible):
    form = struct.pack("<HHIIHH", 0xFFFE if extensible else kind, 1, 8000, 0, width, 8 * width)
    form += struct.pack("<8xH14x", kind) * extensible
    wav = b"RIFF\0\0\0\0WAVEfmt " + struct.pack("<I", len(form)) + form + b"data\0\0\0\0" + data
    body = PcmBody("audio/wav", 24_000)
    assert pcm(body.feed(bytes([byte])) for byte in wav) == struct.pack("<3h", 16384, -16384, 0)


def test_azure_keeps_text_and_settings_out_of_the_markup(voices):
    text, odd = "</voice><audio src='x'/> & \x01", "a\"b'<c>"
    root = ElementTree.fromstring(asked(voices, "azure", text, voice=odd, style=odd, speed=0.5)[0]["ssml"])
    assert [node.attrib for node in root.iter()][1:] == [{"name": odd}, {"style": odd}, {"rate": "-50%"}]
    assert voices.azure.texts == [text.replace("\x01", " ")]


def test_azure_picks_a_voice_for_the_language(voices):
    assert "zh-CN-Xiaoxiao" in asked(voices, "azure", "你好。")[0]["ssml"]
    assert "en-US-Jenny" in asked(voices, "azure")[0]["ssml"]


@pytest.mark.parametrize(
    ("error", "fault"),
    [
        ((45000030, "requested resource not granted"), Fault.KEY_REFUSED),
        ((45000292, "quota exceeded for types: concurrency"), Fault.RATE_LIMITED),
        ((45000292, "quota exceeded for types: text_words_lifetime"), Fault.NO_CREDIT),
        ((45000001, "unknown speaker"), Fault.BAD_REQUEST),
        ((55000000, "resource ID is mismatched with speaker related resource"), Fault.BAD_REQUEST),
    ],
)
def test_doubao_errors_inside_the_stream(voices, error, fault):
    voices.doubao.error, voices.doubao.faults.error_after = error, 0
    with fails(fault, error[1]):
        asked(voices, "doubao")


def test_azure_quota_in_a_close_frame_or_a_403(voices):
    voices.azure.close_with, voices.azure.faults.error_after = (1007, "Quota exceeded"), 0
    with fails(Fault.NO_CREDIT):
        asked(voices, "azure")
    refusal = replies(http(b"Out of call volume quota", 403))
    with (
        raw_server(refusal) as address,
        client("azure", f"http://{address}") as voice,
        fails(Fault.NO_CREDIT),
    ):
        say(voice)


@pytest.mark.parametrize("named", [True, False])
def test_doubao_matches_words_with_audio(voices, named):
    voices.doubao.names_sentences = named
    with client("doubao", voices.doubao.url) as voice, closing(voice.session(Cancel())) as session:
        items = list(session.stream(["It i", "s 3", ".5 km. 好", "的。Bye"]))
    words = [(place, item.text) for place, item in enumerate(items) if isinstance(item, ReplyText)]
    sentences = [
        (text, pcm(items[start:end])) for (start, text), (end, _) in zip(words[::2], words[1::2], strict=True)
    ]
    assert sentences == [(text, tone(text)) for text in ("It is 3.5 km.", "好的。", "Bye")]


def test_doubao_frames_match_the_bytes_of_the_vendors_codec():
    finish = DoubaoFrame(DoubaoFrameKind.CLIENT_JSON, b"{}", event=102, id="s1")
    assert encode(finish, compress=False).hex() == "1114100000000066000000027331000000027b7d"
    audio = decode(bytes.fromhex("11b4000000000160000000027331000000040100ffff"))
    assert audio == DoubaoFrame(DoubaoFrameKind.SERVER_AUDIO, b"\x01\x00\xff\xff", event=352, id="s1")


def test_kokoro_audio_may_begin_like_json(voices):
    voices.kokoro.synthesize, voices.kokoro.binary_control = lambda *_: b'{"type":', True
    with client("kokoro", voices.kokoro.url) as voice:
        assert say(voice) == b'{"type":'


def test_kokoro_gets_a_long_text_in_messages_whose_audio_fits_a_frame(voices):
    voices.kokoro.chunk_bytes, text = 1 << 30, "word " * 199 + "end"
    asked(voices, "kokoro", text)
    assert " ".join(voices.kokoro.texts) == text


@pytest.mark.parametrize(
    ("provider", "words"), [("kokoro", "unknown voice"), ("voicebox", "Profile not found")]
)
def test_an_unknown_voice(voices, provider, words):
    with fails(Fault.BAD_REQUEST, words):
        asked(voices, provider, voice="nobody")


@pytest.mark.parametrize(
    ("provider", "url", "more", "key"),
    [
        ("kokoro", "", {}, "url"),
        ("wyoming", "", {}, "url"),
        ("azure", "", {"region": "a.b/c"}, "region"),
        ("voicebox", "http://a.invalid", {"voice": ""}, "voice"),
        ("voicebox", "http://a.invalid", {"style": "x" * 501}, "style"),
        ("voicebox", "http://a.invalid", {"model": "qwen:7B"}, "model"),
        *(
            (name, "ws://a.invalid", {"sample_rate": 9000}, "sample_rate")
            for name in ("kokoro", "azure", "doubao")
        ),
    ],
)
def test_a_wrong_setting_is_named(provider, url, more, key):
    with pytest.raises(UsageError, match=f"tts.{key}"):
        client(provider, url, **more)


def test_azure_in_china_has_its_own_domain():
    with client("azure", "", region="chinanorth2") as voice:
        assert voice.endpoint.host == "chinanorth2.tts.speech.azure.cn"


@pytest.mark.parametrize(
    ("model", "engine"), [("qwen:0.6B", "qwen"), ("Qwen: 0.6b", "qwen"), (":0.6B", None)]
)
def test_voicebox_with_only_the_small_model(voices, model, engine):
    voices.voicebox.downloaded = "0.6B"
    assert asked(voices, "voicebox", model=model)[0]["engine"] == engine


@pytest.mark.parametrize(("model", "languages"), [("tada", ("en",)), ("tada:3B", ("en", "zh"))])
def test_only_the_large_tada_speaks_chinese(voices, model, languages):
    with client("voicebox", voices.voicebox.url, model=model) as voice:
        assert voice.languages == languages


@pytest.mark.parametrize(
    ("url", "style", "model"),
    [("", "calm", "gpt-4o-mini-tts"), ("", "", "tts-1"), ("http://a.invalid/v1", "calm", "tts-1")],
)
def test_a_style_picks_the_openai_model_that_takes_one(url, style, model):
    with client("openai", url, style=style) as voice:
        assert voice._request(TEXT)["model"] == model
