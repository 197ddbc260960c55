"""A mute holds, whenever it was sent and whatever became of the disk."""

import json

import pytest

from device.system.control import request
from tests.api.mqtt.support import Desk
from tests.support.daemon import through
from tests.support.mosquitto import Mosquitto

slow = pytest.mark.slow
LIVE = "the microphone is live"


@pytest.fixture
def broker():
    with Mosquitto() as broker:
        yield broker


def test_a_mute_sent_while_it_loads_or_is_down_comes_before_the_microphone(victim, room, cloud, broker):
    desk = Desk(broker)
    speaker = victim(through(cloud) | {"mqtt.url": broker.url}, wait_for="is connected", loading=True)
    mute = json.dumps({"id": "m", "action": "mute", "args": {"on": True}})
    speaker.wait(lambda: desk.heard.publish(desk.topic("cmd"), mute, qos=0) and speaker.health()["muted"])
    assert "starting" in speaker.problems() and not desk.heard.payloads(desk.topic("status"))
    speaker.sabotage(loading=False)
    assert desk.health()["muted"] and LIVE not in speaker.log
    assert desk.run("mute", {"on": False})["ok"]
    speaker.wait(lambda: LIVE in speaker.log)

    assert speaker.stop() == 0
    stale = [desk.send("set_volume", {"level": 5}) for _ in range(30)]  # more than the broker's first batch
    stale += [desk.send("say", {"text": "Lunch was ready."}), desk.send("restart")]
    late = desk.send("mute", {"on": True}, to="group:all")
    desk.heard.publish("sync", "").wait_for_publish()
    desk.heard.clear()
    speaker.start(unhurried=True)
    assert desk.result(late)["result"] == {"muted": True}
    assert {desk.result(one)["code"] for one in stale} == {"expired"}
    health = desk.health()
    assert (health["muted"], health["volume"]) == (True, 80) and LIVE not in speaker.log
    assert desk.run("set_volume", {"level": 6})["ok"] and "Lunch was ready." not in cloud.speech.texts


@slow
@pytest.mark.parametrize("muted_in_the_room", [False, True])
def test_an_unmute_that_has_waited_undoes_only_a_mute_that_has(victim, cloud, broker, muted_in_the_room):
    desk, speaker = Desk(broker), victim(through(cloud) | {"mqtt.url": broker.url})
    desk.health()
    request(speaker.state_dir, "mute", {"on": muted_in_the_room})
    speaker.room.command.kill()
    desk.heard.wait_for(desk.topic("status"), lambda status: status == "offline")
    sent = [desk.send("mute", {"on": on}) for on in (True, False)]
    speaker.start()
    assert [desk.result(one)["ok"] for one in sent] == [True, not muted_in_the_room]
    assert speaker.health()["muted"] == muted_in_the_room


@slow
def test_a_frozen_broker_does_not_keep_the_microphone_shut(victim, cloud, broker, plainly):
    broker.freeze()
    speaker = victim(through(cloud) | {"mqtt.url": broker.url})
    assert speaker.ask(plainly("Who wrote this book?"))["reply"] == "Hello there."


@slow
@pytest.mark.parametrize("muted", [True, False])
def test_a_damaged_state_file_neither_unmutes_nor_deafens(victim, room, plainly, cloud, muted):
    question, speaker = plainly("Who wrote this book?"), victim(through(cloud))
    for on in (not muted, muted):
        request(speaker.state_dir, "mute", {"on": on})
    speaker.stop()
    (speaker.state_dir / "state.json").write_bytes(bytes(40))
    cloud.deepgram.sessions.clear()
    speaker.start()
    assert "state.json" in speaker.problems()["state_damaged"] and speaker.health()["muted"] == muted
    if muted:
        room.play(question)
        assert LIVE not in speaker.log and not cloud.deepgram.sessions
    else:
        assert speaker.ask(question)["reply"] == "Hello there."
    speaker.stop()
    speaker.start()
    assert not speaker.problems() and speaker.health()["muted"] == muted
