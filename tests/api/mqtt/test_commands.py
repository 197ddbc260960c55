"""The command runner on a real broker, with actions that only note their calls."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from device.actions.base import Source
from device.actions.management import CommandRefused
from device.actions.registry import Action
from device.api.mqtt import commands as module
from device.api.mqtt import link as link_module
from device.api.mqtt.commands import CommandRunner
from device.api.mqtt.envelope import peek, unpack
from device.api.mqtt.link import MqttLink, Subscription
from device.settings.schema import DeviceSettings, MqttSettings, Settings
from device.system.crypto import new_signing_key, public_key, sign
from device.system.mqtt import messages
from device.system.mqtt.messages import CommandMessage, encode, pack
from tests.api.mqtt.support import KEY, Desk
from tests.support.mosquitto import Mosquitto

CMD = "earshot/den/cmd"


def hours(count):
    return datetime.now(UTC) + timedelta(hours=count)


@pytest.fixture(scope="module")
def broker():
    with Mosquitto() as broker:
        yield broker


@pytest.fixture
def desk(broker):
    return Desk(broker)


@pytest.fixture
def runner(broker, tmp_path, monkeypatch):
    for name in ("FLUSH_TIMEOUT_S", "CLOSE_TIMEOUT_S"):  # so that the last results leave a busy machine too
        monkeypatch.setattr(f"device.system.mqtt.client.{name}", 30)

    @contextmanager
    def opened():
        device, up = DeviceSettings(id="den", state_dir=str(tmp_path)), threading.Event()
        link = MqttLink(
            Settings(device=device, mqtt=MqttSettings(url=broker.url)), lambda: link.send("claim", b"x")
        )
        handlers = {
            "note": lambda args, signed: opened.calls.append((args, signed)) or args,
            "slow": lambda *_: {"freed": opened.free.wait(60)},
            "buggy": lambda *_: 1 / 0,
        }
        actions = [Action(name, "", dict, run, {Source.MQTT}, lane=name) for name, run in handlers.items()]

        def perform(name, args, signed, late):
            return handlers[name](args, signed)

        parse = partial(unpack, kind=CommandMessage, device=device, keys=lambda: [public_key(KEY)])
        commands = CommandRunner(tmp_path, parse, actions, perform, link, int)
        link.listen(
            {
                CMD: Subscription(commands.on_message, True),
                "earshot/den/claim": Subscription(lambda *_: up.set()),
            }
        )
        link.start()
        assert up.wait(30)
        try:
            yield
        finally:
            commands.close()
            link.close()

    opened.calls, opened.free = [], threading.Event()
    yield opened
    opened.free.set()


def test_each_refusal_names_the_command_and_the_reason(runner, desk):
    def signed(name, expires=1, to="den", key=KEY):
        return pack(CommandMessage(name, "note", {}, expires and hours(expires), to), key)

    cases = [
        ("a", b'{"id": "a", "action": "note"', "malformed"),
        ("b", b'{"id": "b", "action": "note", "args": []}', "malformed"),
        ("c", b'{"id": "c", "action": "note", "expires_at": "2999-01-01T00:00:00"}', "malformed"),
        (None, b'{"action": "note"}', "malformed"),
        (None, b"\xff" + b"[" * 5000, "malformed"),
        (7, b'{"id": 7, "action": "dance"}', "unknown_action"),
        ("d", encode(CommandMessage("d", "note", expires_at=hours(-1))), "expired"),
        ("e", json.dumps({"args": {"text": "x" * 70_000}, "id": "e", "action": "note"}), "oversized"),
        ("f", encode(CommandMessage("f", "note", {"text": "x" * 2_000_000})), "oversized"),
        ("g", signed("g", key=new_signing_key()), "bad_signature"),
        ("h", signed("h", to="hall"), "wrong_target"),
        ("i", signed("i", to="group:other"), "wrong_target"),
        ("j", signed("j", to=None), "malformed"),
        ("k", signed("k", expires=None), "malformed"),
        ("l", signed("l", expires=48), "malformed"),
        (
            "m",
            encode(sign("wanted", encode(CommandMessage("m", "note", {}, hours(1), "den")), KEY)),
            "bad_signature",
        ),
        ("n", encode(CommandMessage("n", "buggy")), "failed"),
    ]
    with runner():
        for name, payload, code in cases:
            desk.heard.clear()
            desk.heard.publish(CMD, payload)
            result = desk.result(name)
            assert (result["ok"], result["code"]) == (False, code) and len(result["error"]) > 20
        desk.heard.publish(CMD, encode(CommandMessage("o", "note")), retain=True)
        assert desk.result("o")["code"] == "retained"
        desk.heard.publish(CMD, "", retain=True)
        desk.heard.publish(CMD, b'\xef\xbb\xbf{"id": "p", "action": "note"}\r\n')
        assert desk.result("p")["ok"] and desk.run("note", to="den", signed=True)["ok"]
        desk.heard.publish(CMD, b'{"id": "q", "action": "note", "args": null}')  # as Go writes an empty map
        assert desk.result("q")["ok"]
    assert runner.calls == [({}, False), ({}, True), ({}, False)]


def test_an_id_runs_once_across_restarts(runner, desk):
    once = encode(CommandMessage("once", "note", {"n": 1}))
    with runner():
        desk.heard.publish(CMD, once)
        assert "repeated" not in desk.result("once")
        desk.heard.publish(CMD, encode(CommandMessage("cut", "slow")))
        assert desk.run("note")["ok"]  # a slow command holds up no other lane
    assert desk.result("cut")["code"] == "interrupted"
    with runner():
        desk.heard.publish(CMD, once)
        assert desk.result("once", repeated=True)["result"] == {"n": 1}
    assert [args for args, _ in runner.calls] == [{"n": 1}, {}]


def test_no_flood_lets_a_signed_command_run_again(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MOST_IDS", 3)
    seen, first = module.CommandDeduplicator(tmp_path), CommandMessage("first", "note", {}, hours(1), "den")
    assert seen.take(first, True) is None
    for number in range(9):
        assert seen.take(CommandMessage(number, "note"), False) is None
    assert module.CommandDeduplicator(tmp_path).take(first, True).code == "interrupted"
    assert (
        seen.take(CommandMessage(8, "note"), False).repeated
        and seen.take(CommandMessage(0, "note"), False) is None
    )
    for number in range(3):
        seen.take(CommandMessage(f"later{number}", "note", {}, hours(2), "den"), True)
    with pytest.raises(CommandRefused, match="replay"):
        module.CommandDeduplicator(tmp_path).take(first, True)


def test_in_a_flood_each_gets_one_result_and_few_run(runner, desk, monkeypatch):
    monkeypatch.setattr(module, "BURST", 5)
    monkeypatch.setattr(module, "PER_S", 0.001)
    monkeypatch.setattr(link_module, "READS_PER_S", 1000)
    with runner():
        ids = [desk.send("note") for _ in range(150)]
        for name in ids[:5] + ids[-1:]:
            desk.result(name)
        results = desk.heard.payloads("earshot/den/result")
        assert sorted(result["id"] for result in results) == sorted(ids)
        assert [result.get("code") for result in results].count("busy") == 145 and len(runner.calls) == 5
        assert desk.run("note", signed=True)["ok"]  # the fleet's own are counted apart


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
NAMES = st.sampled_from(
    (*CommandMessage.__struct_fields__, *messages.Wanted.__struct_fields__, "payload", "signature")
)


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.binary() | st.dictionaries(NAMES, JSON).map(lambda fields: json.dumps(fields).encode()))
def test_any_payload_is_taken_or_refused_cleanly(payload):
    for kind in (CommandMessage, messages.Wanted):
        try:
            assert not unpack(payload, kind, DeviceSettings(id="den"), lambda: [public_key(KEY)])[1]
        except CommandRefused as refusal:
            assert json.loads(encode(messages.refused(peek(payload, "id"), refusal.code, str(refusal))))
