"""The base class of the voices that keep a socket open."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from device.messages.errors import Cancelled, Fault, ServiceError
from device.settings.sections import NetworkSettings, TtsProvider
from device.system.net.cancel import Cancel
from device.system.net.endpoint import Endpoint, fault_in
from device.system.net.preconnect import Preconnector
from device.system.net.websocket import Closed, WebSocket
from device.tts.remote import RemoteSession, RemoteVoice

UNUSED_S = 60.0  # outlasts the longest utterance
SHARED_IDLE_S = 170.0  # Azure closes at 180 s, and a NAT may silently drop a connection


class _Socket(Protocol):
    def receive(self, deadline: float) -> object: ...

    def close(self) -> None: ...


S = TypeVar("S", bound=_Socket)
T = TypeVar("T")


def _is_quiet(socket: _Socket) -> bool:
    try:
        return socket.receive(0) is None
    except (ServiceError, EOFError):
        return False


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
    """A voice that speaks over a socket, which is connected ahead of its turn or kept from the last."""

    def __init__(
        self, endpoint: Endpoint, settings: TtsProvider, network: NetworkSettings, *sound: object
    ) -> None:
        super().__init__(endpoint, settings, *sound)
        self.shared, self._keep_warm = settings.connection == "shared", network.keep_warm
        self.preconnector = Preconnector(self.connect, _is_quiet, SHARED_IDLE_S if self.shared else UNUSED_S)

    @abstractmethod
    def _connect(self, cancel: Cancel) -> S: ...

    def connect(self, cancel: Cancel) -> S:
        with self.explained():
            return self._connect(cancel)

    def in_time(self, message: T | None) -> T:
        if message is None:
            raise self.endpoint.failure(TimeoutError())
        return message

    def warm(self) -> None:
        if self._keep_warm:
            self.preconnector.warm()

    def reading(self, cancel: Cancel) -> "SocketSession[S]":
        return SocketSession(self, cancel)

    def close(self) -> None:
        self.preconnector.close()


class SocketSession(RemoteSession, Generic[S]):
    """One reply's use of a `SocketVoice`. It owns the socket until it is closed."""

    voice: SocketVoice[S]

    def __init__(self, voice: SocketVoice[S], cancel: Cancel) -> None:
        super().__init__(voice, cancel)
        self._socket: S | None = None  # only between requests, when nothing more can arrive on it
        self._used = False

    @contextmanager
    def request(self, begin: Callable[[S], T]) -> Iterator[tuple[S, T]]:
        """`begin` asks and reads the first answer. If a socket died while it waited, that is done again.

        A socket whose request did not reach its end is dropped, so its late frames reach nobody.
        """
        self.cancel.check()
        waiting, self._socket = self._socket or self.voice.preconnector.take(self.cancel), None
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
            self.voice.preconnector.put(socket)
        elif socket:
            socket.close()
        if self._used and self.cancel.fired:  # another speculative reply, or the next turn, will follow
            self.voice.warm()
