"""The phrase cache, and the phrasebook on top of it."""

import os

import pytest

from device.messages.errors import Fault, ServiceError
from device.system.workers.threads import Cancel
from device.tts import phrase_cache as cache
from device.tts import phrase_cache as phrasebook
from device.tts.base import AudioChunk
from device.tts.phrase_cache import CachedVoice, PhraseCache
from tests.tts.support import Recorder, pcm, router, say
from tools.emulators import tone

DOWN = ServiceError(Fault.UNREACHABLE, "Down.")
SOUND = AudioChunk(b"ab" * 500, 16_000)


def test_the_cache_is_by_voice_and_text_and_ignores_a_damaged_file(tmp_path):
    PhraseCache(tmp_path, "a").put("Hi", [SOUND])
    assert PhraseCache(tmp_path, "a").get("Hi") == SOUND
    assert not PhraseCache(tmp_path, "b").get("Hi") and not PhraseCache(tmp_path, "a").get("Ho")
    [file] = tmp_path.rglob("*.wav")
    for size in (500, 10):
        os.truncate(file, size)
        assert not PhraseCache(tmp_path, "a").get("Hi")


def test_the_cache_gives_up_its_oldest(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    phrases = PhraseCache(tmp_path, "a")
    phrases.put("0", [SOUND])
    os.utime(next(tmp_path.rglob("*.wav")), (0, 0))
    phrases.put("1", [SOUND])
    phrases.put("2", [SOUND])
    assert [phrases.get(text) for text in "012"] == [None, SOUND, SOUND]


def test_a_disk_that_cannot_be_written_does_not_stop_speech(tmp_path):
    (tmp_path / cache.FOLDER).touch()
    assert say(cached(tmp_path, Recorder()), "Fixed.") == tone("Fixed.")


def cached(folder, voice, plain=None):
    return CachedVoice(
        router({"en": voice, "zh": voice}, "en"), plain or Recorder(), PhraseCache(folder, "v"), {"Fixed."}
    )


def test_only_fixed_texts_are_kept_and_only_when_whole(tmp_path):
    phrases = cached(tmp_path, voice := Recorder(error=DOWN))
    with pytest.raises(ServiceError):
        say(phrases, "Fixed.")
    voice.error = None
    for text in ("Fixed.", "Private.") * 2:
        assert say(phrases, text) == tone(text)
    assert voice.texts == ["Fixed.", "Fixed.", "Private.", "Private."]


def test_offline_never_uses_the_network_and_never_fails(tmp_path):
    cloud, plain = Recorder(local=False), Recorder()
    assert pcm(cached(tmp_path, cloud, plain).offline("Sorry.", True)) == tone("Sorry.")
    assert (cloud.texts, plain.texts) == ([], ["Sorry."])
    last = pcm(cached(tmp_path, Recorder(error=DOWN), Recorder(error=DOWN)).offline("Sorry.", True))
    assert any(last) and last != tone("Sorry.")


def test_making_ahead_tries_again(tmp_path, monkeypatch):
    monkeypatch.setattr(phrasebook, "FIRST_RETRY_S", 0)
    phrases = cached(tmp_path, voice := Recorder(local=False), plain := Recorder())

    def idle():
        voice.error = DOWN if len(voice.texts) < 2 else None
        return True

    phrases.make_ahead(["Fixed."], idle, Cancel())
    assert pcm(phrases.offline("Fixed.", False)) == tone("Fixed.")
    assert len(voice.texts) == 3 and not plain.texts
