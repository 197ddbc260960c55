import re
from collections.abc import Iterator
from typing import Any

import msgspec

from device.locales import LANGUAGES, get_locale
from device.settings.schema import TtsProvider
from device.system.net.endpoint import ProviderConfig
from device.system.net.protocols.wyoming import WyomingConnection, WyomingEvent
from device.system.workers.threads import Cancel
from device.tts.base import AudioChunk, language_of, languages_in_name
from device.tts.pcm_body import Pcm, PcmFormat
from device.tts.remote import AudioWatchdog, SocketSession, SocketVoice

EXAMPLE = "tcp://HOST:10200"
_FIGURE = re.compile(r"[0-9¼-¾]|\b[IVX]{2,}\b")


class WyomingVoice(SocketVoice[WyomingConnection]):
    """A Wyoming server's voice. Each clause is a plain `synthesize`, which every version understands."""

    def __init__(self, config: ProviderConfig[TtsProvider]) -> None:
        settings = config.settings
        endpoint = config.endpoint("The Wyoming voice", "tcp", EXAMPLE)
        super().__init__(endpoint, config)
        self.crossfade_ms = settings.crossfade_ms
        self.languages = languages_in_name(settings.voice) or (config.language,)
        # Most such servers run Piper. A voice of a third language must not be given English words.
        self._spells = not languages_in_name(settings.voice) or settings.voice.startswith(LANGUAGES)

    def _connect(self, cancel: Cancel) -> WyomingConnection:
        return WyomingConnection(self.endpoint, cancel)

    def say(self, session: SocketSession[WyomingConnection], watchdog: AudioWatchdog) -> Iterator[AudioChunk]:
        data: dict[str, Any] = {"text": watchdog.text}
        if self._spells and _FIGURE.search(watchdog.text):
            locale = get_locale(language_of(watchdog.text, self.languages[0]))
            data["text"] = locale.spoken(watchdog.text) or watchdog.text
        if self.settings.voice:
            data["voice"] = {"name": self.settings.voice}

        def ask(socket: WyomingConnection) -> WyomingEvent:
            socket.send(WyomingEvent("synthesize", data))
            return self.in_time(socket.receive(watchdog.deadline))

        pcm: Pcm | None = None
        with session.request(ask) as (socket, event):
            while event.type != "audio-stop":
                if event.type == "audio-chunk":
                    form = msgspec.convert(event.data, PcmFormat)
                    pcm = pcm if pcm and pcm.format == form else Pcm(form)
                    yield from watchdog.passing(pcm.feed(event.payload))
                watchdog.check()
                event = self.in_time(socket.receive(watchdog.deadline))
