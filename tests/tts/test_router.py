from contextlib import closing

import pytest

from device.answer.speech.clauses import split
from device.answer.speech.speakable import Speakable
from device.messages.errors import ServiceError
from device.settings.schema import DeviceSettings, Settings, TtsProvider, TtsSettings
from device.system.workers.threads import Cancel
from device.tts.base import AudioChunk
from device.tts.phrase_cache import CachedVoice, PhraseCache
from device.tts.providers.espeak import EspeakVoice
from device.tts.registry import voice_for, voice_from
from tests.system.net.support import KEY
from tests.tts.support import Recorder, client, router, say, table


def read(voice, clauses):
    with closing(voice.session(Cancel())) as session:
        for clause in clauses:
            list(session.speak(clause))


@pytest.mark.parametrize(
    ("home", "clauses", "english", "chinese"),
    [
        ("zh", ["42", "Yes.", "43.", "好。", "44"], ["Yes.", "43."], ["42", "好。", "44"]),
        ("en", ["42", "好的，", "打开 WiFi。"], ["42"], ["好的，", "打开 WiFi。"]),
        ("zh", ["OK，", "25°C"], [], ["OK，", "25°C"]),
        ("en", ["请先打开WiFi设置。"], [], ["请先打开WiFi设置。"]),
        ("en", ["Say 你好 to greet."], ["Say", "to greet."], ["你好"]),
    ],
)
def test_each_clause_goes_to_its_language(home, clauses, english, chinese):
    voices = {"en": Recorder(("en",)), "zh": Recorder(("zh",))}
    read(router(voices, home), clauses)
    assert (voices["en"].texts, voices["zh"].texts) == (english, chinese)


def test_only_the_voice_of_the_devices_language_loads_ahead():
    voices = {"en": Recorder(("en",)), "zh": Recorder(("zh",))}
    router(voices, "zh").start()
    assert voices["zh"].started and not voices["en"].started


def test_espeak_is_the_last_resort_and_a_named_language_wins(voices):
    kokoro, doubao = table("kokoro", voices.kokoro.url), table("doubao", voices.doubao.url)
    with closing(voice_for(Settings(tts=TtsSettings(**kokoro)))) as voice:
        assert isinstance(voice.voices["zh"], EspeakVoice)
    for tts in (
        TtsSettings(**kokoro, voices=(TtsProvider(**doubao),)),
        TtsSettings(**doubao, voices=(TtsProvider(**kokoro, languages=("en",)),)),
    ):
        with closing(voice_for(Settings(device=DeviceSettings(language="zh"), tts=tts))) as voice:
            read(voice, ["你好。", "Hello."])
            assert not voice.streams
    assert (voices.kokoro.texts, voices.doubao.texts) == (["Hello."] * 2, ["你好。"] * 2)


def test_a_fallback_inherits_no_key(voices):
    spare = TtsProvider(provider="openai", url=voices.openai.url)
    settings = Settings(tts=TtsSettings(api_key=KEY, fallback=(spare,)))
    with closing(voice_from(spare, settings, "tts.fallback.1")) as voice:
        assert say(voice)
    assert "Authorization" not in voices.openai.requests[0].headers


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("", ["Ha that is good."]),
        ("chatterbox_turbo", ["Ha [laugh] that is good.", "[clear throat]"]),
    ],
)
def test_tags_reach_only_an_engine_that_performs_them(voices, model, expected):
    with client("voicebox", voices.voicebox.url, model=model) as voice:
        read(
            router({"en": voice, "zh": voice}, "en"),
            split("Ha [Laughs] that is [warmly] good. [clears throat]"),
        )
    assert voices.voicebox.texts == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[sighs] No [long pause] way[laughing]", "[sigh] No way"),
        ("好[轻笑]的", "好的"),
        ("See [the map](x), a[index], [1] and [Paris].", "See the map, a index, 1 and Paris."),
        ("An [open bracket", "An open bracket"),
    ],
)
def test_directions_are_told_from_other_brackets(text, expected):
    speakable = Speakable()
    assert "".join(map(speakable.feed, text)) + speakable.flush() == expected


class Dumb(Recorder):
    def speak(self, text, cancel):
        yield AudioChunk(bytes(9600), 24_000)


def test_a_voice_that_sends_only_silence_has_failed_and_leaves_no_phrase_behind(tmp_path):
    voice, cache = Dumb(), PhraseCache(tmp_path, "dumb")
    cached = CachedVoice(router({"en": voice, "zh": voice}, "en"), Recorder(), cache, {"Sorry."})
    with pytest.raises(ServiceError, match="only silence"):
        list(cached.speak("Sorry.", Cancel()))
    assert any(cached.offline("Sorry.", voice_works=True)[0].pcm)
