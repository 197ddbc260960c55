"""A release's bytes over HTTP, through the owner's proxy and CA. A broken transfer is resumed."""

import time
from collections.abc import Generator
from contextlib import closing
from urllib.parse import urljoin

from device import __version__
from device.messages.errors import Fault, ServiceError, UsageError
from device.settings.sections import NetworkSettings, ServiceSettings
from device.system.net.cancel import Cancel
from device.system.net.connect import open_connection
from device.system.net.endpoint import Endpoint
from device.system.net.http import HttpExchange

SILENCE_S = 30.0
LONGEST_S = 2 * 3600.0
RETRY_AFTER_S = (2.0, 10.0, 30.0, 60.0, 300.0)
MOST_REDIRECTS = 5
_PASSING = (Fault.UNREACHABLE, Fault.TIMEOUT, Fault.SERVER_ERROR)


def endpoint_for(url: str, network: NetworkSettings) -> Endpoint:
    try:
        endpoint = Endpoint.of("The release server", "release", ServiceSettings(url=url), "http", "https://")
    except UsageError as error:
        fix = "Write it like https://HOST/FILE.release, with any token in the query."
        raise UsageError(error.cause, fix) from None
    return endpoint.through(network)


def _from(position: int, url: str, network: NetworkSettings, end: float) -> Generator[bytes, None, None]:
    def deadline() -> float:
        return min(end, time.monotonic() + SILENCE_S)

    headers = {"User-Agent": f"earshot/{__version__}"} | ({"Range": f"bytes={position}-"} if position else {})
    for _ in range(MOST_REDIRECTS + 1):
        endpoint, cancel = endpoint_for(url, network), Cancel()
        with closing(open_connection(endpoint, deadline(), cancel)) as wire:
            reply = HttpExchange(endpoint, wire, cancel)
            reply.begin("" if endpoint.path.strip("/") else "/", headers, None, deadline())
            if 300 <= reply.status < 400 and (location := reply.header("Location")):
                try:
                    url = urljoin(url, location)
                except ValueError:
                    break
                continue
            if reply.status not in (200, 206):
                fault = (
                    Fault.SERVER_ERROR if reply.status >= 500 or reply.status == 429 else Fault.BAD_REQUEST
                )
                raise endpoint.error(fault, f"answered HTTP {reply.status}", fix="Check the release's url.")
            skip = position if reply.status == 200 else 0  # a server may ignore Range
            while block := reply.read(deadline()):
                yield block[skip:]
                skip = max(0, skip - len(block))
            return
    raise endpoint.error(
        Fault.BAD_REPLY, "sent too many redirects, or a bad one", fix="Check the release's url."
    )


def download(url: str, network: NetworkSettings) -> Generator[bytes, None, None]:
    """Ends within LONGEST_S. The caller bounds the size. Raises EarshotError."""
    position, end = 0, time.monotonic() + LONGEST_S
    for pause in (*RETRY_AFTER_S, None):
        try:
            for block in _from(position, url, network, end):
                position += len(block)
                yield block
            return
        except ServiceError as error:
            if pause is None or error.fault not in _PASSING or time.monotonic() + pause > end:
                raise
            time.sleep(pause)
