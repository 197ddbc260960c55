"""A TCP or TLS connection on which every wait has a deadline, and that any thread can close."""

import errno
import os
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
UNSENT_BYTES = 16_384  # with more, a peer that has stopped reading goes unnoticed for over a minute
SEND_BUFFER_BYTES = 65_536


class Connection:
    """A TCP or TLS socket with deadlines on the monotonic clock. Failures raise OSError.

    The socket never blocks and is touched only under a lock, because OpenSSL does not let one thread
    read while another writes. Waiting happens outside the lock.
    """

    def __init__(self, family: int) -> None:
        self._sock = socket.socket(family, socket.SOCK_STREAM)
        self._sock.setblocking(False)
        self._sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
        with suppress(OSError):  # not every kernel has it
            self._sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)
        self._lock = threading.Lock()
        self._waiters = 0
        self._closed = False

    def connect(self, address: Any, deadline: float) -> None:
        def attempt() -> None:
            if (code := self._sock.connect_ex(address)) not in (0, errno.EISCONN):
                raise OSError(code, os.strerror(code))  # BlockingIOError while it is in progress

        self._retry(attempt, select.POLLOUT, deadline)

    def secure(self, context: ssl.SSLContext, host: str, deadline: float) -> None:
        def wrap() -> ssl.SSLSocket:
            self._sock = context.wrap_socket(self._sock, server_hostname=host, do_handshake_on_connect=False)
            return self._sock

        self._retry(self._retry(wrap, select.POLLOUT, deadline).do_handshake, select.POLLIN, deadline)

    def receive(self, limit: int, deadline: float) -> bytes:
        """What has arrived, or nothing once the peer has closed."""
        return self._retry(lambda: self._sock.recv(limit), select.POLLIN, deadline)

    def send(self, data: bytes, deadline: float) -> None:
        rest = memoryview(data)

        def some() -> int:
            return self._sock.send(rest)

        while rest:
            rest = rest[self._retry(some, select.POLLOUT, deadline) :]

    def is_quiet(self) -> bool:
        """Whether an unused connection is still open, with nothing to read."""
        try:
            self.receive(1, deadline=0)
        except OSError as error:
            return isinstance(error, TimeoutError)
        return False

    def close(self) -> None:
        with self._lock:
            self._closed = True
            with suppress(OSError):
                self._sock.shutdown(socket.SHUT_RDWR)
            self._free()

    def _free(self) -> None:
        # A descriptor closed under a waiter could be given to another file before that waiter wakes.
        if self._closed and not self._waiters:
            self._sock.close()

    def _retry(self, attempt: Callable[[], T], usual_event: int, deadline: float) -> T:
        while True:
            with self._lock:
                if self._closed:
                    raise ConnectionAbortedError
                try:
                    return attempt()
                except ssl.SSLWantReadError:
                    event = select.POLLIN
                except ssl.SSLWantWriteError:
                    event = select.POLLOUT
                except BlockingIOError:
                    event = usual_event
                except TimeoutError:  # the kernel gave up, which unlike a missed deadline is final
                    raise ConnectionResetError from None
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError
                poll = select.poll()
                poll.register(self._sock, event)
                self._waiters += 1
            try:
                poll.poll(min(left, 3600) * 1000)
            finally:
                with self._lock:
                    self._waiters -= 1
                    self._free()
