import os
import time
from contextlib import closing

import pytest

from device.messages.errors import Cancelled, Fault
from device.settings.schema import NetworkSettings, ServiceSettings
from device.system.net import http as pool_module
from device.system.net.endpoint import Endpoint
from device.system.net.http import HttpPool
from device.system.workers.threads import Cancel
from tests.system.net.support import KEY, WAIT_S, fails, hold, http, raw_server, replies
from tools.emulators import Cloud, tone, wait_until

BODY = {"model": "m", "voice": "v", "response_format": "pcm", "input": "some words to say"}


@pytest.fixture
def server():
    with Cloud() as cloud:
        yield cloud.speech


@pytest.fixture
def pool(server):
    with make(server.url) as pool:
        yield pool


def make(url, keep_warm=True):
    service = ServiceSettings(url=url, api_key=KEY, connect_timeout_s=WAIT_S)
    endpoint = Endpoint.of("It", "tts", service, "http", "https://vendor.invalid")
    return closing(HttpPool(endpoint, NetworkSettings(keep_warm=keep_warm)))


def post(pool, cancel=None, seconds=WAIT_S):
    return pool.post("/audio/speech", BODY, cancel or Cancel(), time.monotonic() + seconds)


def fetch(pool, seconds=WAIT_S):
    with post(pool, seconds=seconds) as reply:
        return reply.read_up_to(1 << 20, time.monotonic() + seconds)


def warmed(pool):
    pool.warm()
    wait_until(lambda: len(pool._idle) == 2)


def test_requests_use_two_connections_that_have_served_a_request(server, pool):
    for _ in range(5):
        pool.warm()
    wait_until(lambda: len(pool._idle) == 2)
    assert fetch(pool) == fetch(pool) == tone(BODY["input"])
    assert [request.path for request in server.requests] == ["/v1/models"] * 2 + ["/v1/audio/speech"] * 2
    assert len(server.connections) == 2


def test_warm_returns_while_the_server_is_frozen_and_any_status_will_do(server, pool):
    server.faults.freeze, server.faults.refuse = True, 404
    pool.warm()
    wait_until(lambda: len(server.requests) == 2)
    assert len(pool._idle) == 0
    server.faults.freeze = False
    wait_until(lambda: len(pool._idle) == 2)


def test_warm_replaces_connections_that_the_server_closed(server, pool):
    server.faults.idle_s = 0.05
    warmed(pool)
    wait_until(lambda: server.open_connections == 0)
    server.faults.idle_s = None
    wait_until(lambda: pool.warm() or server.open_connections == len(pool._idle) == 2)
    fetch(pool)
    assert len(server.connections) == 4


def test_warm_replaces_connections_that_idled_long(server, pool, monkeypatch):
    warmed(pool)
    monkeypatch.setattr(pool_module, "FRESH_S", 0)
    pool.warm()
    wait_until(lambda: [c.is_closing() for c in server.connections] == [True, True, False, False])
    assert len(pool._idle) == 2


def test_a_request_does_not_trust_a_very_old_connection(server, pool, monkeypatch):
    fetch(pool)
    monkeypatch.setattr(pool_module, "TRUSTED_S", 0)
    fetch(pool)
    assert len(server.connections) == 2


def test_a_cancel_stops_the_server_and_rewarms_before_the_reader_notices(server, pool):
    warmed(pool)
    server.gap_s, cancel = 60, Cancel()
    with pytest.raises(Cancelled), post(pool, cancel) as reply:
        cancel.fire()
        wait_until(lambda: server.abandoned == 1 and len(pool._idle) == 2)
        reply.read_up_to(1 << 20, time.monotonic() + WAIT_S)
    assert len(server.connections) == 3


def test_a_failure_in_the_body_rewarms(server, pool):
    warmed(pool)
    server.faults.error_after = 1
    with fails(Fault.UNREACHABLE, "broke off"):
        fetch(pool)
    wait_until(lambda: len(pool._idle) == 2)
    assert len(server.connections) == 3


def test_an_unread_body_is_drained_after_the_caller_has_left_and_cancelled(server, pool, monkeypatch):
    monkeypatch.setattr(pool_module, "DRAIN_S", WAIT_S)
    server.gap_s, cancel = 0.02, Cancel()
    with post(pool, cancel):
        pass
    cancel.fire()
    wait_until(lambda: len(pool._idle) == 1)
    fetch(pool)
    assert (len(server.connections), server.abandoned) == (1, 0)


def test_a_cold_pool_neither_warms_nor_reuses(server):
    with make(server.url, keep_warm=False) as pool:
        pool.warm()
        fetch(pool)
        fetch(pool)
    assert [(request.method, request.connection) for request in server.requests] == [("POST", 0), ("POST", 1)]


def test_a_reused_connection_that_dies_unanswered_is_retried():
    scripts = replies(http(b"one"), b""), replies(http(b"two"))
    with raw_server(*scripts) as address, make(f"http://{address}") as pool:
        assert [fetch(pool), fetch(pool)] == [b"one", b"two"]


@pytest.mark.parametrize(
    "scripts",
    [(replies(http(b"one"), b""), replies(b"")), (replies(http(b"one"), http(b"cut short")[:-3]),)],
    ids=["a second death", "a reply that had begun"],
)
def test_no_further_retry(scripts):
    with raw_server(*scripts, replies(http(b"never"))) as address, make(f"http://{address}") as pool:
        fetch(pool)
        with fails(Fault.UNREACHABLE):
            fetch(pool)


def test_a_silent_server_times_out():
    with raw_server(hold) as address, make(f"http://{address}") as pool, fails(Fault.TIMEOUT):
        fetch(pool, 0.1)


def test_another_protocol_is_named():
    with raw_server(replies(b"SSH-2.0\r\n")) as address, make(f"http://{address}") as pool:  # noqa: SIM117
        with fails(Fault.BAD_REPLY, "did not speak HTTP"):
            fetch(pool)


def test_many_cancels_leak_no_descriptor(server):
    before, server.gap_s = len(os.listdir("/proc/self/fd")), 60
    with make(server.url) as pool:
        warmed(pool)
        for _ in range(30):
            cancel = Cancel()
            with pytest.raises(Cancelled), post(pool, cancel) as reply:
                cancel.fire()
                reply.read(time.monotonic() + WAIT_S)
    wait_until(lambda: len(os.listdir("/proc/self/fd")) <= before)
    assert server.open_connections == 0
