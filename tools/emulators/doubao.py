"""Doubao's streaming recogniser, bigmodel_async."""

import gzip
import json
import math
import struct
import zlib
from typing import Any

from aiohttp import web

from tools.emulators.recognition import BYTES_PER_MS, Link, RecognitionService, Segmenter, Span

_CONFIG, _AUDIO = 1, 2
_BAD_REQUEST, _EMPTY_AUDIO, _IDLE, _BAD_FORMAT, _BUSY = 45000001, 45000002, 45000081, 45000151, 55000031
_PCM = {"format": "pcm", "rate": 16000, "bits": 16, "channel": 1}


def _unpack(message: bytes | str, kind: int, number: int) -> tuple[bytes, bool]:
    """The payload of a stream's frame of this number, and whether it is the last."""
    if isinstance(message, str):
        raise ValueError("a text frame")
    version, second, form, reserved = struct.unpack_from("4B", message)
    if version != 0x11 or reserved or second >> 4 != kind or second & 0xC or form & 0xEE:
        raise ValueError(f"the header {message[:4].hex()}")
    rest, last = message[4:], bool(second & 2)
    if second & 1:
        if struct.unpack_from(">i", rest)[0] != (-number if last else number):
            raise ValueError(f"a wrong sequence number in frame {number}")
        rest = rest[4:]
    if struct.unpack_from(">I", rest)[0] != len(rest) - 4:
        raise ValueError("a wrong payload size")
    return gzip.decompress(rest[4:]) if form & 1 else rest[4:], last


def _pack(second: int, number: bytes, document: dict[str, Any]) -> bytes:
    payload = json.dumps(document, ensure_ascii=False).encode()
    return bytes([0x11, second, 0x10, 0]) + number + struct.pack(">I", len(payload)) + payload


class DoubaoService(RecognitionService):
    path = "/api/v3/sauc/bigmodel_async"
    idle_limit_s = 8.0

    failure = (_BUSY, "server busy")  # what `faults.error_after` brings
    granted: tuple[str, ...] | None = None  # the application's resource ids; None means any

    def _routes(self) -> list[web.RouteDef]:
        return [web.get(self.path, self._listen)]

    def _offered_key(self, request: web.Request) -> str:
        return request.headers.get(
            "X-Api-Access-Key" if "X-Api-App-Key" in request.headers else "X-Api-Key", ""
        )

    def _error_body(self, message: str) -> dict[str, Any]:
        return {"error": message}

    def _reply_headers(self) -> dict[str, str]:
        return {"X-Tt-Logid": f"emulated{len(self.sessions)}"}

    async def _listen(self, request: web.Request) -> web.StreamResponse:
        if not request.headers.get("X-Api-Resource-Id"):
            return self._refusal(400, "X-Api-Resource-Id is missing")
        if (
            self.granted is not None
            and (resource := request.headers["X-Api-Resource-Id"]) not in self.granted
        ):
            return self._refusal(403, f"[resource_id={resource}] requested resource not granted")
        return await self._serve(request)

    async def _converse(self, link: Link) -> None:
        first = await self._receive(link)
        try:
            link.session.messages.append(config := json.loads(_unpack(first, _CONFIG, 1)[0]))
            if config["request"]["model_name"] != "bigmodel":
                return self._reject(link, _BAD_REQUEST, "an unknown model_name")
            if not _PCM.items() <= config["audio"].items():
                return self._reject(link, _BAD_FORMAT, "audio other than mono 16-bit PCM at 16000 Hz")
            pause_ms = config["request"].get("end_window_size", math.inf)
            if pause_ms < 200:
                return self._reject(link, _BAD_REQUEST, "an end_window_size below 200")
        except (ValueError, LookupError, TypeError, struct.error, OSError, EOFError, zlib.error) as error:
            return self._reject(link, _BAD_REQUEST, f"a bad config: {error}")
        link.later(self._send, link, _pack(0x90, b"", {"result": {"additions": {"log_id": "emulated"}}}))
        return await self._hear(link, Segmenter(self.silence_rms, pause_ms, self.interim_ms))

    async def _hear(self, link: Link, segmenter: Segmenter) -> None:
        definite: list[dict[str, Any]] = []
        number, last = 1, False
        while not last:
            message, number = await self._receive(link), number + 1
            try:
                pcm, last = _unpack(message, _AUDIO, number)
            except (ValueError, struct.error, OSError, EOFError, zlib.error) as error:
                return self._reject(link, _BAD_REQUEST, str(error))
            if pcm:
                link.session.packets.append(pcm)
            for span in segmenter.feed(pcm):
                if span.final or not link.is_behind:
                    link.later(self._report, link, definite, span, number, False)
        if not link.session.packets:
            return link.later(self._fail, link, _EMPTY_AUDIO, "empty audio")
        return link.later(self._report, link, definite, segmenter.cut(), number, True)

    def _reject(self, link: Link, code: int, violation: str) -> None:
        link.session.violations.append(violation)
        link.later(self._fail, link, code, violation)

    async def _fail(self, link: Link, code: int, message: str) -> None:
        await self._send(link, _pack(0xF0, struct.pack(">I", code), {"error": message}))
        await link.socket.close()

    async def _time_out(self, link: Link) -> None:
        await self._fail(link, _IDLE, "waiting next packet timeout")

    async def _report(
        self, link: Link, definite: list[dict[str, Any]], span: Span, number: int, last: bool
    ) -> None:
        if self._should_fail(link):
            await self._fail(link, *self.failure)
            return
        if last and self.faults.no_end_marker:
            return
        start, end, utterances = span.start // BYTES_PER_MS, span.end // BYTES_PER_MS, list(definite)
        if text := await self._text_of(span):
            utterances.append({"text": text, "definite": span.final, "start_time": start, "end_time": end})
        if span.final:
            definite[:] = utterances
        texts = [utterance["text"] for utterance in utterances]
        result: dict[str, Any] = {"text": (" " if "".join(texts).isascii() else "").join(texts)}
        if link.session.messages[0]["request"].get("show_utterances"):
            result["utterances"] = utterances
        document = {"audio_info": {"duration": end}, "result": result}
        await self._send(link, _pack(0x93 if last else 0x91, struct.pack(">i", number), document))
        if last:
            await link.socket.close()
