"""Whatever a manager or a local program sends is taken, or refused with a cause. Nothing crashes."""

import json
import socket
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from device.api.mqtt.configure import changes
from device.api.mqtt.envelope import peek, unpack
from device.api.mqtt.pushed_settings import PushedSettings
from device.messages.errors import EarshotError
from device.settings import pushed
from device.settings.load import load
from device.settings.schema import DeviceSettings, Settings
from device.settings.walk import by_section, leaves
from device.system import control as control_socket
from device.system.control import request
from device.system.crypto import public_key, sign
from device.system.mqtt import messages
from tests.api.mqtt.support import DEVICE_KEY, KEY, Desk, Speaker, sealed
from tests.api.test_control_socket import serving
from tests.fuzz.support import JSON, altered, damaged, dump, fuzz
from tests.support.mosquitto import Mosquitto
from tests.support.room import Room

TABLE = {"provider": "openai", "url": "http://unused.invalid/v1", "model": "a"}
WANTED = {
    "revision": 3,
    "to": "den",
    "settings": {
        "audio": {"volume": 40, "quiet_hours": "22:00-07:00"},
        "device": {"groups": ["east"]},
        "llm": TABLE | {"extra_body": {"a": [1]}, "fallback": [TABLE], "fallback.1.url": TABLE["url"]},
    },
    "sealed": msgspec.to_builtins(sealed({"llm.api_key": "hush", "llm.fallback.1.api_key": "hush"})),
    "release": {"version": "1.2.0", "url": "https://unused.invalid/a"},
}
NAMES = st.sampled_from([key for key, _ in leaves(Settings())])
ODD_NAMES = st.sampled_from([*Settings.__struct_fields__, ""]).flatmap(
    lambda section: st.text("a.1 -", max_size=4).map(f"{section}.{{}}".format)
)
ONE_SETTING = st.builds(
    lambda key, value: {"revision": 3, "to": "den", "settings": by_section({key: value})},
    NAMES | ODD_NAMES,
    JSON,
)


def take_wanted(folder, payload):
    """The daemon's steps, up to the point where it would try the settings out."""
    where = (Path("/dev/null"), [f"device.state_dir={folder}"], {})
    wanted, signed = unpack(payload, messages.Wanted, DeviceSettings(id="den"), lambda: [public_key(KEY)])
    pushes, given = PushedSettings(folder), changes(wanted.settings, wanted.sealed, signed, DEVICE_KEY)
    values = pushes.after(given, True, signed)
    tried = load(*where, read_files=False, pushed=values.settings)
    pushes.begin(values, given, (), wanted.revision, signed)
    return tried, load(*where, read_files=False)


def test_the_unaltered_message_is_taken(tmp_path):
    tried, _ = take_wanted(tmp_path, messages.encode(sign("wanted", dump(WANTED), KEY)))
    assert tried.settings.llm.fallback[0].api_key == "hush"


@fuzz(70)
@given(altered(WANTED) | ONE_SETTING)
def test_wanted_settings_that_are_taken_are_the_same_after_a_restart(tmp_path, message):
    pushed.path_in(tmp_path).unlink(missing_ok=True)
    payload = messages.encode(sign("wanted", dump(message), KEY))
    try:
        tried, after_restart = take_wanted(tmp_path, payload)
    except EarshotError as error:
        assert "hush" not in str(error) and not pushed.path_in(tmp_path).exists()
        assert messages.encode(messages.refused(peek(payload, "revision"), "any", str(error)))
    else:
        assert (after_restart.settings, after_restart.ignored) == (tried.settings, "")


def exchange(folder, data):
    with socket.socket(socket.AF_UNIX) as peer, control_socket.address(folder) as name:
        peer.connect(name)
        peer.sendall(data + b"\n")
        return control_socket.receive(peer, 60)


def test_the_control_socket_answers_every_line(tmp_path):
    line = {"action": "echo", "args": {"a": ["你"]}}

    @fuzz(100)
    @given(altered(line).map(dump) | damaged(dump(line)))
    def check(data):
        reply = exchange(tmp_path, data)
        if "error" in reply:
            assert "failed to carry out" not in reply["error"] and reply["exit_status"] in (1, 2)
        else:
            assert dump(reply["result"]) == dump(json.loads(data.partition(b"\n")[0]).get("args", {}))

    with serving(tmp_path):
        check()


REQUESTS = {
    "say": [{"text": "", "urgent": False}],
    "mute": [{"on": False}],
    "watch": [{"cursor": "a:1"}],
    "turns": [{"count": 1}],
    "trace": [{"id": "1"}],
    "doctor": [{"what": "listen", "seconds": 0}],
    "act": [
        {"name": "set_volume", "args": {"level": 40}},
        {"name": "set_timer", "args": {"seconds": 9999, "name": "egg"}},
        {"name": "cancel_timer", "args": {"name": "egg", "all": False}},
        {"name": "remember", "args": {"text": "the cat is grey"}},
        {"name": "forget", "args": {"text": "the cat"}},
    ],
}
# Not `configure` or `update`: a daemon would go to whatever address came up.
COMMANDS = {"say": {"text": "", "urgent": False}, "set_volume": {"level": 40}, "mute": {"on": False}}


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_real_daemon_over_the_socket_and_mqtt(tmp_path, defaults):
    @fuzz(400)
    @given(st.one_of(st.tuples(st.just(name), altered(*args)) for name, args in REQUESTS.items()))
    def control(asked):
        reply = exchange(speaker.state_dir, dump({"action": asked[0], "args": asked[1]}))
        assert "failed to carry out" not in reply.get("error", ""), speaker.log

    soon = msgspec.to_builtins(messages.new_command("den", "", life_s=3600).expires_at)
    whole = [
        {"action": name, "args": args, "to": "den", "expires_at": soon} for name, args in COMMANDS.items()
    ]
    sent = []

    @fuzz(200)
    @given(altered(*whole).filter(lambda command: isinstance(command, dict)), st.booleans())
    def command(fields, signed):
        payload = dump({"id": f"c{len(sent)}"} | fields)
        sent.append(messages.encode(sign("command", payload, KEY)) if signed else payload)
        desk.heard.publish(desk.topic("cmd"), sent[-1])
        result = desk.result(peek(sent[-1], "id"))
        assert "failed to carry" not in result.get("error", ""), speaker.log

    with Room() as room, Mosquitto() as broker:
        desk, speaker = Desk(broker), Speaker(room, tmp_path, {"mqtt.url": broker.url}).start()
        desk.health()
        control()
        command()
        assert request(speaker.state_dir, "status", timeout_s=60)["restarts"]["total"] == 0
        assert "Traceback" not in speaker.log and speaker.stop() == 0
