"""The frame of the command line, and the commands that need no sound: config, models and status."""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest

from device import __version__
from device.api.control import ControlServer
from device.cli import config
from device.cli.main import COMMANDS, main

HEALTH = {
    "ok": True,
    "problems": [],
    "state": "idle",
    "uptime_s": 3700.2,
    "muted": False,
    "turns": {"total": 3, "failed": 1},
    "latency_ms": {"p50": 410, "p95": None},
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "earshot").mkdir()
    (tmp_path / "earshot/config.toml").touch()
    for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("EARSHOT_DEVICE_STATE_DIR", str(tmp_path / "state"))


@pytest.fixture
def earshot(capsys):
    return lambda *words: (main(words), *capsys.readouterr())


@pytest.fixture
def health(tmp_path):
    document = dict(HEALTH)
    with closing(ControlServer(tmp_path / "state", {"status": lambda _: document})) as server:
        server.start()
        yield document


def test_help_and_version(earshot):
    status, out, _ = earshot("--help")
    assert status == 0 and all(name in out for name in COMMANDS)
    assert earshot("--version") == (0, f"earshot {__version__}\n", "")
    status, out, _ = earshot("config", "show", "--help")
    assert status == 0 and "--set" in out


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((), "usage"),
        (("stats",), "Did you mean status?"),
        (("--json", "status"), "comes before"),
        (("config",), "required"),
        (("volume", "500"), "from 0 to 100"),
        (("status", "--key=hidden"), "no option --key"),
        (("status", "--set", "llm.api_key=", "hidden"), "more words"),
        (("status", "--config", "/absent\x1b[2J.toml"), "Cannot read /absent.toml"),
        (("config", "check", "--set", "audio.volum=3"), "audio.volume"),
        (("config", "check", "--set", "tts.voice=alloy"), "no voice"),
        (("models", "pull", "silero"), "silero-vad"),
        (("models", "pull", "--from", "/absent"), "not a folder"),
    ],
)
def test_a_wrong_call_exits_2_with_its_cause(earshot, words, said):
    status, _, err = earshot(*words)
    assert status == 2 and said in err and "hidden" not in err


def test_shared_options_work_before_and_after_a_nested_name(earshot, tmp_path):
    (tmp_path / "c.toml").write_text('llm.api_key = "hidden"')
    before = ("--json", "--config", str(tmp_path / "c.toml"), "--set=audio.volume=5")
    status, out, _ = earshot("config", *before, "show", "--set", "audio.input=usb")
    shown = json.loads(out)
    assert status == 0 and "hidden" not in out
    assert (shown["settings"]["audio"]["volume"], shown["settings"]["audio"]["input"]) == (5, "usb")
    assert shown["sources"]["llm.api_key"] == str(tmp_path / "c.toml")


def test_config_show_names_sources_and_masks_keys(earshot):
    _, out, _ = earshot("config", "show", "--changed", "--set", "llm.api_key=hidden")
    assert out.split("[llm]")[1].split() == ["api_key", "=", '"********"', "#", "--set"]
    assert "[audio]" not in out and "[audio]" in earshot("config", "show")[1]


def test_an_error_under_json_is_json_too(earshot):
    status, out, err = earshot("status", "--json")
    assert status == 1 and "not running" in err and json.loads(out)["ok"] is False


@pytest.mark.parametrize("words", [("ask",), ("config",), ("volume", "loud"), ("fleet", "send")])
def test_a_wrong_call_under_json_is_json_too(earshot, words):
    status, out, _ = earshot(*words, "--json")
    assert status == 2 and f"earshot {words[0]}" in json.loads(out)["fix"]


def test_an_error_is_wrapped_for_a_person_but_not_for_a_log(earshot, monkeypatch):
    words = ("config", "check", "--set", "llm.provider=openia")
    assert len(earshot(*words)[2].splitlines()) == 2
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    lines = earshot(*words)[2].splitlines()
    assert len(lines) == 4 and max(map(len, lines)) <= 80


def test_models_list_tells_missing_from_damaged(earshot, tmp_path):
    status, out, _ = earshot("models", "list")
    assert status == 0 and "earshot models pull" in out
    folder = tmp_path / "earshot/models/silero-vad"
    folder.mkdir(parents=True)
    (folder / "silero_vad.onnx").write_text("rubbish")
    status, out, _ = earshot("models", "list", "--json")
    states = {model["name"]: (model["state"], model["needed"]) for model in json.loads(out)["models"]}
    assert status == 1
    assert (states["silero-vad"], states["en_GB-cori-high"]) == (("damaged", True), ("missing", False))


def test_status_for_people_and_for_scripts(earshot, health):
    status, out, _ = earshot("status", "--set", "llm.api_key_file=/unreadable")
    assert status == 0
    assert all(text in out for text in ("1 h 1 min", "total 3, failed 1", "p50 410 ms"))
    health.update(ok=False, problems=[{"code": "deaf", "message": "No sound\x1b[2J comes in. " * 9}])
    status, out, _ = earshot("status")
    assert status == 1 and "(deaf)" in out and "\x1b" not in out
    assert max(map(len, out.splitlines())) <= 80
    status, out, _ = earshot("status", "--json")
    assert (status, json.loads(out)) == (1, health)


def test_status_imports_nothing_heavy(health):
    code = "import sys; from device.cli.main import main; assert main(['status']) == 0; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "device.cli.status" in loaded
    assert not {"numpy", "onnxruntime", "paho", "ssl", "logging", "http", "argparse", "msgspec"} & set(loaded)


def test_ctrl_c_is_quiet(earshot, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(config, "run", interrupted)
    assert earshot("config", "check") == (130, "", "")


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        command = [sys.executable, "-m", "device", "config", "show"]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")
