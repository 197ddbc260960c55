"""The vendors' own code checks the emulated voices. OpenAI's is in test_vendor_clients.py."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.emulators.outside import python_with
from tests.system.net.support import KEY
from tools.emulators import tone
from tools.emulators.voices import Voices

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def drive(name):
    sdks = ["azure-cognitiveservices-speech==1.53.0", "websockets==17.4"]
    python = python_with("voices", (sdks, ["--no-deps", "veadk-python==1.1.19"]))
    with Voices() as voices:
        server = getattr(voices, name)
        server.key = KEY
        # -P keeps this folder off the path. An empty environment holds no proxy and no real key.
        command = [python, "-P", Path(__file__).with_name("drive_voices.py"), name, server.url, KEY]
        done = subprocess.run(command, capture_output=True, env={}, timeout=120, check=False)
    assert done.returncode == 0 and not server.violations, (server.violations, done.stderr.decode())
    return json.loads(done.stdout)


def test_azure():
    expected = [
        ["SynthesizingAudioCompleted", tone(text, 16_000).hex()] for text in ("Tom & Jerry.", "Again.")
    ]
    assert drive("azure") == expected


def test_doubao():
    frames = drive("doubao")
    assert [(event, session) for _, event, session, _ in frames] == [
        ("ConnectionStarted", ""),
        *((event, "s1") for event in ("SessionStarted", "TTSSentenceStart", "TTSResponse", "TTSSentenceEnd")),
        ("SessionFinished", "s1"),
        ("ConnectionFinished", ""),
    ]
    assert (frames[3][0], frames[3][3]) == ("AudioOnlyServer", tone("你好").hex())
    assert json.loads(bytes.fromhex(frames[5][3]))["status_code"] == 20000000
