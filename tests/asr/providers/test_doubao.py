import json
from contextlib import closing

import pytest

from device.asr.base import Transcript
from device.asr.providers.doubao import DoubaoRecogniser, transcribe
from device.messages.errors import Fault
from device.settings.schema import AsrSettings, NetworkSettings
from device.system.net.endpoint import ProviderConfig
from device.system.net.protocols.doubao import DoubaoFrame, DoubaoFrameKind
from tests.system.net.support import KEY, fails, read_until, send, speech
from tools.emulators import Cloud, wait_until

NOTHING = Transcript("", "", 0, final=False)


@pytest.fixture
def server():
    with Cloud() as cloud:
        yield cloud.doubao


def connect(server, **settings):
    return closing(
        DoubaoRecogniser(
            ProviderConfig(
                AsrSettings(url=server.url, api_key=KEY, **settings), "zh", NetworkSettings(), "asr"
            )
        ).open()
    )


def frame(ms, *utterances, last=False):
    result = {"utterances": [{"text": text, "definite": definite} for text, definite in utterances]}
    return DoubaoFrame(
        DoubaoFrameKind.SERVER_JSON,
        json.dumps({"audio_info": {"duration": ms}, "result": result}).encode(),
        last=last,
    )


def test_both_kinds_of_key(server):
    with connect(server), connect(server, app_id="42", resource_id="volc.seedasr.sauc.duration"):
        new, old = (request.headers for request in server.requests)
    assert (new["X-Api-Key"], new["X-Api-Resource-Id"]) == (KEY, "volc.bigasr.sauc.duration")
    assert (old["X-Api-App-Key"], old["X-Api-Access-Key"]) == ("42", KEY) and "X-Api-Key" not in old
    assert old["X-Api-Resource-Id"] == "volc.seedasr.sauc.duration"
    assert new["X-Api-Connect-Id"] != old["X-Api-Connect-Id"]


def test_audio_does_not_wait_for_the_config_reply(server):
    server.delay_s = 60
    with connect(server, end_window_size=450) as stream:
        send(stream, speech(200))
        wait_until(lambda: server.sessions[0].audio == speech(200))
    assert server.sessions[0].messages[0]["request"]["end_window_size"] == 450


def test_a_refused_config_gives_the_servers_reason(server):
    with (
        connect(server, model="other") as stream,
        fails(Fault.BAD_REQUEST, "45000001: an unknown model_name"),
    ):
        read_until(stream, bool)


def test_definite_utterances_are_settled_and_only_the_cut_is_final():
    cut = transcribe(frame(500, ("你好。", True)), NOTHING, 16_000)
    assert cut == Transcript("你好。", "", 8000, final=True)
    assert transcribe(frame(500, ("你好。", True)), cut, 16_000) is None
    assert not transcribe(frame(700, ("你好。", True)), cut, 16_000).final
    assert transcribe(frame(9000, ("你好。", True), ("几", False)), cut, 16_000) == Transcript(
        "你好。", "几", 16_000, False
    )


def test_a_bare_last_frame_keeps_the_text_and_covers_everything():
    before = Transcript("what", "time", 100, final=False)
    assert transcribe(DoubaoFrame(DoubaoFrameKind.SERVER_JSON, b"{}", last=True), before, 999) == Transcript(
        "what time", "", 999, True
    )


def test_text_without_utterances_is_interim():
    assert (
        transcribe(
            DoubaoFrame(DoubaoFrameKind.SERVER_JSON, b'{"result":{"text":"hi"}}'), NOTHING, 999
        ).interim
        == "hi"
    )


@pytest.mark.parametrize(
    ("failure", "fault"),
    [
        ((45000292, "quota exceeded for types: audio_duration_lifetime"), Fault.NO_CREDIT),
        ((45000292, "quota exceeded for types: concurrency"), Fault.RATE_LIMITED),
        ((45000000, "quota exceeded for types: concurrency"), Fault.RATE_LIMITED),
    ],
)
def test_a_spent_trial_is_not_a_rate_limit(server, failure, fault):
    server.faults.error_after, server.failure = 0, failure
    with connect(server) as stream, fails(fault):
        send(stream, speech(300))
        read_until(stream, bool)


OLD, NEW = "volc.bigasr.sauc.duration", "volc.seedasr.sauc.duration"


@pytest.mark.parametrize("app_id", ["", "42"])
def test_a_new_application_gets_model_2_and_keeps_it(server, app_id):
    server.granted = (NEW,)
    doubao = DoubaoRecogniser(
        ProviderConfig(
            AsrSettings(url=server.url, api_key=KEY, app_id=app_id), "zh", NetworkSettings(), "asr"
        )
    )
    for _ in range(2):
        doubao.open().close()
    assert [request.headers["X-Api-Resource-Id"] for request in server.requests] == [OLD, NEW, NEW]


def test_a_resource_that_is_set_is_the_only_one_tried_and_a_refusal_of_both_says_so(server):
    server.granted = ()
    with fails(Fault.KEY_REFUSED):
        connect(server, resource_id=OLD)
    assert len(server.requests) == 1
    with fails(Fault.KEY_REFUSED, r"Both .* set asr\.resource_id"):
        connect(server)
