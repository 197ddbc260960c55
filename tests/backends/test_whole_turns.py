"""Whole turns through `earshot ask`, with a pause of 600 ms in the question."""

import json
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.asr.test_contract import ALL, EMULATORS
from tests.emulators.outside import python_with
from tools.emulators import Cloud, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

INSTALLS = [["wyoming-faster-whisper==3.8.1", "safetensors"]]
# Words that Whisper tiny hears rightly in eSpeak's voice, wherever the audio is cut.
HALVES = ("Who is the", "president of Germany?")
QUESTION = "who is the president of germany"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng to speak the question")
    path, halves = tmp_path_factory.mktemp("clip") / "question.wav", []
    for words in HALVES:
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", path, words], check=True)
        samples, rate = soundfile.read(path, dtype="int16")
        halves.append(np.trim_zeros(samples))
    soundfile.write(path, np.concatenate([halves[0], np.zeros(rate * 600 // 1000, "int16"), halves[1]]), rate)
    return path


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    """The URL of a real wyoming-faster-whisper."""
    python, folder = python_with("faster-whisper", INSTALLS), tmp_path_factory.mktemp("whisper")
    subprocess.run([python, "-P", Path(__file__).with_name("convert_whisper.py"), folder], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    url = f"tcp://127.0.0.1:{address[1]}"
    options = [
        "--model",
        folder,
        "--data-dir",
        folder,
        "--local-files-only",
        "--beam-size",
        "1",
        "--cpu-threads",
        "1",
        "--uri",
        url,
    ]

    def listening():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    with subprocess.Popen([python, "-m", "wyoming_faster_whisper", *options]) as server:
        try:
            wait_until(listening, 300)
            yield url
        finally:
            server.kill()


def ask(clip, cloud, provider, url, folder):
    """What the language model was asked last."""
    (config := folder / "earshot.toml").write_text(
        f"""
        device.state_dir = "state"
        turn.first_audio_timeout_s = 40
        asr = {{provider = "{provider}", url = "{url}", local_fallback = false}}
        llm = {{provider = "openai", url = "{cloud.chat.url}"}}
        tts = {{provider = "openai", url = "{cloud.speech.url}"}}
        """
    )
    command = [sys.executable, "-m", "device", "ask", clip, "--json", "--config", config]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    assert "Hello there." in json.loads(done.stdout).values()
    return " ".join(re.findall(r"\w+", cloud.chat.bodies[-1]["messages"][-1]["content"].lower()))


def test_a_real_wyoming_server(clip, whisper, tmp_path):
    with Cloud() as cloud:
        assert ask(clip, cloud, "wyoming", whisper, tmp_path).endswith(QUESTION)


def by_sound(pcm):
    """Names the halves that the audio holds, going by the sound on either side of the long pause."""
    loud = np.flatnonzero(np.abs(np.frombuffer(pcm, "<i2")) > 300)
    if np.diff(loud).max(initial=0) > 8000:
        return " ".join(HALVES)
    return HALVES[int(loud[-1] - loud[0] > 16_000)]


@pytest.mark.parametrize("provider", ALL)
def test_each_emulated_recogniser(clip, provider, tmp_path):
    with Cloud(recognise=by_sound) as cloud:
        server = getattr(cloud, EMULATORS.get(provider, provider))
        server.interim_ms = 1e9
        assert ask(clip, cloud, provider, server.url, tmp_path).endswith(QUESTION)
        assert not any(session.violations for session in server.sessions)
