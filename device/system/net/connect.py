"""From a name to a verified connection, within one deadline. Every client connects through here."""

import ipaddress
import re
import socket
import threading
import time
from collections import deque
from collections.abc import Container, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from device.messages.errors import Fault, ServiceError
from device.system.net.cancel import Cancel
from device.system.net.connection import Connection
from device.system.net.endpoint import Endpoint
from device.system.net.proxy import Proxy, tls_context
from device.system.workers.threads import start_thread

_waits: deque[tuple[str, float, float]] = deque(maxlen=64)
Addresses = Sequence[tuple[Any, ...]]

MAX_PROXY_REPLY_BYTES = 16_384
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})")
_PROXY_FIX = "Check network.proxy, or list the host in network.no_proxy."

_lookups: dict[tuple[str, int], Future[Addresses]] = {}
_lookups_lock = threading.Lock()
_context_lock = threading.Lock()


@contextmanager
def connecting() -> Iterator[None]:
    """Records how long this thread waits to connect, for traces."""
    began = time.monotonic()
    try:
        yield
    finally:
        _waits.append((threading.current_thread().name, began, time.monotonic()))


def of_threads(names: Container[str]) -> list[tuple[float, float]]:
    return [(began, ended) for name, began, ended in _waits.copy() if name in names]


def open_connection(endpoint: Endpoint, deadline: float, cancel: Cancel) -> Connection:
    """Raises ServiceError, or Cancelled."""
    with connecting(), ExitStack() as on_failure:
        try:
            connection = _reach(endpoint.proxy or endpoint, deadline, cancel)
            on_failure.callback(connection.close)
            if endpoint.proxy:
                with cancel.hook(connection.close):
                    _tunnel(connection, endpoint, endpoint.proxy, deadline)
        except OSError as error:
            cancel.check()
            raise _unreached(endpoint, error) from None
        if endpoint.tls:
            try:
                with _context_lock:
                    context = tls_context(endpoint.ca_file)
                with cancel.hook(connection.close):
                    connection.secure(context, endpoint.host, deadline)
            except OSError as error:
                cancel.check()
                raise endpoint.failure(error) from None
        on_failure.pop_all()
    return connection


def _unreached(endpoint: Endpoint, error: OSError) -> ServiceError:
    if not (proxy := endpoint.proxy):
        return endpoint.failure(error)
    failure = replace(endpoint, name="The proxy", tls=False, host=proxy.host, port=proxy.port).failure(error)
    return ServiceError(failure.fault, failure.cause, _PROXY_FIX, failure.code)


def _reach(peer: Endpoint | Proxy, deadline: float, cancel: Cancel) -> Connection:
    *others, last = _resolve(peer.host, peer.port, deadline, cancel)
    for address in others:
        try:
            # An address that drops packets, often the IPv6 one, must leave time for the rest.
            return _open(address, (time.monotonic() + deadline) / 2, cancel)
        except OSError:
            cancel.check()
    return _open(last, deadline, cancel)


def _open(address: tuple[Any, ...], deadline: float, cancel: Cancel) -> Connection:
    connection = Connection(address[0])
    with ExitStack() as on_failure:
        on_failure.callback(connection.close)
        with cancel.hook(connection.close):
            connection.connect(address[4], deadline)
        on_failure.pop_all()
    return connection


def _tunnel(connection: Connection, endpoint: Endpoint, proxy: Proxy, deadline: float) -> None:
    host = f"[{endpoint.host}]" if ":" in endpoint.host else endpoint.host
    target = f"{host}:{endpoint.port}"
    login = f"Proxy-Authorization: Basic {proxy.login}\r\n" if proxy.login else ""
    connection.send(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n".encode(), deadline)
    head = bytearray()
    while not head.endswith((b"\n\r\n", b"\n\n")) and len(head) < MAX_PROXY_REPLY_BYTES:
        if not (byte := connection.receive(1, deadline)):  # one at a time: what follows is the service's
            raise ConnectionResetError
        head += byte
    if not (status := _STATUS.match(head)) or len(head) >= MAX_PROXY_REPLY_BYTES:
        raise endpoint.error(Fault.UNREACHABLE, "is behind a proxy that did not speak HTTP", fix=_PROXY_FIX)
    if (code := int(status[1])) // 100 != 2:
        fix = "Check the user name and password in network.proxy." if code == 407 else _PROXY_FIX
        raise endpoint.error(Fault.UNREACHABLE, f"was not reached: the proxy answered HTTP {code}", fix=fix)


def _resolve(host: str, port: int, deadline: float, cancel: Cancel) -> Addresses:
    """The resolver cannot be interrupted, so it runs on a thread: one for each name, however many wait."""
    with suppress(ValueError):
        ipaddress.ip_address(host)  # a numeric address needs no name server, and so no thread
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    with _lookups_lock:
        if (lookup := _lookups.get((host, port))) is None:
            lookup = _lookups[host, port] = Future()
            start_thread("resolve", _look_up, host, port, lookup)
    woken = threading.Event()
    lookup.add_done_callback(lambda _: woken.set())
    with cancel.hook(woken.set):
        woken.wait(deadline - time.monotonic())
    if not lookup.done():
        raise socket.gaierror(socket.EAI_AGAIN, "the name server did not answer in time")
    return lookup.result()


def _look_up(host: str, port: int, lookup: Future[Addresses]) -> None:
    try:
        try:
            addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        finally:
            with _lookups_lock:
                del _lookups[host, port]
    except OSError as error:
        lookup.set_exception(error)
    else:
        lookup.set_result(addresses)
