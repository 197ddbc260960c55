import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

from device import __version__
from device.messages.errors import EarshotError
from device.settings.schema import DeviceSettings, FleetSettings, Settings
from device.system.crypto import new_signing_key
from device.update import client
from device.update.client import Updates
from device.update.layout import UpdateRecord
from device.update.release import Platform
from tests.support.room import until
from tests.update.support import NEW, PUBLIC, installed, release


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append(self.headers["Range"])
        server.gate.wait(30)
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and server.ranges else 0
        status = {"/a": 206 if start else 200, "/moved": 302, "/loop": 302, "/file": 302}.get(self.path, 404)
        self.send_response(status)
        self.send_header("Location", {"/moved": "/a", "/file": "file:///dev/null"}.get(self.path, "/loop"))
        self.send_header("Content-Length", str(len(server.data) - start))
        self.end_headers()
        self.wfile.write(server.data[start : server.cuts.pop(0) if server.cuts else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(client, "RETRY_AFTER_S", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.data, server.asked, server.cuts, server.ranges = release(), [], [], True
        server.url, server.gate = f"http://127.0.0.1:{server.server_port}", threading.Event()
        server.gate.set()
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def layout(tmp_path):
    return installed(tmp_path)


@pytest.fixture
def updates(layout):
    return Updates(
        Settings(device=DeviceSettings(state_dir=str(layout.state)), fleet=FleetSettings(keys=(PUBLIC,))),
        layout,
    )


def outcome(updates, url):
    updates.request(NEW, url)
    assert until(lambda: updates.status()["state"] != "downloading", 30)
    return updates.status()


def test_a_release_is_handed_over_and_then_the_updater_speaks(updates, server, layout):
    assert updates.status()["state"] == "idle"
    assert outcome(updates, f"{server.url}/moved") == {"state": "queued", "version": NEW, "error": ""}
    assert layout.from_daemon.read_bytes() == server.data
    layout.record.write_bytes(msgspec.json.encode(UpdateRecord(serial=1, state="waiting", version=NEW)))
    assert updates.status()["state"] == "waiting"


def test_an_updater_that_never_answers_is_reported(updates, server, monkeypatch):
    monkeypatch.setattr(client, "TAKEN_WITHIN_S", 0)
    assert "has not reported" in outcome(updates, f"{server.url}/a")["error"]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_transfer_is_resumed(updates, server, layout, ranges):
    server.cuts, server.ranges = [100, 90_000], ranges
    assert outcome(updates, f"{server.url}/a")["state"] == "queued"
    assert layout.from_daemon.read_bytes() == server.data
    assert server.asked == [None, "bytes=100-", "bytes=90000-"]


BAD = {
    "not by a key": release(key=new_signing_key()),
    "not an Earshot release": b"<html>" * 50_000,
    "is release 900.0.1": release("900.0.1"),
    "is for riscv64": release(platform=Platform("riscv64", "3.11", (2, 36))),
    "MiB of disk": release(installed_size=1 << 60),
    "longer": release() + b"x",
    "shorter": release()[:-1],
}


@pytest.mark.parametrize("why", BAD)
def test_a_bad_file_is_not_kept(updates, server, layout, why):
    server.data = BAD[why]
    status = outcome(updates, f"{server.url}/a")
    assert status["state"] == "failed" and why in status["error"]
    assert not list(layout.state.iterdir())


@pytest.mark.parametrize(
    ("path", "why"), [("/no?token=hush", "HTTP 404"), ("/loop", "redirects"), ("/file", "must begin with")]
)
def test_a_bad_address_is_explained_and_can_be_corrected(updates, server, path, why):
    error = outcome(updates, server.url + path)["error"]
    assert why in error and "hush" not in error
    assert outcome(updates, f"{server.url}/a")["state"] == "queued"


def test_a_file_that_always_fails_is_not_fetched_all_day(updates, server):
    server.data = release()[:-1]
    for _ in range(3):
        assert outcome(updates, f"{server.url}/a")["state"] == "failed"
    with pytest.raises(EarshotError, match=r"3 times.*shorter"):
        updates.request(NEW, f"{server.url}/a")
    server.data = release("900.0.1")
    updates.request("900.0.1", f"{server.url}/a")
    assert until(lambda: updates.status()["state"] == "queued", 30)


def test_a_silent_server_is_given_up(updates, server, monkeypatch):
    monkeypatch.setattr(client, "SILENCE_S", 0.05)
    server.gate.clear()
    assert "in time" in outcome(updates, f"{server.url}/a")["error"]
    server.gate.set()


def test_a_full_disk_is_reported(updates, server, layout):
    layout.from_daemon.with_suffix(".part").symlink_to("/dev/full")
    assert "No space left" in outcome(updates, f"{server.url}/a")["error"]
    assert not list(layout.state.iterdir())


def test_one_update_at_a_time_and_asking_twice_is_harmless(updates, server):
    server.gate.clear()
    updates.request(__version__, f"{server.url}/a")
    assert updates.status()["state"] == "idle"
    updates.request(NEW, f"{server.url}/a")
    with pytest.raises(EarshotError, match="under way"):
        updates.request("900.0.1", f"{server.url}/a")
    updates.request(NEW, f"{server.url}/a")
    server.gate.set()
    assert outcome(updates, f"{server.url}/a")["state"] == "queued"
    assert len(server.asked) == 1


def test_what_cannot_work_is_refused_at_once(updates, server, layout):
    layout.record.write_bytes(msgspec.json.encode(UpdateRecord(strikes={"900.0.1": 2})))
    for version, url, why in [
        ("0.0.1", server.url, "not newer"),
        ("../1", server.url, "not a release's version"),
        ("900.0.1", server.url, "rolled back"),
        (NEW, "file:///dev/null", "must begin with"),
        (NEW, "", "must name a host"),
    ]:
        with pytest.raises(EarshotError, match=why):
            updates.request(version, url)
    layout.current.unlink()
    with pytest.raises(EarshotError, match="not the installed service"):
        updates.request(NEW, server.url)
    assert not server.asked
