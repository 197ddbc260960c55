"""Success is reported only with its effect: by speech, by MQTT and by exit status."""

import json
import threading
from contextlib import closing

import pytest

from device.actions.management import SAY_WAIT_S
from device.api.mqtt import link as link_module
from device.api.mqtt.link import MqttLink
from device.settings.schema import HelpSettings, MqttSettings
from device.system.control import request
from tests.actions.support import House
from tests.api.mqtt.support import Desk, Speaker
from tests.support.cards import SPEAKERPHONE, CardRoom
from tests.support.daemon import through
from tests.support.mosquitto import Mosquitto
from tools.emulators import Cloud

ACL = "user den\ntopic readwrite home/lamp/#\ntopic deny home/lamp/lock\ntopic read home/door\n"


@pytest.fixture
def broker():
    with Mosquitto(("den", "secret")) as broker:
        yield broker


@pytest.fixture
def house(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(link_module, "CONFIRM_TIMEOUT_S", 60)
    (acl := tmp_path / "acl").write_text(ACL)
    broker.restrict("passwords", acl, broker.login)
    mqtt, up = MqttSettings(url=broker.url, username="den", password="secret"), threading.Event()
    house = House(tmp_path, help=HelpSettings(enabled=True), mqtt=mqtt)
    with closing(MqttLink(house.settings, up.set)) as link:
        house.publish = link.publish
        link.start()
        assert up.wait(60)
        yield house


def test_an_owners_sentence_is_confirmed_only_if_the_broker_takes_its_message(house, broker, caplog):
    heard = broker.subscribe()
    for topic, retain in (("home/garage", False), ("home/lamp/lock", False), ("home/door", True)):
        assert house.do("custom", reply="Done.", topic=topic, retain=retain) == "Sorry, I couldn't send that."
        assert f"{topic}: Not authorized" in caplog.text
    assert house.do("custom", reply="Done.", topic="home/lamp/set", payload="ON") == "Done."
    assert heard.wait_for("home/lamp/set") == "ON"


def test_a_call_for_help_that_the_broker_refuses_is_not_confirmed(house):
    assert "nobody knows yet" in house.do("call_for_help")


def test_a_frozen_broker_confirms_nothing(house, broker, monkeypatch):
    monkeypatch.setattr(link_module, "CONFIRM_TIMEOUT_S", 0.1)
    broker.freeze()
    assert "can't tell" in house.do("custom", reply="Done.", topic="home/lamp/set")


@pytest.fixture(scope="module")
def running(defaults, tmp_path_factory):
    """Its only voice is an emulated service, which it gives up on only after `say` has answered."""
    with Mosquitto() as broker, Cloud() as cloud, CardRoom(SPEAKERPHONE) as room:
        cloud.deepgram.key = cloud.chat.key = cloud.speech.key = "a-key"
        late_s = SAY_WAIT_S + 1
        settings = through(cloud) | {
            "mqtt.url": broker.url,
            "tts.local_fallback": False,
            "help.enabled": True,
        }
        settings |= {"turn.first_audio_timeout_s": late_s, "mqtt.health_interval_s": 3600}
        yield Speaker(room, tmp_path_factory.mktemp("den"), settings).start(), broker, cloud.speech


@pytest.fixture
def scene(running):
    speaker, broker, voice = running
    speaker.wait_for_state("idle")
    yield speaker, Desk(broker), voice
    voice.faults.freeze, voice.faults.error_after = False, None


def test_a_call_for_help_is_in_the_health_at_once(scene):
    speaker, desk, _ = scene
    for action, calling in (("call_for_help", True), ("cancel_help", False)):
        desk.health()
        desk.heard.clear()
        request(speaker.state_dir, "act", {"name": action}, 60)
        desk.health(lambda health, calling=calling: health["calling_for_help"] == calling)


def test_at_volume_zero_only_an_urgent_text_counts_as_said(scene):
    speaker, desk, _ = scene
    assert desk.run("set_volume", {"level": 0})["ok"]
    assert "volume is 0" in desk.run("say", {"text": "Lunch."})["error"]
    assert speaker.cli("say", "Lunch.").returncode == 1
    assert speaker.cli("say", "Fire.", "--urgent", "--wait").returncode == 0
    assert speaker.room.sounds(0, 0.3) and desk.run("set_volume", {"level": 50})["ok"]


def test_a_queued_text_gets_a_later_result_once_it_plays(scene):
    speaker, desk, _ = scene
    assert desk.run("say", {"text": "This goes on for a good while. " * 14})["result"] == {"playing": True}
    second = desk.send("say", {"text": "Lunch."})
    assert desk.result(second)["result"] == {"playing": False}
    assert speaker.cli("say", "Enough.", "--urgent").returncode == 0
    assert desk.result(second, result={"playing": True})["ok"]


def test_a_voice_that_breaks_off_gives_a_later_failure(scene):
    speaker, desk, voice = scene
    began = speaker.room.now()
    whole = voice.synthesize

    def first_sentence_only(text):
        if "second" in text:
            speaker.wait(lambda: speaker.room.sounds(began, 0.3))
            voice.faults.error_after = 0
        return whole(text)

    voice.synthesize = first_sentence_only
    command = desk.send("say", {"text": "This is the first sentence of two. This is the second of them."})
    assert desk.result(command)["result"] == {"playing": True}
    assert "broke off" in desk.result(command, ok=False)["error"]
    voice.synthesize = whole


def test_with_the_voice_down_say_fails_over_mqtt_and_on_the_command_line(scene):
    speaker, desk, voice = scene
    voice.faults.freeze = True
    command = desk.send("say", {"text": "Dinner."})
    assert desk.result(command, ok=False)["code"] == "failed"
    assert not any(one.get("result", {}).get("playing") for one in desk.heard.payloads(desk.topic("result")))
    done = speaker.cli("say", "Supper.", "--json")
    assert done.returncode == 1 and not json.loads(done.stdout)["ok"]
