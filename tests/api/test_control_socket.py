import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from device.api import control as server
from device.api.control import MAX_CLIENTS, ControlServer
from device.messages.errors import EarshotError, UsageError
from device.settings import paths as places
from device.settings.load import load
from device.system import control as wire
from device.system.control import NoDaemon, find_daemon, request


def serving(folder, **handlers):
    started = ControlServer(folder, {"echo": lambda args: args, **handlers})
    started.start()
    return closing(started)


def raw(folder, data):
    with socket.socket(socket.AF_UNIX) as peer, wire.address(folder) as name:
        peer.connect(name)
        peer.sendall(data)
        return wire.receive(peer, 30)


def test_a_long_text_travels_under_a_long_path(tmp_path):
    folder, args = tmp_path / ("deep" * 50), {"text": "音量\n😀" * 12_500}
    with serving(folder):
        assert request(folder, "echo", args, 30) == args
        assert (folder / "control.sock").stat().st_mode & 0o777 == 0o660
        with pytest.raises(UsageError, match="longer than"):
            request(folder, "echo", {"text": "x" * 2**20})
    assert list(folder.iterdir()) == []


def test_a_stale_socket_is_no_daemon_and_is_replaced(tmp_path):
    with pytest.raises(NoDaemon, match="earshot run"):
        request(tmp_path / "absent", "echo")
    with socket.socket(socket.AF_UNIX) as dead, wire.address(tmp_path) as name:
        dead.bind(name)
    with pytest.raises(NoDaemon):
        request(tmp_path, "echo")
    with serving(tmp_path):
        assert request(tmp_path, "echo") == {}


def test_a_second_daemon_is_refused_and_harms_nothing(tmp_path):
    with serving(tmp_path):
        second = ControlServer(tmp_path, {})
        with pytest.raises(EarshotError, match="Another Earshot"):
            second.start()
        second.close()
        assert request(tmp_path, "echo") == {}
    with serving(tmp_path):
        assert request(tmp_path, "echo") == {}


def test_errors_reach_the_client_but_a_crashs_text_does_not(tmp_path):
    def refuse(_):
        raise UsageError("Too loud.", "Use less.")

    with serving(tmp_path, refuse=refuse, crash=lambda args: args["private"]):
        with pytest.raises(UsageError) as raised:
            request(tmp_path, "refuse")
        assert (raised.value.cause, raised.value.fix, raised.value.exit_status) == (
            "Too loud.",
            "Use less.",
            2,
        )
        with pytest.raises(EarshotError, match="Its log") as raised:
            request(tmp_path, "crash")
        assert raised.value.exit_status == 1 and "private" not in str(raised.value)
        with pytest.raises(UsageError, match="no action 'dance'"):
            request(tmp_path, "dance")


@pytest.mark.parametrize(
    "data",
    [
        b"\xff\n",
        b"[]\n",
        b'{"action": []}\n',
        b'{"action": "echo", "args": 1}\n',
        b"[" * 99_999 + b"\n",
        b"x" * (2**20 + 1),
    ],
    ids=len,
)
def test_what_is_no_request_gets_an_error(tmp_path, data):
    with serving(tmp_path):
        assert raw(tmp_path, data)["error"]
        assert request(tmp_path, "echo") == {}


def test_a_client_that_never_finishes_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "CLIENT_TIMEOUT_S", 0.05)
    with serving(tmp_path), pytest.raises(ConnectionError):
        raw(tmp_path, b"{")


def test_slow_handlers_run_side_by_side_up_to_a_limit(tmp_path):
    entered, release = threading.Semaphore(0), threading.Event()

    def slow(_):
        entered.release()
        return {"released": release.wait(60)}

    with serving(tmp_path, slow=slow), ThreadPoolExecutor(MAX_CLIENTS) as pool:
        try:
            with pytest.raises(EarshotError, match="did not answer"):
                request(tmp_path, "slow", timeout_s=0.05)
            waiting = [pool.submit(request, tmp_path, "slow", {}, 60) for _ in range(MAX_CLIENTS - 1)]
            assert all(entered.acquire(timeout=30) for _ in range(MAX_CLIENTS))
            with pytest.raises(EarshotError, match="busy"):
                request(tmp_path, "echo", {"text": "x" * 500_000})
        finally:
            release.set()
        assert all(one.result() == {"released": True} for one in waiting)


def test_the_installed_service_is_found_only_when_nothing_else_is_meant(tmp_path, monkeypatch):
    def found(*overrides):
        return find_daemon(load(Path("/dev/null"), overrides, {"XDG_STATE_HOME": str(tmp_path)}))

    own, service = tmp_path / "earshot", tmp_path / "service"
    monkeypatch.setattr(places, "SERVICE_STATE_DIR", service)
    assert found() == own
    with serving(service):
        assert found() == service
        assert found(f"device.state_dir={own}") == own
        with serving(own):
            assert found() == own
