"""The vendors' own clients check the emulators, which in turn check our clients."""

import json
import math
import subprocess
from pathlib import Path

import pytest

from tests.emulators.outside import python_with
from tests.system.net.support import KEY, silence, speech
from tools.emulators import Call, Cloud, Reply, tone

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

INSTALLS = [
    ["deepgram-sdk==7.17.0", "openai==3.76.1", "aiohttp==3.14.5", "websockets==17.4"],
    ["--no-deps", "veadk-python==1.1.19"],
]
AUDIO = speech(400) + silence(400) + speech(200)


@pytest.fixture(scope="module")
def python():
    return python_with("vendor-clients", INSTALLS)


@pytest.fixture
def cloud():
    with Cloud(recognise=lambda pcm: f"heard {len(pcm) // 32}") as cloud:
        for service in (cloud.deepgram, cloud.doubao, cloud.chat, cloud.speech):
            service.key = KEY
        yield cloud


@pytest.fixture
def drive(python, cloud):
    def drive(name):
        command = [python, Path(__file__).with_name("drive.py"), name, getattr(cloud, name).url, KEY]
        # An empty environment holds no proxy and no real key.
        done = subprocess.run(command, input=AUDIO, capture_output=True, env={}, timeout=120, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    return drive


@pytest.mark.parametrize("split", [None, 50])
def test_deepgram(cloud, drive, split):
    cloud.deepgram.faults.split_bytes = split
    *results, metadata = drive("deepgram")
    assert {result["class"] for result in results} == {"ListenV1Results"}
    fields = ("start", "duration", "is_final", "speech_final", "from_finalize")
    assert [(r["channel"]["alternatives"][0]["transcript"], *map(r.get, fields)) for r in results] == [
        ("heard 400", 0, 0.4, False, False, False),
        ("heard 600", 0, 0.6, True, True, False),
        ("heard 400", 0.6, 0.4, True, False, True),
        ("", 1, 0, True, False, False),
    ]
    assert [word["word"] for word in results[1]["channel"]["alternatives"][0]["words"]] == ["heard", "600"]
    assert (metadata["class"], metadata["duration"]) == ("ListenV1Metadata", 1)
    session = cloud.deepgram.sessions[0]
    assert session.audio == AUDIO and not session.violations
    assert [message["type"] for message in session.messages] == ["KeepAlive", "Finalize", "CloseStream"]


def test_doubao(cloud, drive):
    *interims, last = drive("doubao")
    assert interims[0]["payload_msg"]["result"]["utterances"][0]["definite"] is False
    assert not any(response["is_last_package"] for response in interims)
    assert (last["code"], last["is_last_package"], last["payload_sequence"]) == (0, True, 7)
    utterance = {"text": "heard 1000", "definite": True, "start_time": 0, "end_time": 1000}
    result = {"text": "heard 1000", "utterances": [utterance]}
    assert last["payload_msg"] == {"audio_info": {"duration": 1000}, "result": result}
    assert last["payload_size"] == len(json.dumps(last["payload_msg"]))
    assert cloud.doubao.sessions[0].audio == AUDIO and not cloud.doubao.sessions[0].violations


def test_doubao_error(cloud, drive):
    cloud.doubao.faults.error_after = 0
    cloud.doubao.interim_ms = math.inf  # this client may lose an error that comes while it still sends
    [error] = drive("doubao")
    assert (error["code"], error["payload_msg"]) == (55000031, {"error": "server busy"})


def test_chat(cloud, drive):
    cloud.chat.script.append(
        Reply("好的, one moment.", [Call("volume", '{"level": 5}'), Call("time")], "Hmm.")
    )
    completion = drive("chat")
    [choice] = completion["choices"]
    message = choice["message"]
    assert (choice["finish_reason"], message["role"]) == ("tool_calls", "assistant")
    assert (message["content"], message["reasoning_content"]) == ("好的, one moment.", "Hmm.")
    calls = [(c["id"], c["function"]["name"], c["function"]["arguments"]) for c in message["tool_calls"]]
    assert calls == [("call_1_0", "volume", '{"level": 5}'), ("call_1_1", "time", "{}")]
    assert completion["model"] == "emulated" and completion["usage"]["completion_tokens"] > 0


def test_chat_error(cloud, drive):
    cloud.chat.faults.error_after = 1
    assert drive("chat") == {"error": "APIError", "message": "The model broke down"}


def test_speech(cloud, drive):
    cloud.speech.faults.split_bytes = 333
    assert bytes.fromhex(drive("speech")) == tone("Hello there.")
