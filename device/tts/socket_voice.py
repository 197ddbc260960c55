"""A voice on a WebSocket, which is connected ahead of its turn or handed on from the last."""

import logging
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Generic, Protocol, TypeVar

from device.messages.errors import Cancelled, Fault, ServiceError
from device.settings.sections import NetworkSettings, TtsProvider
from device.system.net.cancel import Cancel
from device.system.net.endpoint import Endpoint, fault_in
from device.system.net.websocket import Closed, WebSocket
from device.system.workers.threads import start_thread, start_timer
from device.tts.base import AudioChunk, SynthesisSession
from device.tts.remote import Meter, RemoteVoice

log = logging.getLogger(__name__)


class Socket(Protocol):
    def receive(self, deadline: float) -> object: ...

    def close(self) -> None: ...


S = TypeVar("S", bound=Socket)


class PreconnectedSocket(Generic[S]):
    """Holds at most one, and closes it after `idle_s` in which nobody wanted it."""

    def __init__(self, connect: Callable[[Cancel], S], idle_s: float) -> None:
        self._connect, self._idle_s = connect, idle_s
        self._changed = threading.Condition()
        self._socket: S | None = None
        self._timer: threading.Timer | None = None
        self._opening = False
        self._closing = Cancel()

    def warm(self) -> None:
        with self._changed:
            if socket := self._remove():
                self.put(socket)
            elif not self._opening and not self._closing.fired:
                self._opening = True
                start_thread("tts-warm", self._open)

    def take(self, cancel: Cancel) -> S | None:
        """Waits for a handshake that has begun. Cancelling leaves its socket to the next turn."""

        def wake() -> None:
            with self._changed:
                self._changed.notify_all()

        self._closing.check()
        with cancel.hook(wake), self._changed:
            self._changed.wait_for(lambda: self._socket or not self._opening or cancel.fired)
            cancel.check()
            return self._remove()

    def put(self, socket: S) -> None:
        with self._changed:
            if self._socket or self._closing.fired:
                socket.close()
                return
            self._socket, self._timer = socket, start_timer(self._idle_s, self._expire)

    def close(self) -> None:
        self._closing.fire()
        with self._changed:
            if socket := self._remove():
                socket.close()

    def _open(self) -> None:
        try:
            self.put(self._connect(self._closing))
        except (ServiceError, Cancelled) as error:
            log.debug("The voice's socket did not open early. %s", error)
        finally:
            with self._changed:
                self._opening = False
                self._changed.notify_all()

    def _expire(self) -> None:
        with self._changed:
            if self._timer is threading.current_thread() and (socket := self._remove()):
                socket.close()

    def _remove(self) -> S | None:
        """The waiting socket, unless the server has closed it or said something unasked."""
        socket, self._socket = self._socket, None
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if socket is None:
            return None
        try:
            if socket.receive(0) is None:
                return socket
        except (ServiceError, EOFError):
            pass
        socket.close()
        return None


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
    def __init__(
        self, endpoint: Endpoint, settings: TtsProvider, network: NetworkSettings, *sound: object
    ) -> None:
        super().__init__(endpoint, settings, *sound)
        self.shared, self._keep_warm = settings.connection == "shared", network.keep_warm
        self.spare = PreconnectedSocket(self.connect, SHARED_IDLE_S if self.shared else UNUSED_S)

    @abstractmethod
    def _connect(self, cancel: Cancel) -> S: ...

    @abstractmethod
    def say(self, reading: "SocketSession[S]", meter: Meter) -> Iterator[AudioChunk]:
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

    def speak(self, text: str, cancel: Cancel) -> Iterator[AudioChunk]:
        with closing(self.reading(cancel)) as reading:
            yield from reading.speak(text)

    def reading(self, cancel: Cancel) -> "SocketSession[S]":
        return SocketSession(self, cancel)

    def close(self) -> None:
        self.spare.close()


class SocketSession(SynthesisSession, Generic[S]):
    def __init__(self, voice: SocketVoice[S], cancel: Cancel) -> None:
        super().__init__(voice, cancel)
        self.voice = voice
        self._socket: S | None = None  # only between requests, when nothing more can arrive on it
        self._used = False

    def speak(self, text: str) -> Iterator[AudioChunk]:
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
