from collections.abc import Iterator

from device.audio import espeak
from device.locales import Language, get_locale
from device.system.workers.threads import Cancel
from device.tts.base import AudioChunk, Voice, letters


class EspeakVoice(Voice):
    """espeak-ng: a plain voice that needs no model, network or resident memory. The last resort."""

    local = True

    def __init__(self, language: Language, speed: float = 1.0) -> None:
        self.languages = (language,)
        self._options = espeak.options(language, speed)
        self.identity = " ".join(["espeak-ng", *self._options])

    def speak(self, text: str, cancel: Cancel) -> Iterator[AudioChunk]:
        cancel.check()
        if letters(text := get_locale(self.languages[0]).spoken(text)):
            yield AudioChunk(*espeak.say(text, self._options))
