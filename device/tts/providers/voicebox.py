from typing import Any

from device.messages.errors import UsageError
from device.settings.schema import TtsProvider
from device.system.net.endpoint import ProviderConfig
from device.tts.base import language_of
from device.tts.remote import HttpVoice, own_server

PORT = 17493
MAX_STYLE = 500
_SIZES = ("0.6B", "1.7B", "1B", "3B")


class VoiceboxVoice(HttpVoice):
    """Voicebox, which makes a whole clause before it sends any of it."""

    route = "/generate/stream"

    def __init__(self, config: ProviderConfig[TtsProvider]) -> None:
        settings, section = config.settings, config.section
        super().__init__(own_server(config, "Voicebox", "http", PORT), config)
        if not settings.voice:
            raise UsageError(
                f"Voicebox needs {section}.voice.", "Give an id from the server's GET /profiles."
            )
        if len(settings.style) > MAX_STYLE:
            raise UsageError(f"Voicebox takes {MAX_STYLE} characters of {section}.style.", "Shorten it.")
        engine, _, size = settings.model.partition(":")
        engine, size = engine.strip().lower(), size.strip().upper()
        if size and size not in _SIZES:
            fix = f'Write it like "qwen:0.6B", with one of {", ".join(_SIZES)}.'
            raise UsageError(f"{section}.model names a size that Voicebox does not have.", fix)
        # Left out, the engine would be Qwen and not the profile's own. The size would be 1.7B.
        self._model = {"engine": engine or None} | ({"model_size": size} if size else {})
        self.crossfade_ms = settings.crossfade_ms
        self.takes_tags = engine == "chatterbox_turbo"
        english_only = engine in ("chatterbox_turbo", "luxtts") or (engine == "tada" and size != "3B")
        self.languages = ("en",) if english_only else ("en", "zh")
        self._language = config.language if config.language in self.languages else "en"

    def _request(self, text: str) -> dict[str, Any]:
        return {
            "profile_id": self.settings.voice,
            "text": text.replace("[clear_throat]", "[clear throat]"),
            "language": language_of(text, self._language),
            **self._model,
            "instruct": self.settings.style or None,
            "crossfade_ms": self.settings.crossfade_ms,
        }
