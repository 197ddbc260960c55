"""What is kept, within which bounds, and what a bad disk does."""

import errno
import io
import os
import threading
import wave

import pytest

from device.cli.main import main
from device.diagnose.tracing import splitter as traces_cutter
from device.diagnose.tracing import store as trace_store
from device.diagnose.tracing import traces
from device.diagnose.tracing.replay import replay
from device.diagnose.tracing.traces import Summary
from device.hearing.capture_thread import NearMisses
from device.messages.attention import Muted, Woke
from device.messages.listening import Shape
from device.messages.replying import Announce, Read
from device.runtime import trace_recorder as recorder
from device.settings.schema import PrivacySettings
from tests.diagnose.tracing.support import HEARD, REPLY, Traced


def outcomes(scene):
    return [turn["outcome"] for turn in scene.listed()]


def test_by_default_a_trace_has_no_words_and_no_audio(tmp_path):
    scene = Traced(tmp_path)
    scene.turn()
    ((name, data),) = scene.files().items()
    assert b"passport" not in data and b"drawer" not in data
    assert (tmp_path / "traces" / name).stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "traces").stat().st_mode & 0o777 == 0o700
    assert scene.listed()[0]["providers"] == {"asr": "deepgram", "tts": "piper"}


def test_words_and_audio_are_kept_on_request_and_can_be_left_out_again(tmp_path):
    scene = Traced(tmp_path, trace_words=True, trace_audio=True)
    scene.turn()
    (turn,), (_, sound) = scene.listed(), scene.files().values()
    assert (turn["heard"], turn["reply"], turn["audio"]) == (HEARD, REPLY, True)
    with wave.open(io.BytesIO(sound)) as file:
        assert file.getnframes() / file.getframerate() == pytest.approx(0.3 + 0.8 + 0.3)
    bare = traces.without_words(*traces.trace_files(tmp_path))
    assert b"passport" not in bare and replay(traces.parse(bare, "bare"))


def test_erasing_takes_the_turn_that_asked_for_it_too(tmp_path):
    scene = Traced(tmp_path, trace_words=True, trace_audio=True)
    scene.turn()
    assert scene.files()
    reply = scene.ask()
    scene.recorder.erase()
    scene.finish(scene.sound(reply))
    assert scene.files() == {} and scene.listed() == []
    scene.turn()
    assert outcomes(scene) == ["answered"]


@pytest.mark.parametrize("command", ["memory erase", "turns --erase"])
def test_traces_are_erased_with_no_daemon(tmp_path, command):
    scene = Traced(tmp_path, trace_audio=True)
    scene.turn()
    assert len(scene.files()) == 2
    assert main([*command.split(), "--config=/dev/null", f"--set=device.state_dir={tmp_path}"]) == 0
    assert scene.files() == {}


def test_an_idle_day_an_announcement_and_a_mute_write_nothing(tmp_path):
    scene = Traced(tmp_path)
    scene.wait(86_400)
    scene.send(Announce(-1))
    scene.finish(scene.sound(scene.last(Read).reply))
    scene.wait(2)
    scene.speak(500)
    scene.send(Muted(True))
    assert scene.listed() == [] and list(tmp_path.iterdir()) == []


def test_what_never_became_a_turn_is_listed(tmp_path):
    scene = Traced(tmp_path, "listen.mode=wake")
    scene.recorder.near_miss(0.71, 0.97, False)
    scene.send(Woke(scene.position - 9000, scene.position))
    scene.wait(10)
    assert outcomes(scene) == ["near_miss", "no_command"]
    scene = Traced(tmp_path)
    scene.say(Shape.EMPTY)
    scene.pause(1000)
    assert outcomes(scene)[2:] == ["no_words"]


def test_a_television_writes_only_so_much(tmp_path):
    scene = Traced(tmp_path)
    for _ in range(100):
        scene.recorder.near_miss(0.5, 0.97, False)
        scene.recorder.flush(60)
    scene.turn()
    assert outcomes(scene) == ["near_miss"] * recorder.BURST + ["answered"]


def test_a_rise_is_a_near_miss_only_if_it_does_not_wake():
    def misses(scores):
        watch = NearMisses()
        return [peak for s in [*scores, *[0] * 30] if (peak := watch.feed(s, 0.9, woke=s > 0.9))]

    assert misses([0.3, 0.6, 0.1, 0.4]) == [0.6]
    assert misses([0.1] * 50) == misses([0.6, 0.1, 0.95, 0.5, 0.3]) == []
    assert misses([0.95, *[0] * 30, 0.5]) == [0.5]


def test_the_oldest_go_first_by_count_and_by_size(tmp_path):
    store, privacy = trace_store.TraceStore(tmp_path), PrivacySettings(trace_turns=3, trace_mib=2)

    def put(name, outcome="answered", sound=b""):
        store.put(Summary(id=name, time="", outcome=outcome), b"", sound, privacy, lambda: True)
        return [turn["id"] for turn in store.recent(100)["turns"] if turn["outcome"] == "answered"]

    assert [put(name) for name in "abcd"][-1] == list("bcd")
    assert [put(f"n{n}", "near_miss") for n in range(60)][-1] == list("bcd")
    assert len(traces.trace_files(tmp_path)) == 3 + trace_store.MOST_UNANSWERED
    (tmp_path / "traces/.left-by-a-power-cut.part").touch()
    assert [put(name, sound=bytes(900_000)) for name in "efg"][-1] == list("fg")
    assert sum(path.stat().st_size for path in (tmp_path / "traces").iterdir()) <= 2 << 20
    assert not list((tmp_path / "traces").glob(".*"))


def test_an_endless_turn_has_a_bounded_trace(tmp_path):
    scene = Traced(tmp_path)
    reply = scene.sound(scene.ask())
    scene.pause(200_000)
    scene.finish(reply)
    (data,) = scene.files().values()
    trace = traces.parse(data, "long")
    assert len(trace.steps) == traces_cutter.MOST_STEPS and not trace.start.whole and trace.summary.slowest


@pytest.mark.parametrize("how", ["read-only", "nearly full", "a file in the way", "turned off"])
def test_without_a_disk_the_last_turns_stay_in_memory(tmp_path, monkeypatch, caplog, how):
    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    if how == "read-only":
        monkeypatch.setattr(trace_store, "write_atomically", refuse)
    elif how == "nearly full":
        monkeypatch.setattr(trace_store, "LEFT_FREE_BYTES", 1 << 60)
    elif how == "a file in the way":
        (tmp_path / "traces").touch()
    scene = Traced(tmp_path, traces=how != "turned off")
    for _ in range(12):
        scene.turn()
        scene.recorder.flush(60)
    assert outcomes(scene) == ["answered"] * trace_store.MOST_UNSAVED and scene.files() == {}
    assert replay(traces.parse(scene.recorder.store.find(""), "last"))
    assert len(caplog.records) == bool(scene.recorder.store.problem) == (how != "turned off")
    if how in ("read-only", "nearly full"):
        monkeypatch.undo()
        scene.turn()
        assert len(scene.files()) == 1 and not scene.recorder.store.problem


def test_a_disk_that_hangs_holds_up_no_turn(tmp_path, monkeypatch):
    released, write = threading.Event(), trace_store.write_atomically
    monkeypatch.setattr(trace_store, "write_atomically", lambda *args: released.wait() and write(*args))
    scene = Traced(tmp_path)
    for _ in range(3 * recorder.MOST_WAITING):
        scene.turn()
    released.set()
    assert recorder.MOST_WAITING <= len(scene.files()) <= recorder.MOST_WAITING + 1


def test_each_trace_has_the_policy_that_it_was_decided_by(tmp_path):
    scene = Traced(tmp_path)
    scene.turn()
    live = scene.core._policy
    vars(live).update(think_early=False)
    scene.recorder.reconfigure(live)
    scene.turn()
    kept = [traces.parse(data, name) for name, data in scene.files().items()]
    assert [trace.start.policy["think_early"] for trace in kept] == [True, False]
    assert all(step.commands == step.recorded for trace in kept for step in replay(trace))
