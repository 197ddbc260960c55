"""The start, the network, the clock and the disk."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from device.system.control import request
from tests.support.daemon import through
from tests.support.mosquitto import Mosquitto
from tests.support.room import until
from tests.system.net.tls import make_certificate, serving
from tools.emulators import Cloud, Reply

slow = pytest.mark.slow
QUESTION = "Who wrote this book?"


def test_a_mute_while_models_load_holds_through_a_reopened_card(victim, room, plainly, cloud):
    question = plainly(QUESTION)
    with Mosquitto() as broker:
        heard = broker.subscribe()
        speaker = victim(through(cloud) | {"mqtt.url": broker.url}, wait_for=None, loading=True)
        speaker.wait((speaker.state_dir / "control.sock").exists)
        assert speaker.cli("mute").returncode == 0 and "starting" in speaker.problems()
        speaker.sabotage(loading=False)
        speaker.wait(lambda: "is ready" in speaker.log)
        room.play(question)
        speaker.sabotage(callback="raise")
        speaker.wait(lambda: speaker.log.count("Microphone") == 2)
        room.play(question)
        heard.wait_for("earshot/den/health", lambda payload: payload["ok"])
        assert all(health["muted"] for health in heard.payloads("earshot/den/health"))
    assert not cloud.deepgram.sessions and not speaker.turns()
    request(speaker.state_dir, "mute", {"on": False})
    assert speaker.ask(question)["reply"] == "Hello there."


@slow
def test_a_recogniser_that_goes_silent_costs_one_turn_and_no_shutdown(victim, room, plainly, cloud):
    question, speaker = plainly(QUESTION), victim(through(cloud) | {"asr.local_fallback": False})
    cloud.deepgram.faults.freeze = True
    turn = speaker.ask(question)
    assert turn["outcome"] == "failed" and turn["loud_s"] > 1
    cloud.deepgram.faults.freeze = False
    assert speaker.ask(question)["reply"] == "Hello there."
    cloud.deepgram.faults.freeze = cloud.deepgram.faults.stop_reading = True
    room.play(question)
    assert speaker.stop() == 0 and "Stopped" in speaker.log  # and not by the timer that backs it up


@slow
def test_a_chinese_reply_is_spoken_from_its_first_sentence(victim, room, plainly, cloud):
    cloud.doubao.recognise = lambda pcm: "给我讲一个很长的故事"
    cloud.chat.respond = lambda body: Reply(
        "从前有一座山。" + "山里有一座庙，庙里有一个老和尚。" * 200, token_s=0.05
    )
    speaker = victim(through(cloud, "doubao") | {"device.language": "zh"})
    _, end = room.play(plainly(QUESTION))
    speaker.wait(lambda: room.sounds(end, 0.3))  # the whole reply takes longer than this waits
    assert "从前有一座山。" in cloud.speech.texts and speaker.health()["state"] == "speaking"


@slow
def test_a_certificate_from_the_future_points_at_the_clock_and_is_tried_again(victim, plainly, tmp_path):
    for name in ("future", "present"):
        (tmp_path / name).mkdir()
    future, present = make_certificate(tmp_path / "future", 2098), make_certificate(tmp_path / "present")
    (trusted := tmp_path / "ca.pem").write_text(future.read_text() + present.read_text())
    with Cloud(tls=(tls := serving(future))) as cloud:
        llm = {key: value for key, value in through(cloud).items() if key[:3] == "llm"}
        speaker = victim(llm | {"network.ca_file": trusted})
        assert speaker.ask(plainly(QUESTION))["outcome"] == "failed"
        assert "clock" in speaker.notices("llm_tls") and not cloud.chat.bodies
        tls.load_cert_chain(present, present.with_name("key.pem"))
        assert until(lambda: not speaker.problems(), 120)
        assert speaker.ask(plainly(QUESTION))["reply"] == "Hello there."


@slow
def test_a_timer_ignores_a_jump_of_the_clock(victim, plainly):
    speaker = victim()
    assert "10 minute" in speaker.ask(plainly("Set a timer for ten minutes."))["reply"]
    speaker.sabotage(clock_s=400 * 86400)
    assert speaker.health()["time"] > speaker.room.log.stat().st_mtime + 399 * 86400
    assert "9 minutes" in speaker.ask(plainly("How much time is left?"))["reply"]


@slow
def test_a_full_disk_is_reported_and_costs_no_turn_and_no_saved_state(victim, room, plainly, tmp_path):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    (state := tmp_path / "state").mkdir()
    own_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=16m none "$0" && exec "$@"', str(state)]
    speaker = victim(under=own_disk)
    speaker.state_dir = state = Path(f"/proc/{room.command.pid}/root{state}")
    request(state, "act", {"name": "set_volume", "args": {"level": 70}})
    assert not speaker.problems()
    with pytest.raises(OSError, match="No space"):
        (state / "filler").write_bytes(bytes(17 << 20))
    speaker.notices("disk_low")
    request(state, "act", {"name": "set_volume", "args": {"level": 60}})
    assert speaker.ask(plainly("What's the volume?"))["reply"] == "The volume is 60."
    assert json.loads((state / "state.json").read_text())["volume"] == 70
    (state / "filler").unlink()
    speaker.recovers()


@slow
def test_a_log_that_takes_nothing_stops_no_turn(victim, room, plainly, cloud):
    question = plainly(QUESTION)
    speaker = victim(through(cloud), wait_for="live", under=["sh", "-c", 'exec "$@" 2>/dev/full', "sh"])
    speaker.wait(lambda: speaker.health()["ok"])
    _, end = room.play(question)
    speaker.wait(lambda: speaker.health()["turns"] == {"total": 1, "failed": 0} and room.sounds(end, 0.3))


@slow
def test_only_the_answer_is_spoken_of_tags_markdown_and_emoji(victim, plainly, cloud):
    """The emulator sends each of a tag's signs as a token of its own."""
    reply = "<think>A secret. Another.</think>**Two** people:\n\n- Ann 😀\n- Ben\n\n# Done"
    cloud.chat.respond = lambda body: Reply(reply, token_s=0.01)
    said = victim(through(cloud)).ask(plainly(QUESTION))["reply"]
    assert re.sub("[.,:]", " ", said).split() == ["Two", "people", "Ann", "Ben", "Done"]
    assert not re.search("[*😀<>#]|secret|think>", " ".join(cloud.speech.texts))
