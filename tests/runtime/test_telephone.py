"""The real daemon on a real Kamailio, with TLS and SRTP."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import soxr

from device.answer.text import words_of
from device.asr.engines.moonshine import Moonshine
from device.diagnose.doctor.checks import attempt
from device.diagnose.doctor.telephone import telephone_probes
from device.settings.load import load
from device.system.models.store import ModelStore
from tests.support.certificates import issue
from tests.support.daemon import Daemon, flags
from tests.support.line import on_the_line
from tests.support.room import RATE, Room, save, until
from tests.support.sip import DeskPhone, Kamailio
from tools.benchmarks.acoustics import made_up_response

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


@pytest.fixture
def server():
    with Kamailio() as running:
        yield running


@pytest.fixture(scope="module")
def recognise(defaults):
    """The larger model, since the smallest loses words to the telephone's bandwidth alone."""
    (store := ModelStore(defaults.models)).ensure(["moonshine-base-en"])
    model = Moonshine(store.path("moonshine-base-en"))

    def words(samples, rate):
        floats = soxr.resample(samples.astype(np.float32), rate, 16_000)
        return set(words_of(model.transcribe(floats / max(2 * np.abs(floats).max(), 1000))))

    return words


def call_state(speaker, state):
    speaker.wait(lambda: speaker.health()["phone"]["call"] == state)


def tell(speaker, text):
    return json.loads(speaker.cli("tell", text, "--json").stdout)["reply"]


def codes(speaker):
    return [problem["code"] for problem in speaker.health()["problems"]]


def check(result, name):
    return next(one for one in json.loads(result.stdout)["checks"] if one["name"] == name)


def test_help_rings_past_no_answer_and_voicemail_to_a_person_and_both_sides_are_understood(
    server, tmp_path, clip, plainly, read_aloud, recognise
):
    save(tmp_path / "room.wav", made_up_response(0.5) * 32000)
    ringing = Room(reverb=str(tmp_path / "room.wav"), speech_db=-35, distort=True, echo=5)
    nobody, voicemail = server.phone("101"), server.phone("102", answers=True)
    settings = {
        "help.call": "101,102,Desk",
        "sip.contacts": '{"Desk": "103"}',
        "help.location": "the north tower",
    }
    settings |= server.account("lift") | {"help.ring_s": 4, "help.key_s": 4}
    with ringing as room, Room() as office:
        desk, speaker = DeskPhone(server, "103", office), Daemon(room, tmp_path, settings).start()
        assert speaker.ask(plainly("I need help."))["reply"].startswith("I'm calling for help")
        nobody.wait("closed")
        voicemail.wait("connected")
        began = room.now()
        voicemail.say(on_the_line(read_aloud("Please leave a message after the tone.")))
        voicemail.wait("closed")
        in_the_room, recorded = room.tape(began, began + 4)[:, 1], voicemail.sound()[:64_000]

        speaker.wait(lambda: office.sounds(0, 1))
        assert "SRTP is Enabled" in office.log.read_text() and speaker.health()["calling_for_help"]
        began = room.now()
        desk.command("sndcode", "5")
        call_state(speaker, "talking")
        assert not speaker.health()["calling_for_help"] and "acknowledged by Desk" in speaker.log
        speaker.wait(lambda: room.sounds(began, 1) and not room.sounds(room.now() - 1.5, 1))
        assert "someone" in recognise(room.tape(began)[:, 1], RATE)
        # Only now, since on a busy machine the recogniser outlasts the speaker's wait for a key.
        assert not {"message", "tone"} & recognise(in_the_room, RATE)
        assert {"help", "north", "tower", "key"} <= recognise(recorded, 8000)

        began, turns = room.now(), len(speaker.turns())
        office.play(clip("An engineer is on the way to you.", 1))
        assert {"engineer", "way"} <= recognise(room.tape(began)[:, 1], RATE)
        began = office.now()
        room.play(clip("There are three people here, and the doors will not open.", 1))
        assert {"three", "people", "doors", "open"} <= recognise(office.tape(began)[:, 1], RATE)
        assert len(speaker.turns()) == turns  # the assistant kept out of it
        speaker.cli("listen")
        assert speaker.health()["phone"]["call"] == "talking"  # the button does not cut a helper off
        desk.command("hangup")
        call_state(speaker, "idle")

        began = room.now()
        voicemail.dial("lift")  # a listed caller, while the alarm is open
        call_state(speaker, "talking")
        assert room.sounds(began, 1) and speaker.health()["state"] in ("calling", "listening")
        voicemail.hang_up()
        call_state(speaker, "idle")
        tell(speaker, "false alarm")
        voicemail.dial("lift")
        speaker.wait(lambda: "ringing" in speaker.cli("call").stdout and room.now() > began + 6)
        assert speaker.health()["phone"]["call"] == "ringing" and len(nobody.times("incoming")) == 1


def test_an_alarm_only_reassures_and_outlasts_a_restart_a_dead_registrar_and_a_frozen_stack(server, tmp_path):
    settings = server.account("lift") | {"help.call": "101", "help.ring_s": 2}
    with Room() as room:
        nobody, speaker = server.phone("101"), Daemon(room, tmp_path, settings).start()
        tell(speaker, "I need help")
        nobody.wait("incoming", 2)
        for text in ("What time is it?", "Is anybody coming?", "Hang up", "Mute the microphone"):
            assert tell(speaker, text).startswith(("I'm still calling", "I'm here with you"))
        stranger = server.phone("666")
        stranger.dial("lift")
        assert stranger.wait("closed").code == "busy"

        room.command.kill()
        room.command.wait()
        rung = len(nobody.times("incoming"))
        speaker.start()
        nobody.wait("incoming", rung + 1)

        server.stop()
        speaker.wait(lambda: "sip_unreachable" in codes(speaker))
        assert tell(speaker, "Is anybody coming?").startswith("I have no connection")
        assert check(speaker.cli("doctor", "--json"), "sip")["code"] == "unreachable"
        server.start()
        nobody = server.phone("101")
        nobody.wait("incoming")

        child = subprocess.check_output(["pgrep", "-nP", str(room.command.pid), "-f", "sip_child"])
        os.kill(int(child), signal.SIGSTOP)
        speaker.wait(lambda: "SIP process has stopped" in speaker.log)
        nobody = server.phone("101")  # only now, or a call from before the freeze may still reach it
        nobody.wait("incoming")
        assert tell(speaker, "false alarm").startswith("Okay, I've stopped")
        call_state(speaker, "idle")


def test_calls_by_voice_and_button_with_mute_a_peer_that_vanishes_and_test_calls(
    server, tmp_path, plainly, recognise
):
    settings = server.account("den") | {
        "sip.contacts": '{"Sister": "101", "Ben": "404"}',
        "sip.test_call": "102",
    }
    with Room() as room:
        sister, centre = server.phone("101", answers=True), server.phone("102", answers=True)
        speaker = Daemon(room, tmp_path, settings).start()
        speaker.wait(lambda: speaker.health()["phone"]["test_call"])
        assert speaker.health()["phone"]["test_call"]["ok"]
        # Not "help": in the telephone's band, the recogniser hears "health" in some of Piper's takes.
        assert {"automatic", "test", "no", "needed"} <= recognise(centre.sound(), 8000)
        doctor = speaker.cli("doctor", "--json")
        assert [check(doctor, name)["status"] for name in ("sip", "test_call")] == ["ok", "ok"]

        tell(speaker, "Call 102")
        assert "can only ring my contacts" in speaker.next_turn()["reply"]
        assert speaker.ask(plainly("Call my sister."))["reply"] == "Calling Sister."
        call_state(speaker, "talking")
        for switch, is_heard in (("on", False), ("off", True)):
            speaker.cli("mute", switch)
            began = time.monotonic()
            room.play(plainly("What time is it?", 0.5))
            assert (np.abs(sister.sound(began)).max() > 100) == is_heard
        room.play(plainly(1, "Hang up the phone."))
        assert sister.wait("closed").code == "hung_up" and not any(
            "It's" in turn["reply"] for turn in speaker.turns()
        )

        sister.dial("den")
        call_state(speaker, "ringing")
        for _ in range(3):  # the small recogniser may mishear it, and a person then says it again
            speaker.wait(lambda: not room.sounds(room.now() - 0.5, 1))
            room.play(plainly("Answer the phone."))
            if until(lambda: speaker.health()["phone"]["call"] == "talking", 8):
                break
        call_state(speaker, "talking")
        speaker.cli("listen")
        call_state(speaker, "idle")
        sister.dial("den")
        call_state(speaker, "ringing")
        speaker.cli("listen")
        sister.wait("flowing", 3)
        call_state(speaker, "talking")
        began = room.now()
        sister.vanish()
        call_state(speaker, "idle")

        def last_words():
            if not (sounds := room.sounds(began, 0.3)) or room.now() < sounds[-1][1] + 1:
                return set()
            return recognise(room.tape(sounds[-1][0] - 0.2, sounds[-1][1] + 0.5)[:, 1], RATE)

        speaker.wait(lambda: {"cut", "off"} <= last_words())
        assert "lost (rtp stream error)" in speaker.log

        centre.close()
        result = speaker.cli("call", "--test")
        assert (
            result.returncode == 1
            and "404 Not Found" in result.stdout
            and "test_call_failed" in codes(speaker)
        )
        speaker.stop()
        speaker.start().wait(lambda: codes(speaker) == ["test_call_failed"])


@pytest.mark.parametrize(
    ("names", "host", "change", "code", "words"),
    [
        ("DNS:localhost", "localhost", None, "", "TLS and SRTP"),
        ("IP:127.0.0.1", "127.0.0.1", None, "", "TLS and SRTP"),
        ("DNS:localhost", "localhost", "ca", "tls", "cannot be trusted"),
        ("DNS:localhost", "localhost", "no ca", "tls", "cannot be trusted"),
        ("DNS:other.example", "localhost", None, "tls", "Hostname mismatch"),
        ("DNS:localhost", "127.0.0.1", None, "tls", "IP address mismatch"),
        ("DNS:localhost", "localhost", "password", "login_refused", "sip.password"),
        ("DNS:localhost", "localhost", "udp", "unencrypted", "not encrypted"),
        ("DNS:localhost", "localhost", "dead", "unreachable", "Connection refused"),
    ],
)
def test_registration_and_each_way_that_it_fails(tmp_path, names, host, change, code, words):

    issue(tmp_path, {}, {})
    changes = {
        "ca": {"sip.ca_file": tmp_path / "ca.pem"},
        "no ca": {"sip.ca_file": ""},
        "password": {"sip.password": "no"},
    }
    with Kamailio(names) as server:
        changes["udp"] = {"sip.uri": f"sip:den@{host}:{server.port};transport=udp"}
        overrides = [
            flag.removeprefix("--set=")
            for flag in flags(server.account("den", host) | changes.get(change, {}))
        ]
        if change == "dead":
            server.stop()
        result = attempt(
            "sip", telephone_probes(load(Path("/dev/null"), overrides).settings, lambda: None)["sip"]
        )
    assert result.code == code and words in f"{result.detail} {result.fix}"


def test_no_call_is_made_or_taken_without_srtp(server):
    with Room() as office:
        desk, phone = DeskPhone(server, "103", office, srtp=False), server.phone("101", answers=True)
        phone.dial("103")
        assert "488" in phone.wait("closed").text
        desk.command("dial", "101")
        assert until(lambda: "session closed: 488" in office.log.read_text(), 60), office.log.read_text()
        assert not phone.times("connected")
