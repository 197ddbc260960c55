"""Each kind of delay is attributed to the right stage."""

import pytest

from device.diagnose.tracing.stages import STAGES
from device.messages.errors import Fault
from device.messages.listening import Shape
from device.messages.replying import Failed, Part, Reached, Sounded, Stage, Starved, Think, Typed, WantsToAct
from device.system.net import connect as waits
from tests.diagnose.tracing.support import Traced

LONG = 1600


def spoken_turn(scene, slow, shape=Shape.COMPLETE):
    def wait(stage):
        scene.pause(LONG if stage == slow else 64)

    scene.speak(320)
    scene.pause(128)
    wait("recognition")
    scene.hear(shape)
    while not scene.all(Think):
        scene.pause(32)
    reply = scene.last(Think).reply
    wait("model")
    scene.send(Reached(reply, Stage.TOKEN))
    if slow == "tools":
        scene.send(WantsToAct(reply, True))
        wait("tools")
        scene.send(Reached(reply, Stage.TOOL_DONE))
    scene.send(Reached(reply, Stage.CLAUSE))
    wait("synthesis")
    scene.send(Reached(reply, Stage.CHUNK))
    while scene.state == "listening":
        scene.pause(32)
    wait("buffering")
    scene.send(Sounded(reply, scene.now))
    scene.finish(reply)
    (turn,) = scene.listed()
    assert tuple(turn["stages_ms"]) == STAGES
    assert sum(turn["stages_ms"].values()) == turn["timings_ms"]["end_to_audio"]
    return turn


@pytest.mark.parametrize("slow", ["recognition", "model", "tools", "synthesis", "buffering"])
def test_the_slow_stage_is_named(tmp_path, slow):
    turn = spoken_turn(Traced(tmp_path), slow)
    assert turn["slowest"] == slow and LONG - 100 <= turn["stages_ms"][slow] <= LONG


@pytest.mark.parametrize("think_early", [True, False])
def test_patience_is_not_blamed_on_the_model(tmp_path, think_early):
    turn = spoken_turn(Traced(tmp_path, "turn.patience=patient", f"turn.think_early={think_early}"), None)
    assert turn["slowest"] == "end_of_turn" and turn["stages_ms"]["model"] == 64


def test_a_slow_handshake_is_not_blamed_on_the_recogniser(tmp_path):
    scene = Traced(tmp_path)
    scene.asr.connect_ms = 288 + LONG  # most of it after the last word
    turn = spoken_turn(scene, "recognition")
    assert (turn["slowest"], turn["stages_ms"]["connecting"]) == ("connecting", LONG)


@pytest.mark.parametrize(("thread", "slowest"), [("think", "connecting"), ("http-warm", "model")])
def test_only_the_replys_own_connection_counts(tmp_path, monkeypatch, thread, slowest):
    scene = Traced(tmp_path)
    monkeypatch.setattr(waits, "_waits", [(thread, scene.now + 0.6, scene.now + 2)])
    assert spoken_turn(scene, "model")["slowest"] == slowest


def test_gaps_in_mid_reply_are_added_up(tmp_path):
    scene = Traced(tmp_path)
    reply = scene.sound(scene.ask())
    for on in (True, False, True, False):
        scene.send(Starved(reply, on))
        scene.pause(320 if on else 960)
    scene.finish(reply)
    assert scene.listed()[0]["gaps_ms"] == 640


def test_a_failed_turn_is_counted_up_to_the_apology(tmp_path):
    scene = Traced(tmp_path)
    scene.send(Typed(1))
    scene.wait(1.5)
    reply = scene.last(Think).reply
    scene.send(Failed(reply, Part.LLM, Fault.UNREACHABLE))
    scene.wait(3)
    scene.finish(reply)
    (turn,) = scene.listed()
    assert (turn["failure"], turn["providers"].get("asr")) == ("llm_unreachable", None)
    assert turn["stages_ms"] == dict.fromkeys(STAGES, 0) | {"model": 1500}
