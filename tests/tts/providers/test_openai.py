import io
import wave
from contextlib import closing

import pytest

from device.messages.errors import Cancelled, Fault
from device.settings.schema import NetworkSettings, TtsSettings
from device.system.net.endpoint import ProviderConfig
from device.system.workers.threads import Cancel
from device.tts.pcm_body import PcmBody
from device.tts.providers.openai import OpenAiVoice
from tests.system.net.support import KEY, WAIT_S, fails
from tools.emulators import Cloud, tone, wait_until

TEXT = "Hello there, you."


@pytest.fixture
def server():
    with Cloud() as cloud:
        cloud.speech.key = KEY
        yield cloud.speech


def client(url, **settings):
    settings = {"url": url, "api_key": KEY, "chunk_timeout_s": WAIT_S} | settings
    return closing(OpenAiVoice(ProviderConfig(TtsSettings(**settings), "en", NetworkSettings(), "tts")))


def speak(server, text=TEXT, **settings):
    with client(server.url, **settings) as voice:
        chunks = list(voice.speak(text, Cancel()))
    assert all(chunk.pcm and len(chunk.pcm) % 2 == 0 for chunk in chunks)
    return b"".join(chunk.pcm for chunk in chunks), {chunk.rate for chunk in chunks}


def wav(pcm, rate=22_050, channels=1, width=2):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((channels, width, rate, 0, "NONE", ""))
        writer.writeframes(pcm)
    return file.getvalue()


@pytest.mark.parametrize("split", [None, 333])
def test_pcm_arrives_whole_at_the_set_rate(server, split):
    server.faults.split_bytes = split
    assert speak(server, model="m", voice="v", sample_rate=16_000) == (tone(TEXT), {16_000})
    assert server.bodies == [{"model": "m", "voice": "v", "input": TEXT, "response_format": "pcm"}]


def test_a_wav_header_gives_the_rate_and_only_its_audio_is_played(server):
    server.synthesize = lambda text: wav(tone(text)) + b"LIST\x04\x00\x00\x00INFO"
    assert speak(server) == (tone(TEXT), {22_050})


@pytest.mark.parametrize("size", [bytes(4), b"\xff" * 4])
def test_a_streamed_stereo_wav_one_byte_at_a_time(size):
    data, body = wav(b"LlRr" * 9, channels=2), PcmBody("audio/wav", 24_000)
    data = data[:36] + b"JUNK\x03\x00\x00\x00abc\x00" + b"data" + size + data[44:]
    assert b"".join(chunk.pcm for byte in data if (chunk := body.feed(bytes([byte])))) == b"Oo" * 9


def test_pcm_that_looks_like_json_is_played_at_its_stated_rate(server):
    server.synthesize, server.content_type = lambda text: b'{"ab', "audio/pcm;rate=16000"
    assert speak(server) == (b'{"ab', {16_000})


@pytest.mark.parametrize(
    ("content_type", "body", "words"),
    [
        ("application/json", b'{"detail":"no such voice"}', "JSON in place of audio: no such voice"),
        ("audio/mpeg", bytes(99), "audio/mpeg"),
        ("audio/pcm", b"ID3\x04" + bytes(99), "MP3"),
        ("application/octet-stream", b"\xff\xfb\x90\x00", "MP3"),
        ("audio/wav", wav(bytes(90), channels=9), "9 channels"),
        ("audio/wav", wav(bytes(98), rate=1), "1 Hz"),
        ("audio/wav", b"RIFF....WAVEJUNK\xff\xff\xff\xff", "header"),
        ("audio/pcm", b"", "no audio"),
        ("audio/pcm", bytes(48_000 * 60), "far more audio"),
    ],
    ids=range(9),
)
def test_anything_else_is_refused(server, content_type, body, words):
    server.synthesize, server.content_type = lambda text: body, content_type
    with fails(Fault.BAD_REPLY, words):
        speak(server)


def test_blank_text_costs_no_request(server):
    assert speak(server, " ") == (b"", set()) and not server.requests


def test_the_first_chunk_may_be_slower_than_the_gaps(server):
    server.first_chunk_s, server.gap_s = 0.2, 100
    with client(server.url, chunk_timeout_s=0.05) as voice:
        chunks = voice.speak(TEXT, Cancel())
        assert tone(TEXT).startswith(next(chunks).pcm)
        with fails(Fault.TIMEOUT):
            list(chunks)


def test_nothing_comes_after_a_cancel_and_the_next_clause_is_clean(server):
    server.gap_s, cancel = 100, Cancel()
    with client(server.url) as voice:
        chunks = voice.speak(TEXT, cancel)
        next(chunks)
        cancel.fire()
        with pytest.raises(Cancelled):
            next(chunks)
        wait_until(lambda: server.abandoned == 1)
        server.gap_s, server.jitter_s = 0, 0.005
        assert b"".join(chunk.pcm for chunk in voice.speak("Next one.", Cancel())) == tone("Next one.")


@pytest.mark.parametrize(
    ("name", "value", "fault"),
    [
        ("refuse", 401, Fault.KEY_REFUSED),
        ("error_after", 2, Fault.UNREACHABLE),
        ("no_end_marker", True, Fault.UNREACHABLE),
    ],
)
def test_faults(server, name, value, fault):
    setattr(server.faults, name, value)
    with fails(fault):
        speak(server)


def test_identity_follows_the_sound_and_holds_no_secret():
    def identity(**settings):
        with client(f"http://a.invalid/v1?key={KEY}", **settings) as voice:
            return voice.identity

    assert len({identity(), identity(voice="v"), identity(model="m"), identity(sample_rate=8000)}) == 4
    assert identity() == identity(api_key="other") and KEY not in identity()
