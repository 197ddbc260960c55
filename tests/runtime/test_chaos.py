"""Turns through the real pipeline while a service's process is killed or stopped at a random moment."""

import itertools
import random
import re
import threading
import time
from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest
from msgspec import convert, to_builtins
from rapidfuzz import fuzz, process

from device.answer.phrases import phrase
from device.audio.virtual import OUTPUT_RATE
from device.messages.listening import Phrase
from device.runtime.simulation import Simulation
from device.settings.schema import Settings
from device.system.net import fallback_chain as failover
from tests.support.daemon import through
from tools.emulators import Reply, wait_until
from tools.emulators.relay import Relay
from tools.emulators.voices import Voices

QUESTIONS = ["Who wrote this book?", "How far away is the moon?", "Why is the water blue?"]
ANSWER = "Answer {0} begins. Answer {0} goes on. Answer {0} ends."
REASONS = tuple(phrase(which, "en") for which in Phrase if which != Phrase.ACKNOWLEDGE)
FAULTS = list(itertools.product(("asr", "llm", "tts"), ("kill", "freeze")))
LOWEST_HZ, STEP_HZ, FRAME = 3000, 100, OUTPUT_RATE // 10


def marked(text, rate):
    """A tone whose pitch is the turn's number."""
    number = int(found[0]) if (found := re.search(r"\d+", text)) else 0
    times = np.arange(len(text) * rate * 30 // 1000) / rate
    return (8000 * np.sin(2 * np.pi * (LOWEST_HZ + STEP_HZ * number) * times)).astype("<i2").tobytes()


def listen_to(pcm):
    """The turns whose tones it holds, and for how many seconds it sounds."""
    samples = np.frombuffer(pcm, np.int16).astype(float)
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    frames = frames[frames.std(axis=1) > 30]
    numbers = set()
    for power in np.abs(np.fft.rfft(frames * np.hanning(FRAME))) ** 2:
        peak = power.argmax()
        if peak * 10 > LOWEST_HZ + STEP_HZ / 2 and power[peak - 2 : peak + 3].sum() > 0.9 * power.sum():
            numbers.add(round((peak * 10 - LOWEST_HZ) / STEP_HZ))
    return numbers, len(frames) / 10


def test_the_listener_tells_turns_apart(spoken):
    assert listen_to(marked("Answer 7 begins.", OUTPUT_RATE) + marked("Answer 8", OUTPUT_RATE))[0] == {7, 8}
    assert listen_to(spoken(QUESTIONS[0]).tobytes())[0] == set()


@pytest.fixture
def chaos(cloud, script, defaults, tmp_path, monkeypatch):
    monkeypatch.setattr(failover, "USUAL_PAUSES_S", (0.2, 0.4))

    def run(seed, faults, asr, tts, second_llm):
        """Each turn's fault, record and the numbers in its sound, once it has passed the common checks."""
        chance, number, sound = random.Random(seed), 0, []
        cloud.chat.respond = lambda body: Reply(ANSWER.format(number), first_token_s=0.2, token_s=0.04)
        with ExitStack() as stack:
            voice = getattr(stack.enter_context(Voices(marked)), tts)
            voice.first_chunk_s, voice.gap_s = 0.1, 0.04
            services = {"asr": getattr(cloud, asr), "llm": cloud.chat, "tts": voice}
            relays = {stage: stack.enter_context(Relay(one.url)) for stage, one in services.items()}
            tables = {
                stage: {"provider": provider, "url": relays[stage].url, "api_key": "a-key"}
                for stage, provider in (("asr", asr), ("llm", "openai"), ("tts", tts))
            }
            tables["llm"]["fallback"] = [{"provider": "openai", "url": cloud.chat.url}] * second_llm
            tables["device"] = {"state_dir": str(tmp_path)}
            speaker = stack.enter_context(Simulation(convert(to_builtins(defaults) | tables, Settings)))
            speaker.record(sound.append)
            for number, (stage, how) in enumerate(faults, 1):
                question = QUESTIONS[number % len(QUESTIONS)]
                clip = script.samples(0.2, question, 0.2)
                start, end = speaker.span(clip)
                ends_s = 1 + (end - start) / 16_000
                span = (0.8, ends_s + 0.2) if stage == "asr" else (ends_s - 0.3, ends_s + 1.2)
                timer = threading.Timer(at_s := chance.uniform(*span), getattr(relays[stage], how))
                sound.clear()
                timer.start()
                turn = speaker.speak(clip)
                timer.join()
                numbers, loud_s = listen_to(b"".join(sound))
                story = f"{number}: {how} {stage} at {at_s - ends_s:+.2f} s: {turn.document(True)}"
                print(story)
                assert numbers <= {number} and loud_s > 1, story
                assert set(re.findall(r"\d+", turn.reply)) <= {str(number)}, story
                if turn.error:
                    assert turn.reply.endswith(REASONS), story
                else:
                    said = turn.reply.replace("One moment. ", "")
                    assert said == ANSWER.format(number), story
                    assert process.extractOne(turn.heard, QUESTIONS, scorer=fuzz.ratio)[0] == question, story
                    assert len(turn.heard) < 1.5 * len(question), story
                yield stage, turn, numbers
                relays[stage].restore()
                wait_until(lambda: not any(":" in text for _, text in problems(speaker)), 60)
                time.sleep(0.2)  # for late frames to do their worst

    def problems(speaker):
        return speaker.speaker.faults.problems()

    return run


def test_a_few_turns(chaos):
    faults = [("asr", "freeze"), ("tts", "kill"), ("llm", "kill")]
    assert len(list(chaos(1, faults, "deepgram", "openai", second_llm=True))) == 3


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("seed", "asr", "tts", "second_llm"), [(2, "deepgram", "openai", True), (3, "doubao", "doubao", False)]
)
def test_sixty_turns_in_two_halves(chaos, seed, asr, tts, second_llm):
    faults = random.Random(seed).sample(FAULTS * 5, 30)
    turns = list(chaos(seed, faults, asr, tts, second_llm))
    print(Counter((stage, turn.report.outcome.value) for stage, turn, _ in turns))
    assert len(turns) == 30 and sum(bool(numbers) for _, _, numbers in turns) > 10
    assert not [turn for stage, turn, _ in turns if turn.error and stage != "llm"]


@pytest.mark.slow
def test_the_daemon_answers_with_both_speech_services_down_and_takes_them_back(daemon, plainly, cloud):
    speaker = daemon(through(cloud))
    cloud.deepgram.faults.refuse = cloud.speech.faults.refuse = 503
    cloud.deepgram.drop_connections()
    turn = speaker.ask(plainly(QUESTIONS[0]))
    assert turn["reply"] == "Hello there." and turn["loud_s"] > 0.4
    health = speaker.health()
    assert health["providers"] == {"asr": "local", "llm": "openai", "tts": "piper"}
    codes = {f"{stage}_{what}" for stage in ("asr", "tts") for what in ("server_error", "fallback")}
    assert {problem["code"] for problem in health["problems"]} == codes
    cloud.deepgram.faults.refuse = cloud.speech.faults.refuse = None
    wait_until(lambda: time.sleep(0.2) or speaker.health()["ok"], 130)
    assert speaker.health()["providers"] == {"asr": "deepgram", "llm": "openai", "tts": "openai"}
