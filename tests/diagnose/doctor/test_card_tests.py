"""The microphone's checks on the real capture and models, fed faster than a card would."""

import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from device.audio.aec.reference import EchoReference
from device.audio.capture import Capture
from device.audio.card import CardFormat
from device.audio.mixer import Mixer, gain_of
from device.diagnose.doctor import loopback
from device.diagnose.doctor.card_tests import CardTests
from device.diagnose.doctor.checks import Fail
from device.diagnose.doctor.sound import SoundChecks
from device.diagnose.machine import Machine
from device.settings.schema import AudioSettings
from tests.diagnose.support import PATIENCE_S, by_name, findings, settings_of, wrong
from tools.emulators import Cloud

LENGTH = 9 * 16_000


def hiss(rms, seed=0):
    return np.random.default_rng(seed).normal(0, rms, LENGTH)


def in_a_room(sound):
    return hiss(10) + np.pad(sound, (8000, LENGTH - 8000 - len(sound)))


@pytest.fixture(scope="module")
def cloud():
    with Cloud(recognise=lambda pcm: "what time is it") as cloud:
        yield cloud


@pytest.fixture
def hearing(cloud, tmp_path, defaults):
    """The checks, on a card whose channels are these. Each recording hears them from their start."""

    @contextmanager
    def start(*channels, settings=(), mute_at=None):
        cloud.deepgram.requests.clear()
        values = {"asr.provider": "deepgram", "asr.url": cloud.deepgram.url, "asr.connect_timeout_s": 60}
        chosen, reference = settings_of(values | dict(settings)), EchoReference()
        capture, done = Capture(chosen.audio, reference), threading.Event()
        frames = np.stack(channels, axis=1).clip(-32768, 32767).astype(np.int16)
        capture.muted = mute_at == 0

        def feed():
            fed = None
            while not done.wait(0.002):
                if capture.taps and capture.taps[0] != fed:
                    fed = capture.taps[0]
                    for at in range(0, LENGTH if heard else 16_000, 320):
                        capture.muted |= bool(heard) and at == mute_at
                        capture.put(frames[at : at + 320].tobytes(), CardFormat(16_000, len(channels)), 0)
                        capture.pump()

        heard = []
        threading.Thread(target=feed, daemon=True).start()
        rig = CardTests(
            chosen, SimpleNamespace(problem=None, problem_way=""), capture, Mixer(lambda _: None, reference)
        )
        sound = SoundChecks(chosen, Machine(Path(tmp_path)), rig.answer)
        try:
            yield SimpleNamespace(
                look=lambda: findings(
                    {n: p for n, p in sound.probes().items() if n in ("microphone", "mute")}
                ),
                listen=lambda: by_name(map(vars, sound.listen(heard.append, time.monotonic() + PATIENCE_S))),
            )
        finally:
            done.set()

    return start


@pytest.mark.parametrize(
    ("channels", "found"),
    [
        ([hiss(3)], {}),
        ([hiss(0)], {"microphone": "warn zeros"}),
        ([hiss(0) - 900], {"microphone": "warn zeros"}),
        ([hiss(300) * (np.arange(LENGTH) % 16_000 < 800)], {"microphone": "warn zeros"}),
        ([hiss(30_000)], {"microphone": "fail clipping"}),
        ([hiss(0), hiss(0), hiss(30)], {"microphone": "fail wrong_channel"}),
    ],
    ids=["quiet", "zeros", "stuck", "mostly zeros", "clips", "dead channel"],
)
def test_a_second_of_the_microphone(hearing, channels, found):
    with hearing(*channels) as sound:
        assert wrong(sound.look()) == found


@pytest.fixture(scope="module")
def question(spoken):
    return in_a_room(spoken("What time is it?"))


def stop(checks):
    """The one stage that failed, after which none may have run."""
    statuses = [check["status"] for check in checks.values()]
    assert set(statuses[statuses.index("fail") + 1 :]) <= {"skip"}
    return [f"{name} {finding}" for name, finding in wrong(checks).items()]


def test_a_phrase_that_gets_through(hearing, question):
    with hearing(question) as sound:
        checks = sound.listen()
    assert [check["status"] for check in checks.values()] == ["ok", "ok", "ok", "skip", "ok", "ok"]
    assert "what time is it" in checks["listen.recogniser"]["detail"]


def test_a_phrase_stops_where_the_fault_is_and_then_reaches_no_recogniser(hearing, question, cloud):
    hum = in_a_room(3000 * np.sin(np.arange(16_000) / 4))
    for channels, settings, found in (
        ([hiss(0)], {}, "listen.level fail zeros"),
        ([hiss(10)], {}, "listen.level fail too_quiet"),
        ([hiss(10, 1), question], {}, "listen.channel fail wrong_channel"),
        ([question], {"listen.mode": "wake"}, "listen.wake_word fail not_woken"),
        ([hum], {}, "listen.vad fail no_speech"),
    ):
        with hearing(*channels, settings=settings) as sound:
            assert stop(sound.listen()) == [found]
        assert not cloud.deepgram.requests


def test_a_phrase_stops_at_a_recogniser_that_refuses(hearing, question, cloud, monkeypatch):
    monkeypatch.setattr(cloud.deepgram.faults, "refuse", 402)
    with hearing(question) as sound:
        assert stop(sound.listen()) == ["listen.recogniser fail no_credit"]


def test_a_recogniser_that_cannot_be_built_is_blamed_only_at_its_own_stage(
    hearing, question, defaults, tmp_path
):
    (tmp_path / "silero-vad").symlink_to(Path(defaults.models.dir, "silero-vad"))
    with hearing(
        question, settings={"asr.provider": "local", "asr.url": "", "models.dir": tmp_path}
    ) as sound:
        checks = sound.listen()
    assert [name for name, check in checks.items() if check["status"] == "fail"] == ["listen.recogniser"]


def test_the_wake_word_is_scored(hearing, spoken):
    settings = {"listen.mode": "wake", "listen.wake_word": "hey_jarvis"}
    with hearing(in_a_room(spoken("hey jarvis", 0.3, "What time is it?")), settings=settings) as sound:
        assert {check["status"] for check in sound.listen().values()} == {"ok"}


@pytest.mark.parametrize("mute_at", [0, 24_000], ids=["before", "in the middle of the phrase"])
def test_muted_nothing_is_measured_or_sent(hearing, question, cloud, mute_at):
    with hearing(question, mute_at=mute_at) as sound:
        if not mute_at:
            checks = sound.look()
            assert wrong(checks) == {"mute": "warn muted"}
            assert "dBFS" not in checks["microphone"]["detail"]
        checks = sound.listen()
    assert stop(checks) == ["listen.mute fail muted"]
    assert "dBFS" not in str(checks)
    assert not cloud.deepgram.requests


def test_the_test_sound_never_cuts_into_a_reply(monkeypatch):
    monkeypatch.setattr("device.diagnose.doctor.card_tests.REPLY_WAIT_S", 0)
    settings, reference = settings_of(), EchoReference()
    capture, mixer = Capture(settings.audio, reference), Mixer(print, reference)
    assert (
        CardTests(settings, None, capture, mixer, lambda: True).answer("loopback", {})["stopped"][0]
        == "replying"
    )
    assert not any(mixer.render(48_000, 0))


def echo(delay_ms, left=0.02, gain=0.2, noise=1):
    played = np.pad(np.frombuffer(loopback._sound(), np.int16).astype(np.float32), (8000, 16_000))
    back = np.convolve(np.roll(played, 16 * delay_ms), [0.6, 0.3, 0.1])[: len(played)] * gain
    room = hiss(5)[: len(played)] * float(noise)
    return by_name(map(vars, loopback.judge(AudioSettings(), played, back + room, back * left + room)))


def test_the_delay_and_the_echo_removed_are_measured():
    checks = echo(120, left=0.1)
    assert wrong(checks) == {}
    assert checks["loopback.delay"]["detail"].startswith("120 ms")
    assert checks["loopback.echo"]["detail"].startswith("20 dB")
    assert wrong(echo(120, gain=0.001, left=1)) == {}, "an echo under the room's noise needs no removing"
    assert wrong(echo(700)) == {"loopback.delay": "warn echo_delay", "loopback.barge_in": "warn barge_in"}
    assert wrong(echo(120, left=0.7)) == {
        "loopback.echo": "warn echo_left",
        "loopback.barge_in": "warn barge_in",
    }
    with pytest.raises(Fail, match="did not hear"):
        echo(120, gain=0)


def test_it_says_whether_talking_over_a_reply_will_work_and_what_to_change():
    assert echo(120)["loopback.barge_in"]["detail"].startswith("talking over a reply will work")
    loud = echo(120, gain=1, left=0.1)["loopback.barge_in"]
    assert loud["detail"].startswith('Only "stop" will work')
    volume = int(loud["fix"].split("`")[1].split()[-1])
    assert wrong(echo(120, gain=gain_of(volume), left=0.1)) == {}, "its advice must be enough"
    assert "away from the noise" in echo(120, noise=40)["loopback.barge_in"]["fix"]
    assert wrong(echo(120, gain=8, left=0.001)) == {"loopback.barge_in": "warn clipped"}
