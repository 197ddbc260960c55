"""The daemon, `setup` and `doctor` on cards as strict as real ones, with no sound server."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest

from device.audio.alsa import CALM_S, BlockSize
from tests.runtime.conftest import cloud  # noqa: F401
from tests.support.cards import HAT, HDMI, JACK, MICROPHONE, SPEAKERPHONE, CardRoom, Hardware
from tests.support.daemon import EARSHOT, Daemon, earshot, through

STORY = "Once upon a time, " + "there was a very patient little speaker on a shelf. " * 10 + "The end."
ARRAY = Hardware(
    "reSpeaker XVF3800 4-Mic Array", "S32_LE", 2, (16_000, 16_000), 2, (16_000, 16_000), live=(2,)
)


@pytest.fixture
def fitted():
    with ExitStack() as stack:
        yield lambda *cards, **options: stack.enter_context(CardRoom(*cards, **options))


@pytest.fixture
def daemon(tmp_path, defaults, cloud):  # noqa: F811
    return lambda room, settings=(), **how: Daemon(room, tmp_path, through(cloud) | dict(settings)).start(
        **how
    )


@pytest.fixture
def setup(tmp_path):
    """Tries both sound steps, and gives what each found."""

    def run(room, *answers):
        config = ("--config", tmp_path / "config.toml")
        done = subprocess.run(
            [*EARSHOT, "setup", "microphone", "speaker", "--yes", "--json", *config, *answers],
            env=room.env,
            capture_output=True,
            text=True,
        )
        assert not done.stderr
        return {check["name"]: check for check in json.loads(done.stdout)["checks"]}

    return run


def loud_s(room, since=0):
    return sum(end - start for start, end in room.sounds(since, 0.3))


def problems(speaker):
    return [problem["code"] for problem in speaker.health()["problems"]]


def test_on_a_hat_a_question_is_answered_and_the_answer_is_stopped_by_voice(fitted, daemon, cloud, plainly):  # noqa: F811
    question, stop = plainly("Tell me the story."), plainly("Stop.")
    cloud.chat.respond = lambda body: STORY
    room = fitted(JACK, HAT, echo=-10)
    speaker = daemon(room, {"audio.input": "wm8960", "tts.provider": "piper", "tts.url": ""})
    assert {(stream.card, stream.rate) for stream in room.streams().values()} == {(1, 48_000)}
    _, asked = room.play(question)
    speaker.wait(lambda: loud_s(room, asked) > 2.5)
    room.play(stop)
    turn = speaker.next_turn()
    assert (turn["outcome"], turn["heard"]) == ("interrupted", "Tell me the story.")
    assert STORY.startswith(turn["reply"]) and 10 < len(turn["reply"]) < len(STORY) / 2
    speaker.wait(lambda: not room.sounds(room.now() - 2, 1))
    assert loud_s(room, asked) < 15 and speaker.health()["state"] == "idle"
    assert "Expression" not in speaker.log


@pytest.mark.parametrize(
    ("card", "rate"),
    [
        (HAT, 48_000),
        (replace(HAT, format="S32_LE", output_rates=(8_000, 32_000)), 32_000),
        (replace(HAT, input_rates=(16_000, 16_000)), 16_000),
    ],
)
def test_the_doctor_opens_both_directions_at_the_rate_that_they_share(fitted, tmp_path, defaults, card, rate):
    settings = {"audio.input": "wm8960", "audio.output": "wm8960", "device.state_dir": tmp_path}
    done = earshot("doctor", "--json", settings=settings, env=fitted(card).env)
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    for name in ("microphone", "speaker"):
        assert checks[name]["status"] == "ok" and f"at {rate} Hz" in checks[name]["detail"]


def test_directions_that_work_only_apart_fail_in_setup_and_in_the_doctor(fitted, setup, tmp_path, defaults):
    room = fitted(replace(HAT, output_rates=(48_000, 48_000), input_rates=(16_000, 16_000)))
    found = setup(room, "--microphone", "wm8960", "--speaker", "wm8960")
    assert [(one["status"], "together" in one["detail"]) for one in found.values()] == [("fail", True)] * 2
    settings = {"audio.input": "wm8960", "audio.output": "wm8960", "device.state_dir": tmp_path}
    done = earshot("doctor", settings=settings, env=room.env)
    assert done.returncode == 1 and "together" in done.stdout


@pytest.mark.parametrize(
    ("cards", "answers", "card"),
    [
        ((HDMI, MICROPHONE), ("--speaker", "vc4-hdmi"), 0),
        ((JACK, SPEAKERPHONE, HDMI), ("--speaker", "vc4-hdmi"), 2),
        ((MICROPHONE, Hardware("A DAC", "S24_LE", inputs=0)), ("--speaker", "A DAC"), 1),
        ((JACK, SPEAKERPHONE), (), 1),
        ((HDMI, JACK, HAT), (), 2),
        ((HDMI, MICROPHONE, SPEAKERPHONE), ("--microphone", "jabra"), 2),
        ((JACK, MICROPHONE), (), 0),
        ((JACK, SPEAKERPHONE), ("--speaker", "headphones"), 0),
        ((Hardware("snd_rpi_hifiberry_dac", inputs=0), SPEAKERPHONE), (), 0),
    ],
    ids=[
        *("hdmi", "hdmi as the third card", "24 bits in 32"),
        *("speakerphone", "hat", "named microphone", "microphone alone", "named speaker", "added card"),
    ],
)
def test_the_sound_comes_out_of_the_right_card(fitted, setup, cards, answers, card):
    room = fitted(*cards)
    assert [check["status"] for check in setup(room, *answers).values()] == ["ok", "ok"]
    assert room.streams()["output"].card == card and loud_s(room) > 0.8


@pytest.mark.parametrize(
    ("cards", "answers", "status"),
    [
        ((JACK, ARRAY), (), "ok"),
        ((ARRAY,), (), "ok"),
        ((JACK, replace(ARRAY, inputs=6)), ("--microphone", "respeaker"), "ok"),
        ((JACK, ARRAY), ("--channel", "1"), "fail"),
        ((JACK, replace(ARRAY, title="Another array")), (), "fail"),
    ],
    ids=["beside the jack", "behind default", "six channels", "overruled", "another model"],
)
def test_an_xvf3800_is_heard_on_its_second_channel(fitted, setup, cards, answers, status):
    assert setup(fitted(*cards), *answers)["microphone"]["status"] == status


def test_a_turn_runs_from_an_array_to_hdmi(fitted, daemon, plainly):
    room = fitted(JACK, ARRAY, HDMI)
    turn = daemon(room, {"audio.output": "hdmi"}).ask(plainly("Who wrote this book?"))
    assert turn["reply"] == "Hello there." and turn["loud_s"] > 0.3 and room.streams()["output"].card == 2


@pytest.mark.parametrize(("form", "stuck_at"), [("S32_LE", 0), ("S24_3LE", 0), ("S32_LE", -1)])
def test_a_dead_microphone_with_wide_samples_is_reported(fitted, daemon, form, stuck_at):
    room = fitted(replace(HAT, format=form, live=(), stuck_at=stuck_at))
    speaker = daemon(room, {"audio.input": "wm8960", "audio.dead_after_s": 1})
    speaker.wait(lambda: "microphone_dead" in problems(speaker))


def test_stalls_are_counted_both_ways_and_deepen_the_buffer(fitted, daemon, plainly):
    room = fitted(HAT)
    speaker = daemon(room, {"audio.input": "wm8960", "audio.output": "wm8960"})
    counted, xruns = speaker.health()["card_dropouts"], len(room.events("xrun"))
    room.stall(0.3)
    speaker.wait(lambda: {"input", "output"} == {event.way for event in room.events("xrun")[xruns:]})
    speaker.wait(lambda: speaker.health()["card_dropouts"] >= counted + 2)

    def deep_enough():
        room.stall(0.025)
        time.sleep(0.5)
        return all(stream.buffer_ms >= 60 for stream in room.streams().values())

    speaker.wait(deep_enough)
    assert "block size is now 30 ms" in speaker.log and "audio_unavailable" not in problems(speaker)
    assert speaker.ask(plainly("Who wrote this book?"))["reply"] == "Hello there."


@pytest.mark.parametrize(
    ("dropouts", "ms"), [((5,), 10), ((5, 100, 200), 10), ((5, 9), 30), ((5, 9, 12), 30), (range(20), 60)]
)
def test_the_block_grows_only_with_repeated_dropouts(dropouts, ms):
    block = BlockSize(10)
    for now in range(300):
        block.adapt(now, now in dropouts, silent=True)
    assert block.ms == ms


def test_the_block_shrinks_after_a_long_calm_but_not_during_a_sound():
    block = BlockSize(20)
    assert [block.adapt(now, True, True) for now in (1, 2)] == [False, True]
    assert not block.adapt(CALM_S + 3, False, silent=False)
    assert block.adapt(CALM_S + 4, False, silent=True) and block.ms == 20
    assert not block.adapt(9 * CALM_S, False, silent=True)


@pytest.mark.parametrize(
    ("cards", "settings"), [((), {}), ((HDMI,), {}), ((MICROPHONE, JACK), {"audio.input": "jabra"})]
)
def test_without_its_card_the_boot_goes_on_and_health_names_the_fault(fitted, daemon, cards, settings):
    room = fitted(*cards)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(path := str(room.dir / "notify"))
        systemd.settimeout(60)
        room.env["NOTIFY_SOCKET"] = path
        speaker = daemon(room, settings, wait_for="Trying again")
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
    assert "audio_unavailable" in problems(speaker) and "ready" not in speaker.log
    room.plug(len(cards), SPEAKERPHONE)
    speaker.wait(lambda: "ready" in speaker.log and speaker.health()["ok"])
