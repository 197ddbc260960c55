import json
import shutil
from pathlib import Path

import numpy as np
import pymicro_wakeword
import pytest
import soundfile

from device.audio.ring_buffer import RingBuffer
from device.hearing.wake import WakeWord, bundled
from device.hearing.wake_check import WakeCheck
from device.messages.errors import UsageError
from device.settings.schema import ListenSettings
from tools.benchmarks.wake import fires, word_end

SPEECH = Path(__file__).parents[3] / "shared/speech"
MODELS = Path(pymicro_wakeword.__file__).parent / "models"


def clip(name):
    if not SPEECH.is_dir():
        pytest.skip("no speech clips")
    return soundfile.read(SPEECH / f"{name}.flac", dtype="int16")[0]


@pytest.mark.parametrize("word", ["alexa", "hey-jarvis", "okay-nabu"])
def test_each_saying_wakes_once_and_other_speech_never(word):
    said, other = clip(f"wake-micro/{word}-1"), clip("wake-micro/hey-mycroft-1")
    assert len(fires(ListenSettings(wake_word=word), [said, other, said, said, other])) == 3


def test_twice_in_quick_succession():
    said = clip("wake-micro/alexa-3")
    said = said[8000 : word_end(said) + 4800]
    assert len(fires(ListenSettings(wake_word="alexa"), [said, said])) == 2


def test_a_command_may_follow_with_no_pause():
    said, command = clip("wake-picovoice/alexa-0"), clip("read-en/librivox-0930")[8000:]
    assert len(fires(ListenSettings(wake_word="alexa"), [said[: word_end(said)], command])) == 1


def test_reset_forgets_half_a_word():
    said, word = clip("wake-micro/alexa-1"), WakeWord(ListenSettings(wake_word="alexa"))
    end = word_end(said)
    assert not word.feed(said[:end])
    word.reset()
    assert not word.feed(said[end:]) and word.score < 0.1
    assert word.feed(said)


def test_sensitivity_moves_the_models_own_cutoff():
    low, own, high = (WakeWord(ListenSettings(wake_word="alexa", sensitivity=s)).cutoff for s in (0, 0.5, 1))
    assert 255 / 256 > low > own == 0.9 > high > 0


@pytest.mark.parametrize("name", ["Okay Nabu", "OK-nabu", " okaynabu "])
def test_a_name_may_be_typed_loosely(name):
    assert WakeWord(ListenSettings(wake_word=name)).phrase == "Okay Nabu"


def test_a_model_file_works_with_or_without_its_description(tmp_path):
    model = shutil.copy(MODELS / "hey_jarvis.tflite", tmp_path)
    assert WakeWord(ListenSettings(wake_word=model)).cutoff == 0.9
    for path in (shutil.copy(MODELS / "hey_jarvis.json", tmp_path), model):
        word = WakeWord(ListenSettings(wake_word=path))
        assert word.cutoff == 0.97 and not word.feed(np.zeros(512, np.int16))


@pytest.mark.parametrize(
    "name", ["siri", "", "gone.json", "gone.tflite", "cut.tflite", "empty.tflite", "bad.json", "lost.json"]
)
def test_a_wrong_word_or_file_lists_the_names(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cut.tflite").write_bytes((MODELS / "alexa.tflite").read_bytes()[:20000])
    Path("empty.tflite").touch()
    Path("bad.json").write_text("{")
    Path("lost.json").write_text(json.dumps({"model": "gone.tflite", "micro": {}}))
    with pytest.raises(UsageError, match=", ".join(bundled())):
        WakeWord(ListenSettings(wake_word=name))


@pytest.mark.parametrize(
    "card",
    [{"version": 1, "micro": {"sliding_window_average_size": 10}}, {"micro": {"feature_step_size": 20}}],
)
def test_a_version_1_model_is_refused(card, tmp_path):
    shutil.copy(MODELS / "alexa.tflite", tmp_path)
    (tmp_path / "old.json").write_text(json.dumps(card | {"model": "alexa.tflite"}))
    with pytest.raises(UsageError, match="version 1"):
        WakeWord(ListenSettings(wake_word=str(tmp_path / "old.json")))


class Scripted:
    phrase, cutoff, score = "Alexa", 0.9, 0.0

    def __init__(self, scores):
        self._scores = iter(scores)

    def feed(self, _):
        self.score = next(self._scores, 0.0)
        return self.score > self.cutoff


@pytest.mark.parametrize(
    ("scores", "surprise", "checks", "wakes"),
    [
        ([0.3, 0.6, 0.4], 1.0, 1, [2]),
        ([0.3, 0.6, 0.4], 30.0, 1, []),
        ([0.3, 0.6, 0.4], None, 1, []),  # a cloud recogniser is not asked
        ([0.3, 0.95, 0.4], 30.0, 0, [2]),
        ([0.01, 0.02], 1.0, 0, []),
        ([0.6, *[0.0] * 8, 0.95], 1.0, 1, [1]),
    ],
)
def test_only_a_doubtful_word_is_checked_and_it_wakes_once(scores, surprise, checks, wakes):
    asked, woke = [], []
    check = WakeCheck(
        Scripted(scores), RingBuffer(32_000), lambda phrase, _: asked.append(phrase) or surprise
    )
    for frame in range(1, 60):
        if (ago := check.wakes(np.zeros(512, np.int16), frame * 512)) is not None:
            woke.append(frame - ago // 512)
        if check.checking:
            check.checking.join()
    assert (asked, woke) == (["Alexa"] * checks, wakes)
