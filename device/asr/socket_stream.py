"""What the recognisers that speak WebSocket have in common."""

import time
from abc import abstractmethod

from device.asr.base import RecognitionStream, Transcript
from device.messages.errors import Fault, ServiceError
from device.system.net.endpoint import Endpoint
from device.system.net.websocket import Closed, WebSocket


class SocketStream(RecognitionStream):
    """Unless a subclass has a `flush` of its own, asking for the text ends the stream."""

    def __init__(self, endpoint: Endpoint, socket: WebSocket, opening: bytes | str) -> None:
        self._endpoint, self._socket = endpoint, socket
        self._finished = False  # no more audio may be sent
        self._ended = False  # the server's end marker has come
        try:
            socket.send(opening)
        except ServiceError:
            socket.close()
            raise

    @abstractmethod
    def _send_audio(self, pcm: bytes) -> None:
        """It is never empty, which most protocols would take for the end."""

    def _send_end(self) -> None:
        """Tell the server that no more audio will come, if the protocol can."""

    @abstractmethod
    def _interpret(self, message: bytes | str | Closed) -> Transcript | None:
        """Raises ValueError on a malformed message, and ServiceError on one that reports a failure."""

    def send(self, pcm: bytes) -> None:
        if self._finished:
            cause = "Audio came after the end of its stream."
            raise ServiceError(Fault.BAD_REQUEST, cause, "Open a new stream.")
        if pcm:
            self._send_audio(pcm)

    def flush(self) -> None:
        self.finish()

    def finish(self) -> None:
        if not self._finished:
            self._finished = True
            self._send_end()

    def read(self, timeout_s: float) -> Transcript | None:
        deadline = time.monotonic() + timeout_s
        try:
            while not self._ended:
                if (message := self._socket.receive(deadline)) is None:
                    return None
                transcript = self._take(message)
                if transcript or time.monotonic() >= deadline:
                    return transcript
            raise EOFError
        except (EOFError, ServiceError):
            self.close()
            raise

    def close(self) -> None:
        self._socket.close()

    def _take(self, message: bytes | str | Closed) -> Transcript | None:
        try:
            return self._interpret(message)
        except (ValueError, RecursionError) as error:
            raise self._endpoint.error(Fault.BAD_REPLY, "sent a malformed result", str(error)) from None

    def _closed_early(self, closed: Closed, fault: Fault = Fault.SERVER_ERROR) -> ServiceError:
        return self._endpoint.error(fault, f"closed the stream early (code {closed.code})", closed.reason)
