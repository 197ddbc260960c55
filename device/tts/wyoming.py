"""A Wyoming server's voice. Each clause is a plain `synthesize`, which every version understands."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from device.net.cancel import Cancel
from device.net.endpoint import Endpoint
from device.net.wyoming import Connection, Event
from device.settings.schema import Language, Network
from device.settings.tts import TtsProvider
from device.tts.base import Chunk
from device.tts.pcm_body import Format, Pcm
from device.tts.remote import Meter
from device.tts.socket_voice import SocketReading, SocketVoice
from device.tts.spelling import spoken
from device.tts.text import language_of, languages_in_name

EXAMPLE = "tcp://HOST:10200"
_FIGURE = re.compile(r"[0-9¼-¾]|\b[IVX]{2,}\b")


class WyomingVoice(SocketVoice[Connection]):
    def __init__(self, settings: TtsProvider, language: Language, network: Network, section: str = "tts"):
        endpoint = Endpoint.of("The Wyoming voice", section, settings, "tcp", EXAMPLE, network)
        super().__init__(endpoint, settings, network)
        self.crossfade_ms = settings.crossfade_ms
        self.languages = languages_in_name(settings.voice) or (language,)
        # Most such servers run Piper. A voice of a third language must not be given English words.
        self._spells = not languages_in_name(settings.voice) or settings.voice.startswith(("en", "zh"))

    def _connect(self, cancel: Cancel) -> Connection:
        return Connection(self.endpoint, cancel)

    def say(self, reading: SocketReading[Connection], meter: Meter) -> Iterator[Chunk]:
        data: dict[str, Any] = {"text": meter.text}
        if self._spells and _FIGURE.search(meter.text):
            data["text"] = spoken(meter.text, language_of(meter.text, self.languages[0])) or meter.text
        if self.settings.voice:
            data["voice"] = {"name": self.settings.voice}

        def ask(socket: Connection) -> Event:
            socket.send(Event("synthesize", data))
            return self.in_time(socket.receive(meter.deadline))

        pcm: Pcm | None = None
        with reading.request(ask) as (socket, event):
            while event.type != "audio-stop":
                if event.type == "audio-chunk":
                    form = msgspec.convert(event.data, Format)
                    pcm = pcm if pcm and pcm.format == form else Pcm(form)
                    yield from meter.passing(pcm.feed(event.payload))
                meter.check()
                event = self.in_time(socket.receive(meter.deadline))
