import queue
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from device.api.mqtt.link import MAX_QUEUED, MqttLink, Subscription
from device.diagnose.doctor import services as doctor
from device.diagnose.doctor.services import probe_broker
from device.messages.errors import EarshotError
from device.settings.schema import DeviceSettings, MqttSettings, Settings
from device.system.mqtt import client as session
from tests.support.certificates import LAX_CERTIFICATES, issue
from tests.support.mosquitto import Mosquitto

STATUS, HEALTH, TURN = (f"earshot/hall/{name}" for name in ("status", "health", "turn"))


def settings(url, **mqtt):
    return Settings(device=DeviceSettings(id="hall"), mqtt=MqttSettings(url=url, **mqtt))


@contextmanager
def linked(url, on_connect=lambda: None, **mqtt):
    link = MqttLink(settings(url, **mqtt), on_connect)
    link.start()
    try:
        yield link
    finally:
        link.close()


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setattr(doctor, "BROKER_TIMEOUT_S", 60)


@pytest.fixture
def broker():
    with Mosquitto() as broker:
        yield broker


def test_status_and_health_are_retained_and_turns_are_not(broker):
    live = broker.subscribe()
    with linked(broker.url) as link:
        assert live.wait_for(STATUS) == "online"
        assert (link.connected, link.error) == (True, "")
        link.deliver("turn", {"id": object()})
        link.deliver("turn", {"id": "x" * 300_000})
        link.deliver("turn", {"id": 1})
        link.send("health", {"ok": True, "load": float("nan")}, retain=True)
        assert live.wait_for(TURN) == {"id": 1}
    live.wait_for(STATUS, lambda status: status == "offline")
    late = broker.subscribe()
    assert (late.wait_for(STATUS), late.wait_for(HEALTH)) == ("offline", {"ok": True, "load": None})
    assert late.payloads(TURN) == []


def test_a_killed_daemon_goes_offline_by_its_will(broker):
    code = (
        "import sys; from device.api.mqtt.link import MqttLink; from device.settings.schema import *;"
        "settings = Settings(device=DeviceSettings(id='hall'), mqtt=MqttSettings(url=sys.argv[1]));"
        "MqttLink(settings, int).start(); input()"
    )
    live = broker.subscribe()
    with subprocess.Popen([sys.executable, "-c", code, broker.url], stdin=subprocess.PIPE) as daemon:
        assert live.wait_for(STATUS) == "online"
        daemon.kill()
    live.wait_for(STATUS, lambda status: status == "offline")
    assert broker.subscribe().wait_for(STATUS) == "offline"


def test_the_newest_turns_wait_for_the_first_connection(broker):
    live, link = broker.subscribe(), MqttLink(settings(broker.url), lambda: None)
    for number in range(300):
        link.deliver("turn", {"id": number})
    link.start()
    live.wait_for(TURN, lambda turn: turn["id"] == 299)
    link.close()
    assert [turn["id"] for turn in live.payloads(TURN)] == list(range(300 - MAX_QUEUED, 300))


def test_it_comes_back_after_a_restart_even_if_its_callback_fails(broker):
    connections = queue.SimpleQueue()
    with linked(broker.url, lambda: connections.put(None) or 1 / 0) as link:
        connections.get(timeout=30)
        broker.stop()
        until(lambda: not link.connected)
        assert f"127.0.0.1:{broker.port}" in link.error
        broker.start()
        connections.get(timeout=30)
        assert broker.subscribe().wait_for(STATUS) == "online"


def test_a_frozen_broker_holds_up_no_caller(broker, monkeypatch):
    monkeypatch.setattr(session, "KEEP_ALIVE_S", 3600)  # so that only the test's timeout would end a wait
    monkeypatch.setattr(doctor, "BROKER_TIMEOUT_S", 0.2)
    with linked(broker.url) as link:
        until(lambda: link.connected)
        broker.freeze()
        for _ in range(300):
            link.send("health", {"padding": "x" * 100_000}, retain=True)
            link.deliver("turn", {"id": 1})
        with pytest.raises(EarshotError, match="did not answer"):
            probe_broker(settings(broker.url))
    assert not link.connected


def test_a_probe_does_not_disturb_the_daemon(broker):
    live = broker.subscribe()
    with linked(broker.url) as link:
        live.wait_for(STATUS)
        probe_broker(settings(broker.url))
        link.deliver("turn", {"id": 1})
        live.wait_for(TURN)
        assert live.messages == [(STATUS, "online"), (TURN, {"id": 1})]


def test_tls_and_passwords_work_and_each_failure_is_named(tmp_path):
    with Mosquitto(login=("hall", "p@ss"), tls=True) as broker:
        good = {"username": "hall", "password": "p@ss", "ca_file": broker.ca_file}
        with linked(broker.url, **good):
            assert broker.subscribe().wait_for(STATUS) == "online"
        probe_broker(settings(broker.url.replace("//", "//hall:p%40ss@"), ca_file=broker.ca_file))
        for url, change, words in (
            (broker.url, {"password": "wrong"}, r"mqtt\.password"),
            (broker.url, {"ca_file": ""}, "not trusted"),
            (broker.url, {"ca_file": str(tmp_path / "absent")}, "cannot read a certificate"),
            (broker.url.replace("mqtts", "mqtt"), {}, "mqtts://"),
        ):
            with pytest.raises(EarshotError, match=words):
                probe_broker(settings(url, **good | change))
        broker.stop()
        with linked(broker.url, **good) as link:
            until(lambda: "Connection refused" in link.error)


def test_with_no_url_it_does_nothing():
    with linked("") as link:
        link.send("health", {}, retain=True)
        link.deliver("turn", {})
        assert (link.connected, link.error) == (False, "")


def test_a_client_certificate_works_from_files_or_in_place():
    with Mosquitto(tls=True, client_certificates=True) as broker:
        cert, key = broker.certificate("hall")
        ca = {"ca": Path(broker.ca_file).read_text()}
        both = cert.with_suffix(".both")
        both.write_text(cert.read_text() + key.read_text())
        probe_broker(settings(broker.url, cert_file=str(cert), key=key.read_text(), **ca))
        probe_broker(settings(broker.url, cert=cert.read_text(), key=key.read_text(), **ca))
        probe_broker(settings(broker.url, cert_file=str(both), **ca))
        with pytest.raises(EarshotError, match="any client certificate"):
            probe_broker(settings(broker.url, **ca))
        with pytest.raises(EarshotError, match="does not match its key"):
            probe_broker(
                settings(broker.url, cert_file=str(cert), key=broker.certificate("x")[1].read_text(), **ca)
            )


def test_a_broker_without_mqtt_5_is_asked_again_in_3_1_1():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        with linked(f"mqtt://127.0.0.1:{server.getsockname()[1]}") as link:
            for level, answer in ((5, 1), (4, 0)):  # 1 is "unacceptable protocol version"
                with server.accept()[0] as peer:
                    assert b"MQTT" + bytes([level]) in peer.recv(999)
                    peer.sendall(bytes([0x20, 2, 0, answer]))
                    until(lambda: answer or link.connected)  # noqa: B023


def test_a_broker_that_cannot_mark_what_has_waited_is_asked_to_hold_nothing():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        with linked(f"mqtt://127.0.0.1:{server.getsockname()[1]}") as link:
            for clean in (False, True):
                with server.accept()[0] as peer:
                    assert bool(peer.recv(999).partition(b"MQTT\x05")[2][0] & 2) == clean
                    peer.sendall(bytes([0x20, 5, 0, 0, 2, 0x29, 0]))  # no subscription identifiers
                    until(lambda: not clean or link.connected)  # noqa: B023


def test_waits_between_attempts_are_spread_and_bounded():
    first, late = ([session.backoff_s(failures) for _ in range(1000)] for failures in (0, 10_000))
    assert len({round(wait, 1) for wait in first}) > 20 and 0 < min(first) < max(first) <= 3
    assert min(late) < 10 and 30 < max(late) <= 40


def test_a_backlog_of_messages_holds_up_nothing_that_is_sent(broker):
    def handle(payload, _):
        assert queued.wait(30)
        if (number := int(payload)) > 1:
            live.wait_for(TURN, lambda turn: turn["id"] == number - 2, 30)
        link.deliver("turn", {"id": number})

    live, queued, link = broker.subscribe(), threading.Event(), MqttLink(settings(broker.url), int)
    link.listen({"flood": Subscription(handle)})
    with closing(link):
        link.start()
        live.wait_for(STATUS)
        for number in range(10):
            live.publish("flood", str(number)).wait_for_publish(30)
        queued.set()
        live.wait_for(TURN, lambda turn: turn["id"] == 9)
    assert [turn["id"] for turn in live.payloads(TURN)] == list(range(10))


@pytest.mark.parametrize(("ca", "server", "fix"), LAX_CERTIFICATES)
def test_a_broker_certificate_that_python_3_13_refuses_is_explained(monkeypatch, ca, server, fix):
    usual = session.tls_context

    def strict(mqtt):
        context = usual(mqtt)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
        return context

    monkeypatch.setattr(session, "tls_context", strict)
    with Mosquitto(tls=True) as broker:
        broker.stop()
        issue(folder := Path(broker.ca_file).parent, ca, server)
        broker.start()
        with pytest.raises(EarshotError, match=rf"not trusted.*Python 3\.13 .*{fix}"):
            probe_broker(settings(broker.url, ca_file=str(folder / "ca.pem")))
