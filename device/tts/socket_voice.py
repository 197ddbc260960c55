"""A voice whose socket belongs to one turn, or is handed from one turn to the next."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Generic, TypeVar

from device.messages.errors import Cancelled, Fault, ServiceError
from device.net.cancel import Cancel
from device.net.endpoint import Endpoint
from device.net.faults import fault_in
from device.net.websocket import Closed, WebSocket
from device.settings.schema import Network
from device.settings.tts import TtsProvider
from device.tts.base import Chunk, Reading
from device.tts.remote import Meter, RemoteVoice
from device.tts.spare import S, Spare

T = TypeVar("T")
UNUSED_S = 60.0  # outlasts the longest utterance
SHARED_IDLE_S = 170.0  # Azure closes at 180 s, and a NAT may forget a connection without a word


def message_from(socket: WebSocket, endpoint: Endpoint, deadline: float) -> bytes | str | None:
    message = socket.receive(deadline)
    if isinstance(message, Closed):
        usual = Fault.BAD_REQUEST if message.code in (1002, 1007, 1008) else Fault.UNREACHABLE
        did = f"closed the connection (code {message.code})"
        raise endpoint.error(fault_in(message.reason, usual), did, message.reason)
    return message


@contextmanager
def handshake(socket: WebSocket, cancel: Cancel) -> Iterator[None]:
    """Closes the socket if its first messages fail, or are cancelled."""
    try:
        with cancel.hook(socket.close):
            yield
    except BaseException:
        socket.close()
        cancel.check()
        raise


class SocketVoice(RemoteVoice, Generic[S]):
    def __init__(self, endpoint: Endpoint, settings: TtsProvider, network: Network, *sound: object) -> None:
        super().__init__(endpoint, settings, *sound)
        self.shared, self._keep_warm = settings.connection == "shared", network.keep_warm
        self.spare = Spare(self.connect, SHARED_IDLE_S if self.shared else UNUSED_S)

    @abstractmethod
    def _connect(self, cancel: Cancel) -> S: ...

    @abstractmethod
    def say(self, reading: "SocketReading[S]", meter: Meter) -> Iterator[Chunk]:
        """Speak `meter.text`, inside `reading.request`."""

    def connect(self, cancel: Cancel) -> S:
        with self.explained():
            return self._connect(cancel)

    def in_time(self, message: T | None) -> T:
        if message is None:
            raise self.endpoint.failure(TimeoutError())
        return message

    def warm(self) -> None:
        if self._keep_warm:
            self.spare.warm()

    def speak(self, text: str, cancel: Cancel) -> Iterator[Chunk]:
        with closing(self.reading(cancel)) as reading:
            yield from reading.speak(text)

    def reading(self, cancel: Cancel) -> "SocketReading[S]":
        return SocketReading(self, cancel)

    def close(self) -> None:
        self.spare.close()


class SocketReading(Reading, Generic[S]):
    def __init__(self, voice: SocketVoice[S], cancel: Cancel) -> None:
        super().__init__(voice, cancel)
        self.voice = voice
        self._socket: S | None = None  # only between requests, when nothing more can arrive on it
        self._used = False

    def speak(self, text: str) -> Iterator[Chunk]:
        if text.strip():
            meter = Meter(self.voice, text)
            yield from self.voice.say(self, meter)
            meter.end()

    @contextmanager
    def request(self, begin: Callable[[S], T]) -> Iterator[tuple[S, T]]:
        """`begin` asks and reads the first answer. If a socket died while it waited, that is done again.

        A socket whose request did not reach its end is dropped, so its late frames reach nobody.
        """
        self.cancel.check()
        waiting, self._socket = self._socket or self.voice.spare.take(self.cancel), None
        self._used = True
        while True:
            socket, begun = waiting or self.voice.connect(self.cancel), False
            try:
                with self.voice.explained(), self.cancel.hook(socket.close):
                    first, begun = begin(socket), True
                    yield socket, first
                self.cancel.check()
            except BaseException as error:
                socket.close()
                if not isinstance(error, ServiceError | EOFError):
                    raise
                if self.cancel.fired or isinstance(error, EOFError):
                    raise Cancelled from None
                if begun or not waiting or error.fault is not Fault.UNREACHABLE:
                    raise
                waiting = None
            else:
                self._socket = socket
                return

    def close(self) -> None:
        socket, self._socket = self._socket, None
        if socket and self.voice.shared:
            self.voice.spare.put(socket)
        elif socket:
            socket.close()
        if self._used and self.cancel.fired:  # another guess, or the next turn, is about to follow
            self.voice.warm()
