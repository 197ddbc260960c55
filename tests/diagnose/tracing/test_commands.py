"""`turns` and `replay`, on traces that a real daemon wrote in format version 1, and on bad ones."""

import json
import shutil
from pathlib import Path

import pytest

from device.cli.main import main
from device.diagnose.tracing import traces
from tests.diagnose.tracing.support import HEARD, Traced

SAMPLES = Path(__file__).with_name("samples")
SAMPLE = traces.trace_files(SAMPLES)[0]


@pytest.fixture
def earshot(tmp_path, capsys):
    def run(*words):
        status = main([*map(str, words), "--config=/dev/null", f"--set=device.state_dir={tmp_path}"])
        out, err = capsys.readouterr()
        assert "\x1b" not in out + err
        assert "--json" in words or max(map(len, out.splitlines()), default=0) <= 80
        return status, out + err

    return run


def test_version_1_still_opens(earshot, tmp_path):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    turns = json.loads(earshot("turns", "--json")[1])["turns"]
    assert [turn["outcome"] for turn in turns] == ["answered", "near_miss", "no_command"]
    status, out = earshot("turns")
    assert status == 0 and "slowest: synthesis; asr local" in out and "wake score 0.96" in out
    assert "near miss" not in earshot("turns", "-n", 1)[1]
    assert "# slowest" in earshot("turns", "C79CE147-3")[1]
    # A later core may decide otherwise, but it must still run the turn.
    for name in (SAMPLE, "3"):
        steps = json.loads(earshot("replay", name, "--json")[1])["steps"]
        assert "Release" in [command["type"] for step in steps for command in step["commands"]]
    assert earshot("replay", "n1") == (2, earshot("replay", "c79ce147-n1")[1])


def test_replay_shows_each_decision_and_what_another_setting_would_change(earshot, tmp_path):
    assert earshot("turns") == (0, "No turn has been recorded.\n") and earshot("replay")[0] == 1
    scene = Traced(tmp_path, trace_words=True)
    scene.turn()
    scene.files()
    status, out = earshot("replay")
    assert status == 0 and "decides the same" in out and f'Think reply=2 "{HEARD}"' in out
    assert earshot("replay", "--set=turn.patience=patient")[1] == out
    status, out = earshot("replay", "--what-if", "--set=turn.patience=patient")
    assert status == 0 and "Release reply=2 (no longer)" in out
    (path,) = traces.trace_files(tmp_path)
    path.write_text(path.read_text().replace('"think_early":true', '"think_early":false'))
    status, out = earshot("replay")
    assert status == 1 and "decides differently" in out


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda data: b"", "damaged at line 1"),
        (lambda data: b"\xff" * 99, "damaged at line 1"),
        (lambda data: data[:-9], "damaged at line"),
        (lambda data: data * 99, "too large"),
        (lambda data: data.replace(b'"version":1', b'"version":2'), "Update Earshot"),
        (lambda data: data.replace(b'["Floor"', b'["Popen"'), "does not fit"),
        (lambda data: data.replace(b'"Woke"', b'"Dreamt"'), "does not fit"),
        (lambda data: b"\n".join(data.splitlines()[:2]), "does not fit"),
    ],
)
def test_a_bad_trace_is_refused_with_its_cause(earshot, tmp_path, spoil, said):
    (tmp_path / "bad.jsonl").write_bytes(spoil(SAMPLE.read_bytes()))
    status, out = earshot("replay", tmp_path / "bad.jsonl")
    assert status == 2 and said in out


def test_a_trace_survives_being_mailed_through_windows(earshot, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert earshot("replay", tmp_path / "a.txt") == earshot("replay", SAMPLE)


def test_the_list_goes_on_past_a_damaged_trace_and_words_stay_text(earshot, tmp_path):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    first, second, _ = traces.trace_files(tmp_path)
    words = json.dumps({"heard": "a\x1b[2J\nb " * 40, "reply": "音量"})
    first.write_text(first.read_text().replace('"words":null', f'"words":{words}'))
    second.write_text("{")
    status, out = earshot("turns")
    assert status == 0 and "heard: a b" in out and "reply: 音量" in out and "newer release: 1" in out


@pytest.mark.parametrize(
    "call", ["turns -n 0", "turns absent", "turns 3 --erase", "replay absent.jsonl", "monitor --seconds nan"]
)
def test_a_wrong_call_exits_2(earshot, call):
    assert earshot(*call.split())[0] == 2
