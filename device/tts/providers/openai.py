"""Streamed speech from an OpenAI-compatible /audio/speech, or from the Realtime API where that has gone."""

import logging
from collections.abc import Iterator
from contextlib import closing
from datetime import date
from typing import Any

from msgspec.structs import replace

from device.messages.errors import Fault, ServiceError
from device.settings import retired
from device.settings.schema import Language
from device.settings.sections import NetworkSettings, TtsProvider
from device.system.net.cancel import Cancel
from device.system.net.endpoint import Endpoint, HttpRefusal
from device.tts.base import AudioChunk
from device.tts.remote import HttpVoice, Meter, RemoteSession, RemoteVoice

log = logging.getLogger(__name__)

URL = "https://api.openai.com/v1"


def _say_with(voice: RemoteVoice, reading: RemoteSession, meter: Meter) -> Iterator[AudioChunk]:
    """For the rest of a reply that began over HTTP."""
    with closing(voice.reading(reading.cancel)) as own:
        meter.renew()
        yield from voice.say(own, meter)
        meter.end()


class OpenAiVoice(HttpVoice):
    """The request has no field for the language: the server goes by the voice and the text."""

    route = "/audio/speech"

    def __init__(
        self, settings: TtsProvider, language: Language, network: NetworkSettings, section: str = "tts"
    ):
        super().__init__(Endpoint.of("The voice", section, settings, "http", URL, network), settings, network)
        self._network, self._at_vendor = network, self.endpoint.host == retired.OPENAI_HOST
        # OpenAI's own tts-1 takes no instructions.
        self._model = settings.model or ("gpt-4o-mini-tts" if settings.style and self._at_vendor else "tts-1")
        self._retiring = retired.undated(self._model) in retired.SPEECH_MODELS
        self._realtime: RemoteVoice | None = None
        if self._model.startswith("gpt-realtime"):
            self._realtime = self._through_realtime(self._model)
        elif self._is_shut_down:
            self._realtime = self._through_realtime(retired.VOICE)
        if self._realtime:
            self.identity = self._realtime.identity

    def warm(self) -> None:
        if self._realtime:
            self._realtime.warm()
        else:
            super().warm()

    def reading(self, cancel: Cancel) -> RemoteSession:
        return self._realtime.reading(cancel) if self._realtime else super().reading(cancel)

    def close(self) -> None:
        super().close()
        if self._realtime:
            self._realtime.close()

    def say(self, reading: RemoteSession, meter: Meter) -> Iterator[AudioChunk]:
        try:
            yield from (
                _say_with(self._realtime, reading, meter) if self._realtime else super().say(reading, meter)
            )
        except HttpRefusal as refusal:
            if self._realtime or not (self._is_shut_down or (self._retiring and refusal.gone)):
                raise
            yield from self._switch(reading, meter, refusal)

    @property
    def _is_shut_down(self) -> bool:
        return self._retiring and self._at_vendor and date.today() >= retired.SPEECH_API_ENDS

    def _switch(self, reading: RemoteSession, meter: Meter, refusal: HttpRefusal) -> Iterator[AudioChunk]:
        """A refusal counts like the date, since the clock may be wrong or OpenAI behind a proxy."""
        voice = self._through_realtime(retired.VOICE)
        try:
            for chunk in _say_with(voice, reading, meter):
                if not self._realtime:
                    log.warning(
                        "%s is gone at %s, so %s speaks.", self._model, self.endpoint.host, retired.VOICE
                    )
                    self._realtime = voice
                yield chunk
        except ServiceError as error:
            has_no_realtime = not self._realtime and error.fault in (Fault.BAD_REQUEST, Fault.BAD_REPLY)
            raise refusal if has_no_realtime and not self._at_vendor else error from None
        finally:
            if self._realtime is not voice:
                voice.close()

    def _through_realtime(self, model: str) -> RemoteVoice:
        from device.tts.providers.openai_realtime import RealtimeVoice

        return RealtimeVoice(self.endpoint, replace(self.settings, model=model), self._network)

    def _request(self, text: str) -> dict[str, Any]:
        settings = self.settings
        request: dict[str, Any] = {"model": self._model, "voice": settings.voice or "alloy"}
        if settings.speed != 1:
            request["speed"] = settings.speed
        if settings.style:
            request["instructions"] = settings.style
        return request | {"response_format": "pcm", "input": text}
