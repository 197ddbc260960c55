import uuid
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

import msgspec

from device import __version__
from device.asr.base import Capabilities, Recogniser, RecognitionStream, Transcript, extend, join
from device.asr.streams import SocketStream
from device.audio.convert import wav
from device.locales import get_locale
from device.messages.base import RATE
from device.messages.errors import Fault, UsageError
from device.settings.schema import AsrProvider
from device.system.net.endpoint import Endpoint, ProviderConfig, fault_in
from device.system.net.protocols.azure import decode, encode_audio, encode_text, regional_url
from device.system.net.websocket import Closed, WebSocket
from device.system.workers.threads import Cancel

PATH = "/speech/recognition/conversation/cognitiveservices/v1"
TICKS_PER_S = 10_000_000
_CLOSE_FAULTS = {1002: Fault.BAD_REQUEST, 1007: Fault.BAD_REQUEST, 4429: Fault.RATE_LIMITED}
_WORDLESS = ("NoMatch", "InitialSilenceTimeout", "BabbleTimeout", "EndOfDictation")
_STATUS_FAULTS = {
    "TooManyRequests": Fault.RATE_LIMITED,
    "Forbidden": Fault.NO_CREDIT,  # Microsoft's SDK: "a free subscription that ran out of quota"
    "BadRequest": Fault.BAD_REQUEST,
}
_CONFIG = {
    "context": {
        "system": {"name": "Earshot", "version": __version__},
        "os": {"platform": "Linux", "name": "Linux", "version": ""},
        "audio": {
            "source": {"type": "Microphones", "samplerate": RATE, "bitspersample": 16, "channelcount": 1}
        },
    }
}
_Ticks = Annotated[int, msgspec.Meta(ge=0)]


def url_for(settings: AsrProvider, section: str) -> str:
    return regional_url(settings.region, "stt", section, needed=not settings.url)


class _Result(msgspec.Struct, rename="pascal"):
    recognition_status: str = ""
    text: str = ""
    display_text: str = ""
    offset: _Ticks = 0
    duration: _Ticks = 0


class _AzureStream(SocketStream):
    def __init__(self, endpoint: Endpoint, socket: WebSocket) -> None:
        self._id = uuid.uuid4().hex
        config = encode_text("speech.config", self._id, msgspec.json.encode(_CONFIG).decode())
        super().__init__(endpoint, socket, opening=config)
        self._sent = 0
        self._latest = Transcript("", "", 0, final=False)

    def _send_end(self) -> None:
        self._send_audio(b"")

    def _send_audio(self, pcm: bytes) -> None:
        if not self._sent:  # the turn begins only now, so that the socket can wait for speech
            self._socket.send(encode_text("speech.context", self._id, "{}"))
            self._socket.send(encode_audio(self._id, wav(b""), "audio/x-wav"))
        self._sent += len(pcm) // 2
        self._socket.send(encode_audio(self._id, pcm))

    def _interpret(self, message: bytes | str | Closed) -> Transcript | None:
        error, before = self._endpoint.error, self._latest
        if isinstance(message, Closed):
            fault = _CLOSE_FAULTS.get(message.code, Fault.SERVER_ERROR)
            if fault is not Fault.RATE_LIMITED:
                fault = fault_in(message.reason, fault)
            raise self._closed_early(message, fault)
        frame = decode(message)
        if frame.request_id != self._id:
            return None
        if frame.path == "turn.end":
            if not self._finished:
                raise error(Fault.SERVER_ERROR, "ended the stream before the audio did")
            self._ended = True
            return Transcript(join([before.settled, before.interim]), "", self._sent, final=True)
        if frame.path not in ("speech.hypothesis", "speech.phrase"):
            return None
        result = msgspec.json.decode(frame.body, type=_Result)
        covers = min(max((result.offset + result.duration) * RATE // TICKS_PER_S, before.covers), self._sent)
        if frame.path == "speech.hypothesis":
            self._latest = Transcript(before.settled, result.text.strip(), covers, final=False)
            return self._latest
        if (status := result.recognition_status) not in ("Success", *_WORDLESS):
            raise error(_STATUS_FAULTS.get(status, Fault.SERVER_ERROR), "failed", status)
        self._latest = Transcript(extend(before.settled, result.display_text), "", covers, final=True)
        return self._latest


class AzureRecogniser(Recogniser):
    """Azure Speech's streaming recogniser. One connection carries one turn of its protocol."""

    def __init__(self, config: ProviderConfig[AsrProvider]) -> None:
        self.capabilities = Capabilities(
            opens_early=config.network.keep_warm,
            flush_ends_stream=True,
            flush_after_ms=300,
            packet_ms=100,
            answers_every_flush=True,
        )
        url = url_for(config.settings, config.section)
        self._endpoint = endpoint = config.endpoint("Azure", "ws", url).with_path(PATH)
        if "/interactive/" in endpoint.path:
            fix = f"In {config.section}.url, put conversation in place of interactive."
            raise UsageError("Azure's interactive mode stops listening at the first pause.", fix)
        # A custom model has a locale of its own, so Microsoft's SDK sends one or the other.
        in_url = dict(parse_qsl(endpoint.query))
        model = config.settings.model
        ours = {"cid": model} if model or "cid" in in_url else {"language": get_locale(config.language).tag}
        self._query = urlencode(ours | in_url | {"format": "simple"})

    def open(self) -> RecognitionStream:
        endpoint, headers = self._endpoint, {"X-ConnectionId": uuid.uuid4().hex}
        if endpoint.key:
            headers["Ocp-Apim-Subscription-Key"] = endpoint.key
        return _AzureStream(endpoint, WebSocket(endpoint, self._query, headers, Cancel()))
