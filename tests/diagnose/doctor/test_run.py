"""The doctor on a real ALSA device, with and without the daemon."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from device.system.store.state import StateFile
from tests.diagnose.support import by_name, doctor, settings_of, wrong
from tests.support.daemon import Daemon, earshot, through
from tests.support.room import Room, save
from tools.emulators import Cloud


@pytest.fixture
def room(request, tmp_path, monkeypatch, defaults):
    save(tmp_path / "fan.wav", np.random.default_rng(0).normal(0, 1000, 96_000))
    options = {"echo": -10, "noise": str(tmp_path / "fan.wav"), "noise_db": -70}
    with Room(**options | getattr(request, "param", {})) as room:
        for name, value in room.env.items():
            monkeypatch.setenv(name, value)
        yield room


def sound(checks):
    return {name: found for name, found in wrong(checks).items() if name != "sound_server"}


def test_it_works_while_the_daemon_holds_the_card(room, tmp_path, clip):
    with Cloud(recognise=lambda _: "what time is it") as cloud:
        cloud.deepgram.key = cloud.chat.key = cloud.speech.key = "a-key-for-all"
        daemon = Daemon(room, tmp_path / "state", through(cloud) | {"listen.mode": "button"}).start()
        settings, question = settings_of(daemon.settings), clip("What time is it?")

        def answer(prompt):
            if prompt.startswith("Speak now"):
                subprocess.Popen(["paplay", "-d", "room", question], env=room.env)

        checks = doctor(settings, tests=("listen",), tell=answer)
        assert sound(checks) == {}
        assert "running daemon, level" in checks["microphone"]["detail"]
        assert "what time is it" in checks["listen.recogniser"]["detail"]

        assert daemon.cli("mute", "on").returncode == 0
        began, asked = room.now(), len(cloud.deepgram.requests)
        checks = doctor(settings, tests=("loopback", "listen"), tell=answer)
        assert sound(checks) == {
            "mute": "warn muted",
            "loopback.heard": "fail muted",
            "listen.mute": "fail muted",
        }
        assert (room.sounds(began, 1), len(cloud.deepgram.requests)) == ([], asked)


@pytest.mark.slow
def test_the_loopback_through_the_daemon_starts_no_turn(room, tmp_path):
    daemon = Daemon(room, tmp_path / "state").start()
    done = daemon.cli("doctor", "--loopback", "--json")
    checks = by_name(json.loads(done.stdout)["checks"])
    assert (done.returncode, checks["loopback.heard"]["status"]) == (0, "ok")
    assert daemon.health()["turns"]["total"] == 0


def test_without_a_daemon_it_opens_the_card_and_hears_itself(room):
    checks = doctor(settings_of(), tests=("loopback",))
    assert {checks[name]["status"] for name in ("microphone", "speaker", "loopback.heard")} == {"ok"}


@pytest.mark.slow
@pytest.mark.parametrize("room", [{"echo": None}], indirect=True)
def test_a_speaker_that_the_microphone_cannot_hear(room):
    assert sound(doctor(settings_of(), tests=("loopback",))) == {"loopback.heard": "fail not_heard"}


def test_a_mute_outlives_the_daemon_and_the_microphone_stays_shut(room, tmp_path):
    StateFile(tmp_path).set("muted_by", "button")
    checks = doctor(settings_of({"device.state_dir": tmp_path}), tests=("listen",))
    assert sound(checks) == {"mute": "warn muted", "listen.mute": "fail muted"}
    assert "dBFS" not in str(checks)


@pytest.mark.slow
def test_a_muted_mixer_is_fixed_by_the_command_given(room):
    subprocess.run(["amixer", "-q", "sset", "Capture", "nocap"], check=True)
    checks = doctor(settings_of())
    assert sound(checks) == {"mixer": "fail mixer_muted", "microphone": "warn zeros"}
    subprocess.run(checks["mixer"]["fix"].split("`")[1], shell=True, check=True)
    assert sound(doctor(settings_of())) == {}


@pytest.mark.slow
def test_a_sound_server_that_has_ended_or_hangs(room):
    os.kill(room._rig[0].pid, signal.SIGSTOP)
    began = time.monotonic()
    done = earshot("doctor", "--json")
    assert time.monotonic() - began < 15
    assert by_name(json.loads(done.stdout)["checks"])["microphone"]["code"] == "card_hangs"
    room.unplug()
    assert sound(doctor(settings_of())) == dict.fromkeys(("microphone", "speaker"), "fail no_session")


@pytest.mark.slow
def test_a_frozen_daemon_is_named_and_its_microphone_left_alone(room, tmp_path):
    daemon = Daemon(room, tmp_path / "state").start()
    room.command.send_signal(signal.SIGSTOP)
    checks = doctor(settings_of(daemon.settings), tests=("listen",))
    assert sound(checks) == {"daemon": "fail no_answer"}
    assert checks["microphone"]["status"] == checks["listen"]["status"] == "skip"


SELF_CHECK = """
import json, sys, time
from pathlib import Path
import device.daemon
from device.api.control import handlers_for
from device.runtime.simulation import Simulation
from device.settings.load import load
speaker = Simulation(load(Path("/dev/null"), sys.argv[1:]).settings).speaker
speaker.start()
handlers_for(speaker)
assert not {"device.diagnose.doctor.checks", "device.diagnose.doctor.run"} & sys.modules.keys()
print(json.dumps(speaker.doctor()))
speaker.close()
"""


def test_the_daemon_checks_itself_and_loads_the_checks_only_then(defaults):
    with Cloud() as cloud:
        cloud.deepgram.key = cloud.chat.key = cloud.speech.key = "a-key-for-all"
        settings = through(cloud) | {"llm.api_key": "the-wrong-key"}
        command = [sys.executable, "-c", SELF_CHECK, *(f"{key}={value}" for key, value in settings.items())]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    checks = by_name(report["checks"])
    assert (report["ok"], checks["llm"]["code"], checks["microphone"]["code"]) == (
        False,
        "key_refused",
        "zeros",
    )
    assert "the-wrong-key" not in done.stdout
