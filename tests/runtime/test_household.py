"""A day's use of the real daemon: waking, timers, mute, help and Chinese."""

import re
from contextlib import closing
from pathlib import Path

import pytest
from gpiozero import Device
from gpiozero.pins.mock import MockFactory, MockPWMPin

from device.actions.base import Source
from device.api.buttons import buttons_for
from device.audio.virtual import VirtualCard
from device.messages.errors import EarshotError
from device.runtime.simulation import Simulation
from device.runtime.speaker import Speaker, SpeakerHost
from device.settings.load import Loaded, load
from device.system.board.panel import Panel
from tests.support.daemon import WAKE_WORD, through
from tests.support.mosquitto import Mosquitto
from tests.support.room import until

WAKE = {"listen.mode": "wake", "listen.wake_word": WAKE_WORD, "listen.command_wait_s": 3}


@pytest.mark.timeout(400)
def test_a_whole_evening(daemon, room, plainly):
    soup, tea = (
        plainly(WAKE_WORD, 0.1, "Set a timer for ten minutes."),
        plainly("Set a timer for thirty seconds."),
    )
    woken_time, stop, status = (
        plainly(WAKE_WORD, 0.1, "What time is it?"),
        plainly("Stop it."),
        plainly("How much time is left?"),
    )
    other_question = plainly("Tell me about the capital of France.")
    speaker = daemon(WAKE | {"listen.follow_up_s": 8})
    room.play(plainly("What time is it?"))  # nobody has woken it
    assert "10 minute" in speaker.ask(soup)["reply"]
    assert "30 second" in speaker.ask(tea)["reply"]  # a follow-up

    room.play(status)
    speaker.wait_for_state("speaking")
    room.play(other_question)
    assert [speaker.next_turn()["outcome"] for _ in range(2)] == ["interrupted", "answered"]
    speaker.wait_for_state("idle")

    assert speaker.cli("mute").returncode == 0
    assert speaker.stop() == 0
    speaker.start()
    room.play(woken_time)
    assert speaker.health()["muted"]
    began = room.now()
    speaker.wait(lambda: len(room.sounds(began, 1.5)) >= 2)  # it rings, and again
    assert speaker.turns() == []

    assert speaker.cli("mute", "off").returncode == 0
    speaker.wait_for_state("speaking")
    speaker.wait_for_state("idle")  # between two rings
    _, end = room.play(stop)
    speaker.wait(lambda: room.now() > end + 6)
    assert not room.sounds(end + 2, 1)
    for _ in speaker.turns():  # there is none if the spotter was quicker than the recogniser
        assert speaker.next_turn()["outcome"] == "ignored"
    reply = speaker.ask(plainly(WAKE_WORD, 0.1, "How much time is left?"))["reply"]
    assert re.search(r"\b[5-9] minutes", reply) and "30 second" not in reply


def test_no_audio_leaves_until_it_wakes_or_while_it_is_muted(daemon, room, plainly, cloud):
    cloud.chat.respond = lambda body: f"Just say {WAKE_WORD}, and I will answer."
    speaker = daemon(
        through(cloud) | WAKE | {"tts.provider": "piper", "tts.url": "", "listen.follow_up_s": 0}
    )
    room.play(plainly("Who wrote this book?"))
    assert not cloud.deepgram.sessions

    _, end = room.play(plainly(WAKE_WORD))
    speaker.wait(lambda: room.sounds(end, 0.1))  # the chime
    speaker.wait_for_state("idle")
    assert not speaker.turns()

    turn = speaker.ask(plainly(WAKE_WORD, 0.1, "Who wrote this book?"))
    assert turn["heard"] == "Who wrote this book?" and turn["outcome"] == "answered"
    speaker.wait_for_state("idle")  # its own name did not wake it

    speaker.cli("mute")
    sent = sum(len(session.audio) for session in cloud.deepgram.sessions)
    room.play(plainly(WAKE_WORD, 0.1, "Who wrote this book?"))
    assert speaker.cli("listen").returncode == 1
    assert (
        sum(len(session.audio) for session in cloud.deepgram.sessions) == sent and len(speaker.turns()) == 1
    )


def test_help_is_said_to_know_only_after_the_acknowledgement(daemon, room, plainly):
    with Mosquitto() as broker:
        heard = broker.subscribe()
        speaker = daemon({"mqtt.url": broker.url, "help.enabled": True, "help.repeat_s": 0.5})
        assert speaker.ask(plainly("Call for help."))["outcome"] == "answered"
        speaker.wait(lambda: len(heard.payloads("earshot/den/help")) >= 3)
        assert speaker.health()["calling_for_help"]
        began = room.now()
        call = heard.payloads("earshot/den/help")[0]
        heard.publish("earshot/den/help/ack", call["id"])
        speaker.wait(lambda: room.sounds(began, 0.3) and not speaker.health()["calling_for_help"])


def test_a_chinese_speaker_answers_and_fails_in_chinese(daemon, plainly, cloud):
    words = ["音量多少"]
    cloud.doubao.recognise = lambda pcm: words[0]
    chinese = {"device.language": "zh", "tts.provider": "piper", "tts.url": ""}
    speaker = daemon(through(cloud, "doubao") | chinese)
    turn = speaker.ask(plainly("What time is it?"))
    assert "音量" in turn["reply"] and turn["loud_s"] > 1
    words[0], cloud.chat.faults.refuse = "今天天气怎么样", 500
    turn = speaker.ask(plainly("What time is it?"))
    assert turn["outcome"] == "failed" and turn["reply"].startswith("抱歉") and turn["loud_s"] > 1


def test_the_buttons_work_and_only_the_button_undoes_its_own_mute(tmp_path, defaults, monkeypatch):
    monkeypatch.setenv("GPIOZERO_PIN_FACTORY", "mock")
    monkeypatch.setattr(Device, "pin_factory", MockFactory(pin_class=MockPWMPin))
    pins = ["gpio.mute=5", "gpio.volume_up=6", "gpio.talk=13", f"device.state_dir={tmp_path}"]
    settings = load(Path("/dev/null"), pins).settings

    def press(pin, done):
        Device.pin_factory.pin(pin).drive_low()
        assert until(done, 30)
        Device.pin_factory.pin(pin).drive_high()

    with Simulation(settings, hear=False) as simulation:
        speaker = simulation.speaker
        panel = Panel(settings.gpio, buttons_for(speaker))
        panel.start()
        press(6, lambda: speaker.volume > 80)
        press(13, lambda: speaker.state == "listening")
        press(5, lambda: speaker.state == "muted")
        panel.close()
        with pytest.raises(EarshotError, match="button"):
            speaker.perform("mute", {"on": False}, Source.MQTT)
    with closing(Speaker(Loaded(settings, {}), VirtualCard(), SpeakerHost())) as speaker:
        speaker.perform("mute", {"on": True}, Source.SOCKET)
        with pytest.raises(EarshotError, match="button"):
            speaker.perform("mute", {"on": False}, Source.SOCKET)
        speaker.perform("mute", {"on": False}, Source.BUTTON)
        assert not speaker.muted and speaker.volume > 80
