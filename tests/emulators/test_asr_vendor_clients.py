"""Azure's and OpenAI's own clients check the emulated recognisers."""

import json
import subprocess
from pathlib import Path

import pytest

from device.audio.convert import wav
from tests.emulators.outside import python_with
from tests.system.net.support import KEY, silence, speech
from tools.emulators import Cloud, tone

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

INSTALLS = [["azure-cognitiveservices-speech==1.53.0", "openai[realtime]==3.76.1"]]


@pytest.fixture
def cloud():
    with Cloud(recognise=lambda pcm: f"heard {len(pcm) // 32}") as cloud:
        yield cloud


def drive(cloud, name, audio, key=KEY):
    (server := getattr(cloud, name)).key = KEY
    command = [
        python_with("asr-clients", INSTALLS),
        Path(__file__).with_name("drive_asr.py"),
        name,
        server.url,
        key,
    ]
    # An empty environment holds no proxy and no real key.
    done = subprocess.run(command, input=audio, capture_output=True, env={}, timeout=120, check=False)
    assert done.returncode == 0, done.stderr.decode()
    assert not any(session.violations for session in server.sessions)
    return json.loads(done.stdout)


def test_azure(cloud):
    seen = drive(cloud, "azure", audio := speech(400) + silence(500) + speech(200))
    assert seen[0] == ["RecognizingSpeech", "heard 300", 0, 3_000_000]
    assert [event for event in seen if event[0] == "RecognizedSpeech" and event[1]] == [
        ["RecognizedSpeech", "heard 900", 0, 9_000_000],
        ["RecognizedSpeech", "heard 200", 9_000_000, 2_000_000],
    ]
    assert seen[-1] == ["EndOfStream", "NoError"]
    assert cloud.azure.sessions[0].audio == audio


def test_azure_refusal(cloud):
    assert drive(cloud, "azure", speech(100), "wrong") == [["Error", "AuthenticationFailure"]]


def test_realtime(cloud):
    events = drive(cloud, "realtime", audio := tone("x" * 20))
    assert [event["class"].removeprefix("ConversationItemInputAudio") for event in events] == [
        "SessionCreatedEvent",
        "SessionUpdatedEvent",
        "TranscriptionDeltaEvent",
        "InputAudioBufferCommittedEvent",
        "TranscriptionCompletedEvent",
    ]
    assert events[2]["delta"] == events[4]["transcript"] == "heard 600"
    assert len({event["item_id"] for event in events[2:]}) == 1
    assert cloud.realtime.sessions[0].audio == audio


def test_realtime_failure(cloud):
    cloud.realtime.faults.error_after, cloud.realtime.failure = 0, "insufficient_quota"
    last = drive(cloud, "realtime", tone("x" * 5))[-1]
    assert last["class"].endswith("FailedEvent") and last["error"]["code"] == "insufficient_quota"


def test_transcription(cloud):
    assert drive(cloud, "transcription", wav(speech(400))) == "heard 400"
    assert cloud.transcription.bodies == [
        {"model": "gpt-transcribe", "languages[]": "en", "response_format": "json"}
    ]
