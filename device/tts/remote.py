"""What the voices on a server share, and the voice that makes one POST for each clause."""

import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Literal

from device.messages.errors import Fault, ServiceError, UsageError
from device.settings.sections import NetworkSettings, TtsProvider
from device.system.net.cancel import Cancel
from device.system.net.endpoint import Endpoint, explanation
from device.system.net.http import MAX_ERROR_BYTES, HttpExchange, HttpPool
from device.tts.base import AudioChunk, SynthesisSession, Voice, letters
from device.tts.pcm_body import PcmBody

FIRST_CHUNK_S = 30.0  # a server may be loading its model; a turn has its own, shorter deadline
SPARE_AUDIO_S = 30  # a clause may last this long, and a second more for each character


def own_server(
    name: str,
    section: str,
    settings: TtsProvider,
    scheme: Literal["ws", "http"],
    port: int,
    network: NetworkSettings,
) -> Endpoint:
    """The address of a service that has no public one."""
    example = f"{scheme}://HOST:{port}"
    if not settings.url:
        raise UsageError(f"{name} needs {section}.url.", f"Write it like {example}.")
    return Endpoint.of(name, section, settings, scheme, example, network)


class RemoteVoice(Voice):
    """A voice on a server. A subclass implements `say`."""

    def __init__(self, endpoint: Endpoint, settings: TtsProvider, *sound: object) -> None:
        """`sound` is whatever else decides how it sounds."""
        self.endpoint, self.settings = endpoint, settings
        s, address = settings, endpoint.authority + endpoint.path
        self.identity = repr((s.provider, address, s.model, s.voice, s.sample_rate, s.speed, s.style, *sound))

    @abstractmethod
    def say(self, reading: Any, meter: "Meter") -> Iterator[AudioChunk]:
        """Speak `meter.text`, with the kind of session that `reading` makes."""

    def speak(self, text: str, cancel: Cancel) -> Iterator[AudioChunk]:
        with closing(self.reading(cancel)) as reading:
            yield from reading.speak(text)

    def reading(self, cancel: Cancel) -> "RemoteSession":
        return RemoteSession(self, cancel)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns a codec's complaint into a fault."""
        try:
            yield
        except (ValueError, RecursionError) as error:
            raise self.endpoint.error(Fault.BAD_REPLY, "sent what cannot be played", str(error)) from None


class RemoteSession(SynthesisSession):
    """One reply's use of a `RemoteVoice`."""

    voice: RemoteVoice

    def speak(self, text: str) -> Iterator[AudioChunk]:
        if text.strip():
            meter = Meter(self, text)
            yield from self.voice.say(self, meter)
            meter.end()


class Meter:
    """Bounds the waits for one text's audio, and its length."""

    def __init__(self, reading: RemoteSession, text: str) -> None:
        self._endpoint, self._gap_s = reading.voice.endpoint, reading.voice.settings.chunk_timeout_s
        self.text, self._seconds, self._first_chunk_timeout_s = text, 0.0, reading.first_chunk_timeout_s
        self.renew()

    def renew(self) -> None:
        """The server has new work to begin."""
        self.deadline = time.monotonic() + min(FIRST_CHUNK_S, self._first_chunk_timeout_s())

    def check(self) -> None:
        """Messages without audio do not put the deadline off."""
        if time.monotonic() > self.deadline:
            raise self._endpoint.failure(TimeoutError())

    def passing(self, chunk: AudioChunk | None) -> Iterator[AudioChunk]:
        if chunk:
            self._seconds += len(chunk.pcm) / 2 / chunk.rate
            if self._seconds > SPARE_AUDIO_S + len(self.text):
                raise self._error("sent far more audio than the text can fill")
            yield chunk
            self.deadline = time.monotonic() + self._gap_s  # from now: the reader may have been held up

    def end(self) -> None:
        if not self._seconds and letters(self.text):
            raise self._error(
                "sent no audio", f"Check that {self._endpoint.section}.voice speaks this language."
            )

    def _error(self, did: str, fix: str = "") -> ServiceError:
        return self._endpoint.error(Fault.BAD_REPLY, did, fix=fix)


class HttpVoice(RemoteVoice):
    """A voice that makes one POST for each clause."""

    route: str

    def __init__(self, endpoint: Endpoint, settings: TtsProvider, network: NetworkSettings) -> None:
        super().__init__(endpoint, settings)
        self._pool = HttpPool(endpoint, network)

    @abstractmethod
    def _request(self, text: str) -> dict[str, Any]: ...

    def warm(self) -> None:
        self._pool.warm()

    def close(self) -> None:
        self._pool.close()

    def say(self, reading: RemoteSession, meter: Meter) -> Iterator[AudioChunk]:
        with (
            self.explained(),
            self._pool.post(self.route, self._request(meter.text), reading.cancel, meter.deadline) as reply,
        ):
            yield from self._read(reply, meter)

    def _read(self, reply: HttpExchange, meter: Meter) -> Iterator[AudioChunk]:
        if "json" in reply.content_type:
            said = explanation(reply.read_up_to(MAX_ERROR_BYTES, meter.deadline))
            raise self.endpoint.error(Fault.BAD_REPLY, "sent JSON in place of audio", said)
        body = PcmBody(reply.content_type, self.settings.sample_rate)
        while data := reply.read(meter.deadline):
            yield from meter.passing(body.feed(data))
