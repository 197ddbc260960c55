"""What takes a real daemon through restarts, or needs several."""

import json
import re
import tomllib
from base64 import b64encode
from contextlib import ExitStack

import pytest

from device.fleet.enrolment.csv_import import CsvRow
from device.fleet.enrolment.enrol import enrol
from device.fleet.folder import FleetFolder
from device.system.mqtt import messages
from tests.api.mqtt.support import Desk, Speaker, sealed
from tests.support.mosquitto import Mosquitto
from tests.support.room import Room
from tools.emulators import Cloud

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def broker():
    with Mosquitto() as broker:
        yield broker


@pytest.fixture
def speaker(broker, defaults, tmp_path):
    with Room() as room:
        yield Speaker(room, tmp_path, {"mqtt.url": broker.url, "fleet.trial_s": 3})


def restarted(desk, total):
    return desk.health(lambda health: health["restarts"]["total"] == total and health["state"] != "starting")


def test_run_by_hand_it_restarts_in_place_and_keeps_what_it_must(broker, speaker):
    desk = Desk(broker)
    speaker.state_dir.mkdir()
    (speaker.state_dir / "state.json").write_text('{"version": 1, "muted_by": "button"}')
    desk.want(1, {"device": {"name": "Waiting"}})  # while it is offline
    speaker.start()
    assert desk.settings(revision=1)["name"] == "Waiting"
    assert "button" in desk.run("mute", {"on": False}, signed=True)["error"]
    assert desk.run("mute", {"on": True})["ok"] and not desk.run("mute", {"on": False})["ok"]

    restart = '{"id": "r", "action": "restart"}'
    desk.heard.publish("earshot/den/cmd", restart)
    assert desk.result("r")["ok"]
    health = restarted(desk, 1)
    assert (health["restarts"]["last"], health["muted"], health["name"]) == ("command", True, "Waiting")
    desk.heard.publish("earshot/den/cmd", restart)
    assert desk.result("r", repeated=True)["ok"]

    speaker.edit({"listen.mode": "wake", "listen.wake_word": "open_sesame"})
    refused = speaker.cli("reload")
    assert refused.returncode == 2 and "open_sesame" in refused.stderr
    speaker.edit({"listen.wake_word": "alexa"})
    assert "after a restart, when idle: listen.mode, listen.wake_word" in speaker.cli("reload").stdout
    assert restarted(desk, 2)["restarts"]["by_reason"] == {"command": 1, "settings": 1}

    assert desk.configure({"audio": {"output": "no such card"}})["result"]["after_restart"] == [
        "audio.output"
    ]
    health = desk.health(lambda health: health["restarts"]["last"] == "rollback" and health["ok"])
    assert health["settings"]["state"] == "rolled_back" and "no such card" in health["settings"]["error"]
    assert {check["name"] for check in desk.run("doctor")["result"]["checks"]} >= {"asr", "tts"}
    assert len(re.findall(r"Earshot is ready", speaker.log)) == 4 and speaker.stop() == 0


def test_a_wrong_key_is_rolled_back_a_right_one_kept_and_an_outage_changes_nothing(broker, speaker):
    def rotate(key):
        desk.heard.clear()
        boxes = {name: b64encode(box).decode() for name, box in sealed({"llm.api_key": key}).items()}
        assert desk.configure({}, sealed=boxes)["ok"]

    desk = Desk(broker)
    with Cloud() as cloud:
        chat = cloud.chat
        chat.key = "sk-first-0123456789"
        speaker.edit(
            {"llm.provider": "openai", "llm.url": chat.url, "llm.api_key": chat.key, "llm.model": "m"}
        )
        speaker.start()
        rotate("sk-wrong-0123456789")
        assert "key" in restarted(desk, 2)["settings"]["error"]
        chat.key = "sk-rotated-0123456789"
        rotate(chat.key)
        desk.health(
            lambda health: (health["restarts"]["total"], health["settings"]["state"]) == (3, "settled")
        )
        assert all(
            one["status"] == "ok" for one in desk.run("doctor")["result"]["checks"] if one["name"] == "llm"
        )
    assert "0123456789" not in speaker.log + str(desk.heard.messages) + speaker.cli("config", "show").stdout
    desk.want(1, {"llm": {"model": "another"}})
    assert desk.settings(revision=1)["settings"]["state"] == "settled"


def test_two_speakers_with_one_id_say_so(broker, speaker, tmp_path):
    speaker.start()
    with Room() as room:
        clone = Speaker(room, tmp_path / "clone", {"mqtt.url": broker.url}).start()
        Desk(broker).health(lambda health: "duplicate_id" in str(health["problems"]))
        speaker.wait(lambda: "duplicate_id" in speaker.codes() and "duplicate_id" in clone.codes())


def test_three_speakers_under_tls_and_the_acl(defaults, clip, tmp_path):
    with ExitStack() as stack:
        broker, folder = stack.enter_context(Mosquitto(tls=True)), FleetFolder(tmp_path / "fleet")
        groups = {"a": ("ward",), "b": ("ward",), "c": ()}
        enrol(
            folder,
            [CsvRow(name, name, own, {}) for name, own in groups.items()],
            broker.url,
            tmp_path / broker.ca_file,
        )

        def login(file):
            mqtt = tomllib.loads((folder.path / file).read_text())["mqtt"]
            return mqtt["username"], mqtt["password"]

        broker.restrict(folder.path / "broker/passwords", folder.path / "broker/acl", login("manager.toml"))
        desks = {name: Desk(broker, name, folder.signing_key()) for name in groups}
        speakers = {}
        for name in groups:
            base = (folder.path / f"devices/{name}.toml").read_text()
            room = stack.enter_context(Room())
            speakers[name] = Speaker(room, tmp_path / name, {"fleet.trial_s": 5}, base).start()
            desks[name].health(lambda health: health["ok"])
            desks[name].heard.wait_for(messages.discovery_topic(name))
        a, b, c = desks.values()

        # Commands: to one, to a group and to all. A speaker can neither command nor imitate another.
        stranger = broker.subscribe("earshot/c/cmd", login("devices/c.toml"))
        mute = json.dumps({"id": "forged", "action": "mute", "args": {"on": True}})
        for topic in ("earshot/a/cmd", "earshot-group/all/cmd", "earshot/a/result"):
            stranger.publish(topic, mute).wait_for_publish(30)
        ward = a.send("set_volume", {"level": 55}, "group:ward")
        assert a.result(ward)["ok"] and b.result(ward)["ok"] and c.run("set_volume", {"level": 65})["ok"]
        began = {name: speaker.room.now() for name, speaker in speakers.items()}
        everyone = a.send("say", {"text": "Lunch is served."}, "group:all", signed=True)
        for name, speaker in speakers.items():
            assert desks[name].result(everyone)["ok"]
            speaker.wait(lambda: speaker.room.sounds(began[name], 0.3))  # noqa: B023
        assert [one.health()["volume"] for one in speakers.values()] == [55, 55, 65]
        assert "forged" not in str(a.heard.messages)

        # Bad settings: a password that is refused, and a login whose ACL is another speaker's.
        keys = folder.register().devices
        a.want(1, {}, sealed=sealed({"mqtt.password": "wrong"}, keys["a"].device_key))
        secret = sealed({"mqtt.password": keys["c"].password}, keys["b"].device_key)
        b.want(1, {"mqtt": {"username": "c"}}, sealed=secret)
        c.want(1, {"turn": {"patience": "quick"}}, signed=False)
        assert "refused the connection" in a.settings(state="rolled_back", rolled_back=1)["settings"]["error"]
        assert "passes no messages" in b.settings(state="rolled_back", rolled_back=1)["settings"]["error"]
        c.settings(state="settled", revision=1)

        # A broker restart. A turn meanwhile is still answered.
        broker.stop()
        speakers["a"].wait(lambda: speakers["a"].codes() == ["mqtt_down"])
        assert speakers["a"].ask(clip("What time is it?"))["outcome"] == "answered"
        for desk in desks.values():
            desk.heard.clear()
        broker.start()
        for name, desk in desks.items():
            assert desk.health(lambda health: health["ok"])["reconnects"] >= 1
            assert desk.run("status")["result"]["id"] == name
            assert desk.heard.wait_for(desk.topic("status")) == "online"
        assert a.health()["turns"]["total"] == 1
        assert [speaker.stop() for speaker in speakers.values()] == [0, 0, 0]
