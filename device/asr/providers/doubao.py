"""Doubao's (Volcengine's) streaming recogniser. One connection carries one utterance."""

import itertools
import logging
import uuid

import msgspec

from device.asr.base import Capabilities, Recogniser, RecognitionStream, Transcript, join
from device.asr.streams import SocketStream
from device.messages.base import RATE
from device.messages.errors import Fault, ServiceError
from device.settings.schema import AsrProvider
from device.system.net.endpoint import Endpoint, HttpRefusal, ProviderConfig
from device.system.net.protocols.doubao import DoubaoFrame, DoubaoFrameKind, decode, encode, failure, login
from device.system.net.websocket import Closed, WebSocket
from device.system.workers.threads import Cancel

log = logging.getLogger(__name__)

URL = "wss://openspeech.bytedance.com/api/v3/sauc/bigmodel_async"
RESOURCE_IDS = ("volc.bigasr.sauc.duration", "volc.seedasr.sauc.duration")  # models 1.0 and 2.0
_EMPTY_AUDIO = 45000002


class _Utterance(msgspec.Struct):
    text: str = ""
    definite: bool = False


class _Result(msgspec.Struct):
    text: str = ""
    utterances: list[_Utterance] | None = None


class _AudioInfo(msgspec.Struct):
    duration: int = 0  # ms


class _Reply(msgspec.Struct):
    result: _Result | None = None
    audio_info: _AudioInfo | None = None


def transcribe(frame: DoubaoFrame, before: Transcript, sent: int) -> Transcript | None:
    """What a result frame makes of the transcript `before`. None if it says nothing."""
    reply = msgspec.json.decode(frame.payload or b"{}", type=_Reply)
    result = reply.result or _Result()
    pieces = result.utterances or [_Utterance(result.text)]
    definite = list(itertools.takewhile(lambda piece: piece.definite, pieces))
    settled, interim = join(p.text for p in definite), join(p.text for p in pieces[len(definite) :])
    if not settled and not interim:  # any field may be absent, even from the last frame
        settled, interim = before.settled, before.interim
    if frame.last:
        return Transcript(join([settled, interim]), "", sent, final=True)
    heard = reply.audio_info.duration * RATE // 1000 if reply.audio_info else 0
    covers = min(max(heard, before.covers), sent)
    if (settled, interim, covers) == (before.settled, before.interim, before.covers):
        return None
    # Only at the cut itself is it sure that no further word has begun within `covers`.
    return Transcript(settled, interim, covers, final=not interim and settled != before.settled)


class _DoubaoStream(SocketStream):
    def __init__(self, endpoint: Endpoint, socket: WebSocket, config: bytes) -> None:
        first = DoubaoFrame(DoubaoFrameKind.CLIENT_JSON, config, sequence=1)
        super().__init__(endpoint, socket, opening=encode(first))
        self._sequence = itertools.count(2)
        self._sent = 0
        self._latest = Transcript("", "", 0, final=False)

    def _send_audio(self, pcm: bytes) -> None:
        self._sent += len(pcm) // 2
        self._socket.send(encode(DoubaoFrame(DoubaoFrameKind.CLIENT_AUDIO, pcm, next(self._sequence))))

    def _send_end(self) -> None:
        last = DoubaoFrame(DoubaoFrameKind.CLIENT_AUDIO, b"", -next(self._sequence), last=True)
        self._socket.send(encode(last))

    def _interpret(self, message: bytes | str | Closed) -> Transcript | None:
        if isinstance(message, Closed):
            raise self._closed_early(message)
        if isinstance(message, str):
            raise failure(self._endpoint, message.encode())
        frame = decode(message)
        if frame.code == _EMPTY_AUDIO and self._finished:
            frame = DoubaoFrame(DoubaoFrameKind.SERVER_JSON, b"", last=True)
        if frame.kind is DoubaoFrameKind.ERROR:
            raise failure(self._endpoint, frame.payload, frame.code)
        if frame.kind is not DoubaoFrameKind.SERVER_JSON:
            return None
        if frame.last and not self._finished:
            raise self._endpoint.error(Fault.SERVER_ERROR, "ended the stream before the audio did")
        self._ended = frame.last
        transcript = transcribe(frame, self._latest, self._sent)
        self._latest = transcript or self._latest
        return transcript


class DoubaoRecogniser(Recogniser):
    """Doubao, over a WebSocket. It detects the language and cannot idle, so `keep_warm` is ignored."""

    capabilities = Capabilities(
        opens_early=False, flush_ends_stream=True, flush_after_ms=300, packet_ms=100, answers_every_flush=True
    )

    def __init__(self, config: ProviderConfig[AsrProvider]) -> None:
        settings = config.settings
        self._endpoint = config.endpoint("Doubao", "ws", URL)
        resources = (settings.resource_id,) if settings.resource_id else RESOURCE_IDS
        self._logins = [login(self._endpoint, settings.app_id, resource) for resource in resources]
        self._config = msgspec.json.encode(
            {
                "user": {"uid": "earshot"},
                "audio": {"format": "pcm", "codec": "raw", "rate": RATE, "bits": 16, "channel": 1},
                "request": {
                    "model_name": settings.model or "bigmodel",
                    "enable_itn": True,
                    "enable_punc": True,
                    "show_utterances": True,
                    "result_type": "full",
                    "end_window_size": settings.end_window_size,
                    "force_to_speech_time": 1000,
                },
            }
        )

    def open(self) -> RecognitionStream:
        """A new application is granted only model 2.0. What works is tried first from then on."""
        first, *others = self._logins
        try:
            return self._open(first)
        except HttpRefusal as refusal:
            if refusal.status != 403 or not others:
                raise
            try:
                stream = self._open(others[0])
            except HttpRefusal as second:
                if second.fault is not Fault.KEY_REFUSED:
                    raise
                if refusal.fault is not Fault.KEY_REFUSED:
                    raise refusal from None
                section = self._endpoint.section
                fix = (
                    f"Check {section}.api_key. Both {' and '.join(RESOURCE_IDS)} were refused: "
                    f"set {section}.resource_id if the application has another."
                )
                raise ServiceError(refusal.fault, refusal.cause, fix) from None
        self._logins = [*others, first]
        return stream

    def _open(self, credentials: dict[str, str]) -> RecognitionStream:
        request_id = str(uuid.uuid4())
        headers = credentials | {"X-Api-Connect-Id": request_id, "X-Api-Request-Id": request_id}
        socket = WebSocket(self._endpoint, self._endpoint.query, headers, Cancel())
        log.debug("Doubao's log id is %s", self._endpoint.quote(socket.headers.get("x-tt-logid", "absent")))
        return _DoubaoStream(self._endpoint, socket, self._config)
