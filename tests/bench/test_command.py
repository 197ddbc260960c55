"""`earshot bench` as its user runs it, on the real pipeline and emulated clouds."""

import json
import logging
import sys
import threading

import numpy as np
import pytest
import soundfile

from device.cli.main import main
from device.messages.base import RATE
from device.runtime.render import render
from device.settings.load import load
from device.system.models.store import ModelStore, needed
from device.tts.providers.espeak import EspeakVoice
from tools.emulators import Cloud, Reply

KEY = "sk-not-to-be-shown"


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EARSHOT_DEVICE_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    for module in (sys, threading):  # the command takes these over
        monkeypatch.setattr(module, "excepthook", module.excepthook)
    (tmp_path / "config.toml").touch()
    (tmp_path / "clips").mkdir()
    return lambda *words: (main(["bench", "--config", "config.toml", *words]), *capsys.readouterr())


@pytest.fixture
def models(bench, tmp_path):
    settings = load(tmp_path / "config.toml").settings
    if ModelStore(settings.models).lacking(needed(settings)):
        pytest.skip("needs `earshot models pull`")


@pytest.fixture
def cloud(models, tmp_path):
    with Cloud(recognise=lambda pcm: "why is the sky blue") as cloud:
        services = (
            ("asr", "deepgram", cloud.deepgram),
            ("llm", "openai", cloud.chat),
            ("tts", "openai", cloud.speech),
        )
        (tmp_path / "config.toml").write_text(
            "[turn]\nfirst_audio_timeout_s=60\nacknowledge_after_s=0\n"  # for a busy machine
            + "".join(
                f'[{section}]\nprovider="{provider}"\nurl="{service.url}"\nmodel="one"\napi_key="{KEY}"\n'
                + "connect_timeout_s=60\n"
                + "chunk_timeout_s=60\n" * (section != "asr")
                for section, provider, service in services
            )
        )
        yield cloud


def say(path, *halves, pause_s=0.0):
    parts = [np.trim_zeros(render(EspeakVoice("en"), half, RATE) // 2) for half in halves]
    soundfile.write(path, np.concatenate([np.pad(part, (round(pause_s * RATE), 0)) for part in parts]), RATE)


def test_two_models_take_turns_on_the_same_clips(bench, cloud, tmp_path):
    say("clips/sky.wav", "why is the sky blue")
    (tmp_path / "clips/broken.wav").write_text("no sound")
    cloud.chat.respond = lambda body: "Air." if body["model"] == "one" else Reply("")
    status, out, err = bench(
        "--clips", "clips", "--turns", "2", "--versus", "llm.model=two", "--out", "r", "--json"
    )
    document = json.loads(out)
    assert status == 1 and document == json.loads((tmp_path / "r.json").read_text())
    assert [(turn["side"], turn["status"]) for turn in document["turns"]] == [
        ("A", "answered"),
        ("B", "failed"),
        ("B", "failed"),
        ("A", "answered"),
    ]
    assert document["changes"] == {"llm.model": ["one", "two"]}
    assert document["groups"]["chat"]["sides"]["B"]["stages"]["text_to_token"]["failures"] == 2
    assert "broken.wav" in document["notes"][0]
    assert KEY not in out + err + (tmp_path / "r.html").read_text()


def test_without_an_llm_only_commands_are_asked_and_nothing_is_changed(bench, cloud, tmp_path):
    cloud.deepgram.recognise = lambda pcm: "set the volume to sixty percent"
    status, out, _ = bench("--turns", "1", "--set", "llm.provider=none")
    assert status == 0 and "There is no LLM" in out and "Offline commands: 1 of 1 answered" in out
    assert max(map(len, out.splitlines())) <= 80
    assert not (tmp_path / "state").exists()
    assert not any("time" in body["input"] for body in cloud.speech.bodies)
    assert sorted(path.suffix for path in tmp_path.glob("bench-*")) == [".html", ".json"]


def test_patience_trades_cut_offs_for_waiting(bench, cloud, tmp_path):
    say("clips/hesitant.wav", "why is the sky", "so very blue", pause_s=1.6)
    say("clips/whole.wav", "why is the sky blue")
    soundfile.write("clips/silence.wav", np.zeros(RATE), RATE)
    (tmp_path / "clips/memo.m4a").write_bytes(b"\0\0\0\x18ftypM4A ")
    status, out, _ = bench("--patience", "clips", "--json")
    document = json.loads(out)
    quick, patient = document["patience"]["quick"], document["patience"]["patient"]
    assert status == 0 and document["recordings"] == 3 and "memo.m4a" in document["notes"][0]
    (cut,) = quick["cut_offs"]
    assert cut["file"] == "hesitant.wav" and 2000 < cut["at_ms"] < 3200 and cut["lost_ms"] > 1600
    assert patient["cut_offs"] == [] and patient["unheard"] == ["silence.wav"]
    assert quick["wait_ms"]["max"] < 1600 < patient["wait_ms"]["median"]
    assert "hesitant.wav: cut at" in bench("--patience", "clips", "--set", "listen.mode=wake")[1]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("--turns", "0"), "--turns must be"),
        (("--versus", "llm.modle=x"), "--versus"),
        (("--versus", "nonsense"), "--versus takes"),
        (("--versus-config", "absent.toml"), "absent.toml"),
        (("--clips", "absent"), "Cannot read absent"),
        (("--clips", "clips"), "no recording"),
        (("--patience", "clips", "--turns", "3"), "does not go with"),
        (("--out", "config.toml/r"), "Cannot save"),
    ],
)
def test_a_wrong_call_is_explained(bench, words, complaint):
    status, out, err = bench(*words)
    assert (status, out) == (2, "") and complaint in err
