import json
from contextlib import closing

import pytest

from device.asr.providers.deepgram import DeepgramRecogniser, DeepgramSegments
from device.messages.errors import UsageError
from device.settings.schema import AsrSettings, NetworkSettings
from device.system.net.endpoint import ProviderConfig
from tests.system.net.support import read_until, send, silence, speech
from tools.emulators import Cloud, wait_until


@pytest.fixture
def server():
    with Cloud() as cloud:
        yield cloud.deepgram


def connect(url, language="en", **settings):
    return closing(
        DeepgramRecogniser(
            ProviderConfig(AsrSettings(url=url, **settings), language, NetworkSettings(), "asr")
        ).open()
    )


def result(end_s, text="", confidence=0.9, **flags):
    channel = {"alternatives": [{"transcript": text, "confidence": confidence}]}
    return json.dumps({"type": "Results", "start": 0.1, "duration": end_s, "channel": channel, **flags})


def ledger_with_flushes(*sizes):
    segments = DeepgramSegments()
    for samples in sizes:
        segments.note_audio(samples)
        segments.note_flush()
    return segments


def test_the_query_and_the_opening(server):
    with connect(
        server.url + "?keyterm=a&keyterm=b+c&punctuate=false&sample_rate=8000", "zh", model="x&y"
    ) as s:
        s.keep_alive()
        wait_until(lambda: server.sessions[0].messages)
    assert sorted(server.requests[0].query.items()) == [
        ("channels", "1"), ("encoding", "linear16"), ("endpointing", "100"), ("interim_results", "true"),
        ("keyterm", "a"), ("keyterm", "b c"), ("language", "zh"), ("model", "x&y"), ("punctuate", "false"),
        ("sample_rate", "16000"),
    ]  # fmt: skip
    assert server.sessions[0].packets == [silence(100)]
    assert server.sessions[0].messages == [{"type": "KeepAlive"}]


def test_the_stream_goes_on_after_a_flush(server):
    with connect(server.url) as stream:
        for count in (1, 2):
            send(stream, speech(200))
            stream.flush()
            final = read_until(stream, lambda t: t.final)
            assert (final.settled.split(), final.covers, final.confidence) == (
                ["hello"] * count,
                3200 * count,
                0.9,
            )


def test_finish_gets_the_final_that_a_flush_did_not(server):
    server.answers_finalize = False
    with connect(server.url) as stream:
        send(stream, speech(100))
        stream.flush()
        assert stream.read(0.05) is None
        stream.finish()
        assert read_until(stream, lambda t: t.final).settled == "hello"


def test_a_cold_network_does_not_open_early():
    early = [
        DeepgramRecogniser(
            ProviderConfig(AsrSettings(url="ws://a.invalid"), "en", NetworkSettings(keep_warm=w), "asr")
        ).capabilities.opens_early
        for w in (True, False)
    ]
    assert early == [True, False]


@pytest.mark.parametrize(
    ("end_s", "covers"), [(0.9999999, 16_050), (1.01, 16_050), (0.9, 14_400), (9, 32_050)]
)
def test_times_are_rounded_to_what_was_sent(end_s, covers):
    assert ledger_with_flushes(16_050, 16_000).take(result(end_s, is_final=True)).covers == covers


def test_each_flush_answer_covers_its_own_flush_and_no_later_one():
    segments = ledger_with_flushes(16_000, 16_000)
    assert segments.take(result(1.0, "a", is_final=True)).covers == 16_000
    assert segments.take(result(0.9, is_final=True, from_finalize=True)).covers == 16_000
    assert segments.take(result(1.8, is_final=True, from_finalize=True)).covers == 32_000


def test_an_unanswered_flush_does_not_hold_back_the_next():
    assert (
        ledger_with_flushes(16_000, 16_000).take(result(1.8, is_final=True, from_finalize=True)).covers
        == 32_000
    )


def test_an_interim_replaces_the_last_and_confidence_is_the_weakest_piece():
    segments = ledger_with_flushes(48_000)
    segments.take(result(1, "turn", 0.6, is_final=True))
    segments.take(result(1.5, "", 0.0, is_final=True))
    segments.take(result(2, "of"))
    latest = segments.take(result(3, "off"))
    assert (latest.settled, latest.interim, latest.final, latest.confidence) == ("turn", "off", False, 0.6)


@pytest.mark.parametrize(
    "message", ["[]", "{", '{"channel":{"alternatives":[]},"start":0,"duration":0}', result(1e300)]
)
def test_malformed_results(message):
    with pytest.raises(ValueError):
        DeepgramSegments().take(message)


@pytest.mark.parametrize(("path", "model"), [("/v2/listen", ""), ("/v1/listen", "flux-general-en")])
def test_flux_is_refused_by_name(path, model):
    with pytest.raises(UsageError, match="Flux"):
        DeepgramRecogniser(
            ProviderConfig(
                AsrSettings(url=f"ws://a.invalid{path}", model=model), "en", NetworkSettings(), "asr"
            )
        )
