import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from rapidfuzz.distance import Levenshtein

from device.asr.engines.whisper import Whisper
from device.locales import get_locale
from device.settings.load import load
from device.system.models.store import ModelStore
from device.system.workers.worker import Worker
from tests.support.daemon import UNHURRIED, earshot

SPEECH = Path(__file__).parents[3] / "shared/speech"
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder():
    store = ModelStore(load().settings.models)
    store.ensure([get_locale("zh").recogniser])
    return store.path(get_locale("zh").recogniser)


@pytest.mark.skipif(not SPEECH.is_dir(), reason="no speech clips")
def test_the_child_hears_simplified_chinese_and_no_words_in_noise(folder):
    worker = Worker("Whisper", "device.asr.engines.whisper", str(folder), "", "zh")

    def hear(name):
        return worker.call({}, soundfile.read(SPEECH / name, dtype="int16")[0].tobytes(), 150)[0]

    try:
        heard = hear("read-zh/aishell-BAC009S0724W0121.flac")
        assert "广州" in heard["text"] and 0.5 < heard["confidence"] <= 1
        assert Levenshtein.distance(heard["text"], "广州市房地产中介协会分析") <= 4
        assert hear("room-noise/event-door-knock.flac")["text"] == ""
        assert worker.call({}, b"", 150)[0] == {"text": "", "confidence": 0}
    finally:
        worker.close()


@pytest.mark.parametrize(("second", "wanted"), [("你好", "你好"), ("不" * 8, "")])
def test_a_loop_is_tried_again_on_the_full_window(folder, second, wanted):
    model, answers, widths = Whisper(folder), ["我来说" * 5, second], []

    def generate(features, *_, **__):
        widths.append(features.shape[2])
        return [SimpleNamespace(sequences_ids=[model._encode(answers.pop(0))], scores=[0], no_speech_prob=0)]

    model._model = SimpleNamespace(encode=lambda features: features, generate=generate)
    assert model.decode(np.ones(32000, np.float32))[0] == wanted
    assert widths == [1000, 3000]


@pytest.mark.skipif(not SPEECH.is_dir(), reason="no speech clips")
def test_a_chinese_speaker_hears_with_it(folder):
    clip = SPEECH / "read-zh/aishell-BAC009S0764W0121.flac"  # heard alike wherever the audio is cut
    turn = json.loads(earshot("ask", clip, "--json", settings=UNHURRIED | {"device.language": "zh"}).stdout)
    assert "甚至出现交易" in turn["heard"] and turn["reply"].startswith("抱歉，我目前")
