"""A Wyoming recogniser, such as wyoming-faster-whisper. One connection gives one transcript."""

import time
from contextlib import closing

from device.asr.base import Capabilities, Recogniser, RecognitionStream
from device.asr.batch import REQUEST_TIMEOUT_S, BatchStream
from device.messages.base import RATE
from device.messages.errors import Cancelled, Fault
from device.settings.schema import Language
from device.settings.sections import AsrProvider, NetworkSettings
from device.system.net.endpoint import Endpoint
from device.system.net.protocols.wyoming import WyomingConnection, WyomingEvent

CHUNK_BYTES = 2 * RATE
_FORMAT = {"rate": RATE, "width": 2, "channels": 1}


class _WyomingStream(BatchStream):
    """Until the first flush, audio leaves as it comes. Each later flush sends it all on a new connection."""

    def __init__(self, endpoint: Endpoint, request: WyomingEvent) -> None:
        super().__init__(endpoint)
        self._opening = (request, WyomingEvent("audio-start", _FORMAT))
        self._first = WyomingConnection(endpoint, self._cancel)
        self._first_bytes = 0  # how much the first connection had at its flush

    def send(self, pcm: bytes) -> None:
        if pcm and not self._first_bytes:
            self._send_audio(self._first, pcm, begin=not self._pcm)
        super().send(pcm)

    def flush(self) -> None:
        if self._pcm and not self._first_bytes:
            self._first_bytes = len(self._pcm)
            self._first.send(WyomingEvent("audio-stop"))
        super().flush()

    def close(self) -> None:
        super().close()
        self._first.close()

    def _send_audio(self, connection: WyomingConnection, pcm: bytes, begin: bool) -> None:
        if begin:
            connection.send(*self._opening)
        for at in range(0, len(pcm), CHUNK_BYTES):
            connection.send(WyomingEvent("audio-chunk", _FORMAT, pcm[at : at + CHUNK_BYTES]))

    def _recognise(self, pcm: bytes) -> str:
        again = len(pcm) != self._first_bytes
        connection = WyomingConnection(self._endpoint, self._cancel) if again else self._first
        with closing(connection), self._cancel.hook(connection.close):
            if again:
                self._send_audio(connection, pcm, begin=True)
                connection.send(WyomingEvent("audio-stop"))
            try:
                return self._transcript(connection)
            except EOFError:
                raise Cancelled from None

    def _transcript(self, connection: WyomingConnection) -> str:
        deadline = time.monotonic() + REQUEST_TIMEOUT_S
        while time.monotonic() < deadline:
            if (event := connection.receive(deadline)) and event.type == "transcript":
                if not isinstance(text := event.data.get("text"), str):
                    raise self._endpoint.error(Fault.BAD_REPLY, "sent a transcript without text")
                return text
        raise self._endpoint.failure(TimeoutError())


class WyomingRecogniser(Recogniser):
    traits = Capabilities(
        opens_early=False,
        flush_ends_stream=False,
        flush_after_ms=200,  # free, but a needless request holds up the one after it
        packet_ms=20,
        interims=False,
        answers_every_flush=True,
        final_timeout_s=10.0,
    )

    def __init__(
        self, settings: AsrProvider, language: Language, network: NetworkSettings, section: str = "asr"
    ) -> None:
        self._endpoint = Endpoint.of(
            "The Wyoming recogniser", section, settings, "tcp", "tcp://HOST:10300", network
        )
        name = {"name": settings.model} if settings.model else {}
        self._request = WyomingEvent("transcribe", {"language": language, **name})

    def open(self) -> RecognitionStream:
        return _WyomingStream(self._endpoint, self._request)
