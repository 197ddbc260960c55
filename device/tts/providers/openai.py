"""Streamed speech from an OpenAI-compatible /audio/speech, or from the Realtime API where that has gone."""

import logging
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import date
from typing import Any

from msgspec import structs

from device.messages.errors import Fault, ServiceError
from device.settings import retired
from device.settings.schema import TtsProvider
from device.system.net.endpoint import HttpRefusal, ProviderConfig
from device.system.workers.threads import Cancel
from device.tts.base import AudioChunk
from device.tts.remote import AudioWatchdog, HttpVoice, RemoteSession, RemoteVoice

log = logging.getLogger(__name__)

URL = "https://api.openai.com/v1"


def _say_with(voice: RemoteVoice, session: RemoteSession, watchdog: AudioWatchdog) -> Iterator[AudioChunk]:
    """For the rest of a reply that began over HTTP."""
    with closing(voice.session(session.cancel)) as own:
        watchdog.renew()
        yield from voice.say(own, watchdog)
        watchdog.end()


class OpenAiVoice(HttpVoice):
    """An OpenAI-compatible server, which infers the language from the voice and the text."""

    route = "/audio/speech"

    def __init__(self, config: ProviderConfig[TtsProvider]) -> None:
        super().__init__(config.endpoint("The voice", "http", URL), config)
        self._config, self._at_vendor = config, self.endpoint.host == retired.OPENAI_HOST
        # OpenAI's own tts-1 takes no instructions.
        default = "gpt-4o-mini-tts" if self.settings.style and self._at_vendor else "tts-1"
        self._model = self.settings.model or default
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

    def session(self, cancel: Cancel) -> RemoteSession:
        return self._realtime.session(cancel) if self._realtime else super().session(cancel)

    def close(self) -> None:
        super().close()
        if self._realtime:
            self._realtime.close()

    def say(self, session: RemoteSession, watchdog: AudioWatchdog) -> Iterator[AudioChunk]:
        try:
            if self._realtime:
                yield from _say_with(self._realtime, session, watchdog)
            else:
                yield from super().say(session, watchdog)
        except HttpRefusal as refusal:
            if self._realtime or not (self._is_shut_down or (self._retiring and refusal.gone)):
                raise
            yield from self._switch(session, watchdog, refusal)

    @property
    def _is_shut_down(self) -> bool:
        return self._retiring and self._at_vendor and date.today() >= retired.SPEECH_API_ENDS

    def _switch(
        self, session: RemoteSession, watchdog: AudioWatchdog, refusal: HttpRefusal
    ) -> Iterator[AudioChunk]:
        """A refusal counts like the date, since the clock may be wrong or OpenAI behind a proxy."""
        voice = self._through_realtime(retired.VOICE)
        try:
            for chunk in _say_with(voice, session, watchdog):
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

        config = replace(self._config, settings=structs.replace(self.settings, model=model))
        return RealtimeVoice(self.endpoint, config)

    def _request(self, text: str) -> dict[str, Any]:
        settings = self.settings
        request: dict[str, Any] = {"model": self._model, "voice": settings.voice or "alloy"}
        if settings.speed != 1:
            request["speed"] = settings.speed
        if settings.style:
            request["instructions"] = settings.style
        return request | {"response_format": "pcm", "input": text}
