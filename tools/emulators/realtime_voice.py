"""Spoken responses of OpenAI's Realtime API, outside the conversation. The model reads its input aloud."""

import base64
import json
import uuid
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from tools.emulators.speech import RATE
from tools.emulators.voice import STRAY, BrokenError, VoiceService

MODELS = ("gpt-realtime-2.1", "gpt-realtime-2.1-mini")
VOICES = ("alloy", "ash", "ballad", "coral", "echo", "sage", "shimmer", "verse", "marin", "cedar")


def _objection(session: dict[str, Any]) -> str:
    output = session["audio"]["output"]
    if session["type"] != "realtime" or session["output_modalities"] != ["audio"]:
        return "Only a realtime session with audio output is emulated"
    if output["format"] != {"type": "audio/pcm", "rate": RATE}:
        return "PCM must be at 24000 Hz"
    if not 0.25 <= output.get("speed", 1) <= 1.5:
        return "The speed must be from 0.25 to 1.5"
    return "" if output["voice"] in VOICES else f"Invalid voice. Supported values are: {VOICES}"


class RealtimeVoiceService(VoiceService):
    """Its `url` is the API's base. It is OpenAI after the shutdown of /audio/speech, which it refuses."""

    scheme, path = "http", "/v1"

    def _routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/realtime", self._open), web.post("/v1/audio/speech", self._speech)]

    def _error_body(self, message: str, code: str | None = None) -> dict[str, Any]:
        return {"error": {"message": message, "type": "invalid_request_error", "code": code}}

    def _no_model(self, model: str) -> web.Response:
        body = self._error_body(f"The model `{model}` does not exist.", "model_not_found")
        return web.json_response(body, status=404)

    async def _speech(self, request: web.Request) -> web.Response:
        return self._no_model((await request.json())["model"])

    async def _open(self, request: web.Request) -> web.StreamResponse:
        if (model := request.query.get("model", "")) not in MODELS:
            return self._no_model(model)
        return await self._socket(request, self._converse)

    async def _converse(self, socket: web.WebSocketResponse, messages: AsyncIterator[bytes | str]) -> None:
        session: dict[str, Any] = {}
        await _say(socket, "session.created", session={"type": "realtime"})
        async for message in messages:
            event = json.loads(message)
            if event["type"] == "session.update" and (objection := _objection(event["session"])):
                await _say(socket, "error", **self._error_body(objection, "invalid_value"))
            elif event["type"] == "session.update":
                session = event["session"]
                await _say(socket, "session.updated", session=session)
            elif (
                event["type"] == "response.create" and session and event["response"]["conversation"] == "none"
            ):
                self.bodies.append(session | event["response"])
                await self._respond(socket, event["response"]["input"][0]["content"][0]["text"])
            else:
                raise ValueError(f"{event['type']} is not emulated here")

    async def _respond(self, socket: web.WebSocketResponse, text: str) -> None:
        response: dict[str, Any] = {"id": f"resp_{uuid.uuid4().hex}", "object": "realtime.response"}

        async def audio(pcm: bytes, response_id: str) -> None:
            place = {"response_id": response_id, "item_id": "item", "output_index": 0, "content_index": 0}
            await _say(socket, "response.output_audio.delta", delta=base64.b64encode(pcm).decode(), **place)

        await _say(socket, "response.created", response=response | {"status": "in_progress"})
        await _say(socket, "response.output_audio_transcript.delta", response_id=response["id"], delta=text)
        if self.late_frames:
            await audio(STRAY, "resp_earlier")
        try:
            async for pcm in self._audio(text, RATE):
                await audio(pcm, response["id"])
            response["status"] = "completed"
        except BrokenError:
            error = {"type": "server_error", "message": "The server had an error"}
            response |= {"status": "failed", "status_details": {"type": "failed", "error": error}}
        if not self.faults.no_end_marker:
            await _say(socket, "response.done", response=response)


async def _say(socket: web.WebSocketResponse, kind: str, **fields: Any) -> None:
    await socket.send_json({"type": kind, "event_id": uuid.uuid4().hex, **fields})
