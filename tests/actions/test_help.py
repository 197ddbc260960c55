import json
import queue
from math import inf

import pytest

from device.actions.base import Source
from device.actions.schedule.entries import system_now
from device.api.mqtt.link import MqttLink, Subscription
from device.messages.errors import UsageError
from device.settings.schema import HelpSettings, MqttSettings
from tests.actions.support import House
from tests.support.mosquitto import Mosquitto

TOPIC = "earshot/hall/help"


@pytest.fixture
def house(tmp_path):
    return House(tmp_path, help=HelpSettings(enabled=True), mqtt=MqttSettings(url="mqtt://unused.invalid"))


def states(house):
    return [message["state"] for _, message, _ in house.published]


def test_help_needs_a_broker(tmp_path):
    with pytest.raises(UsageError, match=r"mqtt\.url"):
        House(tmp_path, help=HelpSettings(enabled=True))


def test_it_calls_across_a_reboot_and_reassures_only_after_the_acknowledgement(house):
    assert house.do("call_for_help").startswith("I'm calling")
    topic, first, retain = house.published[0]
    assert (topic, retain) == (TOPIC, False)
    assert first | {"id": ""} == {
        "schema": 1,
        "id": "",
        "device": "hall",
        "name": "Hall",
        "time": "2026-12-25T09:00:00+00:00",
        "state": "calling",
    }
    for step in (lambda: house.wait(9), lambda: house.wait(1), lambda: house.reboot(60)):
        step()
        house.it.help.tick()
    assert [message for _, message, _ in house.published] == [first] * 3
    for wrong in (b"", b"{}", b'{"id": null}', b"\xff", b"[" * 9999, b'{"id": "other"}'):
        house.it.help.on_ack(wrong)
    assert house.announced == []
    house.it.help.on_ack(json.dumps({"id": first["id"], "by": "desk"}).encode())
    assert not house.it.help.acknowledge(first["id"])
    assert house.announced == [("Help knows. Someone has seen your call.", True)]
    assert house.it.help.tick() == inf and states(house)[3:] == ["acknowledged"]


def test_offline_it_says_so_and_sends_the_call_and_its_ending_later(house):
    for action, start in (("call_for_help", "I have no connection"), ("cancel_help", "Okay")):
        house.online = False
        assert house.do(action).startswith(start)
        assert house.it.help.tick() == 1
        house.online = True
        house.it.help.tick()
    assert states(house) == ["calling", "cancelled"] and house.announced == []
    assert house.do("cancel_help") == "I'm not calling for help."


def test_mute_and_owners_sentences(house):
    house.do("mute", Source.LLM).proceed()
    assert house.events.get_nowait() == "mute"
    sentence = {"reply": "Lights on.", "topic": "home/light", "payload": "1", "retain": True}
    assert house.do("custom", **sentence) == "Lights on."
    with pytest.raises(UsageError):
        house.do("custom", Source.MQTT, **sentence)
    assert house.published == [("home/light", 1, True)]
    house.online = False
    assert house.do("custom", **sentence) == "Sorry, I couldn't send that."
    assert house.do("custom", reply="Hello.") == "Hello."


def test_a_call_over_a_real_broker_that_restarts(tmp_path):
    with Mosquitto() as broker:
        desk, connections = broker.subscribe(), queue.SimpleQueue()
        help_on = HelpSettings(enabled=True, repeat_s=0.1)
        house = House(tmp_path, clock=system_now, help=help_on, mqtt=MqttSettings(url=broker.url))
        link = MqttLink(house.settings, lambda: connections.put(True))
        house.publish = link.publish
        link.listen({f"{TOPIC}/ack": Subscription(lambda payload, _: house.it.help.on_ack(payload))})
        assert "no connection" in house.do("call_for_help")
        link.start()
        house.it.start()
        try:
            call = desk.wait_for(TOPIC)
            assert not any(link.publish(topic, "", False) for topic in ("a/#", "", "a\0b"))
            assert not link.publish("a", "x" * 300_000, False)
            broker.stop()
            desk.clear()
            broker.start()
            assert connections.get(timeout=30) and connections.get(timeout=30)
            desk.wait_for(TOPIC)
            assert link.publish(f"{TOPIC}/ack", call["id"], False)
            desk.wait_for(TOPIC, lambda message: message["state"] == "acknowledged")
        finally:
            house.it.close()
            link.close()
