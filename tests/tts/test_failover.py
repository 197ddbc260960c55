"""A reply's threads when its voice fails."""

import threading

import numpy as np
import pytest
from msgspec import convert
from msgspec.structs import replace

from device.audio.jitter_buffer import JitterBuffer, JitterTarget
from device.backends.cascade.reply_task import ReplyTask
from device.messages.errors import Fault
from device.messages.replying import Failed, Part, Reached, Stage
from device.runtime.health.problems import Faults
from device.settings.schema import ModelSettings, Settings
from device.system.net import fallback_chain as failover
from device.tts.phrase_cache import CachedVoice, PhraseCache
from device.tts.registry import voice_with_fallbacks
from tests.backends.test_reply_task import played, written
from tests.tts.support import Recorder, table
from tools.emulators import tone, wait_until

CLAUSES = ["One is first.", "Two is second.", "Three is third."]


class Speaker:
    def __init__(self, folder, tts, models, timeout_s=60):
        settings = convert({"tts": tts, "turn": {"first_audio_timeout_s": timeout_s}}, Settings)
        self.voice = voice_with_fallbacks(replace(settings, models=models or ModelSettings(dir=str(folder))))
        self.cache, self.faults, self.events = PhraseCache(folder, "v"), Faults(), []
        self.faults.watch(Part.TTS, self.voice.chains.values())
        self._cached = CachedVoice(self.voice, Recorder(), self.cache, {"Sure,"})

    def task(self):
        track = JitterBuffer(24_000, JitterTarget())
        return ReplyTask(1, track, self._cached, True, self.faults, self.events.append, "One moment.")

    def read(self, clauses):
        (task := self.task()).read(clauses)
        return task

    @property
    def codes(self):
        return [code for code, _ in self.faults.problems()]


@pytest.fixture
def speaker(tmp_path, voices, monkeypatch):
    monkeypatch.setattr(failover, "USUAL_PAUSES_S", (600, 600))  # a probe would be counted, or mend too soon
    monkeypatch.setattr(failover, "PAUSES_S", {})
    made = []

    def speaker(*providers, models=None, timeout_s=60, **more):
        first, *rest = (table(name, getattr(voices, name).url) for name in providers)
        made.append(Speaker(tmp_path, first | {"fallback": rest} | more, models, timeout_s))
        return made[-1]

    yield speaker
    for one in made:
        one.voice.close()
    wait_until(lambda: not {"speak", "tts-text", "probe"} & {t.name for t in threading.enumerate()})


def break_at(service, word):
    def synthesize(text, *rate):
        if word in text:
            service.faults.error_after = 2
        return tone(text, *rate)

    service.synthesize = synthesize


@pytest.mark.parametrize("first", ["openai", "doubao", "azure", "kokoro", "wyoming"])
def test_the_next_voice_goes_on_from_the_clause_that_broke(speaker, voices, first):
    second = "doubao" if first == "openai" else "openai"
    break_at(getattr(voices, first), "Two")
    one = speaker(first, second)
    task = one.task()
    task.think(written(["One is first. Two", " is second. Three", " is third."]))
    assert played(task) == " ".join(CLAUSES) and task.summary().providers == {"tts": second}
    assert getattr(voices, second).texts == CLAUSES[1:] and "tts_fallback" in one.codes
    asked = len(getattr(voices, first).texts)
    assert played(one.read(CLAUSES)) == " ".join(CLAUSES) and len(getattr(voices, first).texts) == asked


def test_the_broken_half_of_a_clause_is_not_played(speaker, voices):
    break_at(voices.openai, "Two")
    task = speaker("openai", "doubao").read(CLAUSES)
    wait_until(lambda: task.track.finished)
    assert task.track.buffered_s == pytest.approx(0.03 * len("".join(CLAUSES)), abs=0.02)


def test_a_clause_that_is_playing_fades_out_when_it_is_taken_back():
    track = JitterBuffer(24_000, JitterTarget())
    track.begin("Half of it")
    track.write(np.full(24_000, 8000, np.int16).tobytes(), 24_000)
    track.read(2400)
    track.retract()
    rest = track.read(24_000)
    assert 0 < len(rest) < 240 and rest[0] > 7000 and abs(rest[-1]) < 100 and track.said() == ""


def test_a_stream_that_breaks_while_waiting_for_text_takes_none_of_it(speaker, voices):
    one = speaker("doubao", "openai")
    task = one.task()

    def tokens():
        yield "One is"
        wait_until(lambda: voices.doubao.fragments)
        voices.doubao.drop_connections()
        wait_until(lambda: Reached(1, Stage.FALLBACK) in one.events)
        yield " first. Two is second."

    task.think(written(tokens()))
    assert played(task) == " ".join(CLAUSES[:2]) and voices.openai.texts == CLAUSES[:2]


@pytest.mark.parametrize("first", ["openai", "doubao"])
def test_a_frozen_voice_is_given_up(speaker, voices, first):
    getattr(voices, first).faults.freeze = True
    one = speaker(
        first, timeout_s=0.5, fallback=[table("kokoro", voices.kokoro.url, latency_budget_ms=20_000)]
    )
    assert played(one.read(CLAUSES)) == " ".join(CLAUSES) and one.codes == ["tts_timeout", "tts_fallback"]


def test_a_voice_that_keeps_missing_its_budget_gives_way(speaker, voices):
    voices.openai.first_chunk_s = 0.02
    one = speaker("openai", "kokoro", latency_budget_ms=10)
    for _ in range(4):
        played(one.read(["Hello."]))
    assert (len(voices.openai.texts), len(voices.kokoro.texts)) == (3, 1) and "tts_slow" in one.codes


def test_a_fallback_neither_plays_nor_fills_the_first_voices_phrases(speaker, voices):
    voices.openai.faults.refuse = 500
    one = speaker("openai", "kokoro")
    played(one.read(["Sure,"]))
    assert voices.kokoro.texts == ["Sure,"] and not one.cache.get("Sure,")


def test_piper_loads_only_at_the_first_failure_and_a_phrase_covers_that(speaker, voices, models):
    one = speaker("openai", models=models)
    piper = one.voice.chains["en"].all[1].service
    one.voice.start()
    one.voice.warm()
    played(one.read(CLAUSES))
    assert piper._model is None
    break_at(voices.openai, "Two")
    task = one.read(CLAUSES)
    wait_until(lambda: task.track.finished, 100)
    assert played(task) == "One is first. One moment. Two is second. Three is third."
    assert task.summary().providers == {"tts": "piper"} and not piper.cold


def test_without_pipers_model_espeak_speaks_and_without_that_the_reply_fails(speaker, voices):
    voices.openai.faults.refuse = 402
    one = speaker("openai")
    assert played(task := one.read(CLAUSES[:1])) == CLAUSES[0] and task.summary().providers == {
        "tts": "espeak-ng"
    }
    assert one.codes == ["tts_no_credit", "tts_crashed", "tts_fallback"]
    one = speaker("openai", local_fallback=False)
    one.read(CLAUSES)
    wait_until(lambda: Failed(1, Part.TTS, Fault.NO_CREDIT) in one.events)


def test_one_languages_voice_fails_alone(speaker, voices):
    voices.doubao.faults.refuse = 500
    chinese = table("doubao", voices.doubao.url, languages=["zh"])
    played(speaker("kokoro", "openai", voices=[chinese]).read(["Hello.", "你好。", "Bye."]))
    assert (voices.kokoro.texts, voices.openai.texts) == (["Hello.", "Bye."], ["你好。"])
