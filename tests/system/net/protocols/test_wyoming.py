import time
from contextlib import closing, contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device.messages.errors import Fault, UsageError
from device.settings.schema import ServiceSettings
from device.system.net.endpoint import Endpoint
from device.system.net.protocols.wyoming import (
    MAX_PART_BYTES,
    WyomingConnection,
    WyomingDecoder,
    WyomingEvent,
    encode,
)
from device.system.workers.threads import Cancel
from tests.system.net.support import WAIT_S, fails, hold, http, raw_server

EVENTS = st.builds(WyomingEvent, st.text(), st.dictionaries(st.text(), st.text(), max_size=2), st.binary())


def endpoint(url):
    return Endpoint.of("It", "asr", ServiceSettings(url=url), "tcp", "tcp://HOST:10300")


@contextmanager
def connected(script):
    with (
        raw_server(script) as address,
        closing(WyomingConnection(endpoint(f"tcp://{address}"), Cancel())) as link,
    ):
        yield link


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(EVENTS, max_size=4), st.integers(1, 50))
def test_events_survive_any_split(events, size):
    data, decoder, found = b"".join(map(encode, events)), WyomingDecoder(), []
    for at in range(0, len(data), size):
        decoder.feed(data[at : at + size])
        found += iter(decoder.take, None)
    assert found == events


def test_separate_data_is_merged_over_inline_data():
    decoder = WyomingDecoder()
    decoder.feed(b'{"type":"t","data":{"a":1,"b":1},"data_length":7,"payload_length":null}\n{"b":2}')
    assert decoder.take() == WyomingEvent("t", {"a": 1, "b": 2})


@pytest.mark.parametrize(
    "data",
    [
        http(b"", 400),
        b"x" * MAX_PART_BYTES,
        b'{"type":"t","payload_length":99999999999}\n',
        b'{"type":"t","data_length":-1}\n',
        b'{"type":"t","data_length":2}\n[]',
        b'{"type":"t","data":{"a":' + b"[" * 100_000 + b"\n",
    ],
    ids=["http", "endless", "huge", "negative", "list", "deep"],
)
def test_anything_else_is_a_bad_reply(data):
    with connected(lambda peer: peer.sendall(data)) as link, fails(Fault.BAD_REPLY, "Wyoming"):
        link.receive(time.monotonic() + WAIT_S)


def test_a_timeout_inside_an_event_loses_nothing():
    data = encode(event := WyomingEvent("t", {"a": 1}, b"audio"))

    def script(peer):
        peer.sendall(data[:-3])
        peer.recv(100)
        peer.sendall(data[-3:])
        hold(peer)

    with connected(script) as link:
        assert link.receive(time.monotonic() + 0.05) is None
        link.send(WyomingEvent("go"))
        assert link.receive(time.monotonic() + WAIT_S) == event
        link.close()
        with pytest.raises(EOFError):
            link.receive(0)


def test_the_port_has_a_default_and_the_host_has_none():
    assert endpoint("tcp://pi.invalid").authority == "pi.invalid:10300"
    for url in ("", "tcps://pi.invalid"):
        with pytest.raises(UsageError, match="must begin with tcp://"):
            endpoint(url)
