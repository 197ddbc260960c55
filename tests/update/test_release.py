"""From tools/release to a virtual environment, with the real pip, on a stand-in for Earshot's wheel."""

import importlib.util
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from device.api.control import ControlServer
from device.cli import update as command
from device.cli.main import main
from device.messages.errors import EarshotError, UsageError
from device.system.crypto import key_file, new_signing_key, public_key, read_key_file
from device.update import environment
from device.update.daemon_client import DaemonClient
from device.update.layout import read_record
from device.update.release import read_head
from device.update.updater import Updater
from tests.update.support import KEY, NEW, PUBLIC, installed, release, zipped
from tests.update.test_updater import Scripted, dead
from tools import releasing

ROOT = Path(__file__).parents[2]


def wheel(folder, name, files):
    info = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    path = folder / f"{name}-1-py3-none-any.whl"
    path.write_bytes(zipped(files | {f"{name}-1.dist-info/{file}": text for file, text in info.items()}))
    return path


def pip_wheel(folder):
    """The pip that runs the tests, packed again."""
    root = Path(importlib.util.find_spec("pip").origin).parent
    files = [path for path in root.rglob("*") if path.is_file() and path.suffix not in (".pyc", ".exe")]
    return wheel(folder, "pip", {str(path.relative_to(root.parent)): path.read_bytes() for path in files})


@pytest.fixture
def layout(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "LAYOUT", installed(tmp_path))
    return command.LAYOUT


def hand_over(layout, tmp_path, self_test):
    app = wheel(tmp_path, "app", {"device/__init__.py": "", "device/update.py": self_test})
    releasing.pack([app, pip_wheel(tmp_path)], NEW, KEY, (), layout.from_daemon)
    return read_head(layout.from_daemon.read_bytes().partition(b"\n")[0], [PUBLIC])


def test_a_packed_release_becomes_a_working_environment(layout, tmp_path):
    site = Path(f"lib/python{releasing.this_platform().python}/site-packages")
    (layout.current / site).mkdir(parents=True)
    (layout.current / site / "lgpio.py").symlink_to(environment.SYSTEM_PACKAGES / "lgpio.py")
    manifest = hand_over(layout, tmp_path, f"print('{NEW}')")
    assert "app-1-py3-none-any.whl" in zipfile.ZipFile(layout.from_daemon).namelist()  # so unzip reads it
    Updater(layout, Scripted(layout)).run()
    assert read_record(layout).state == "done", read_record(layout)
    said = subprocess.check_output([layout.current / "bin/python", "-I", "-m", "device.update"], text=True)
    assert said == f"{NEW}\n" and (layout.current / site / "lgpio.py").is_symlink()
    assert sum(path.lstat().st_size for path in (layout.current / site).rglob("*")) < manifest.installed_size


def test_a_release_that_could_not_update_itself_is_never_started(layout, tmp_path):
    hand_over(layout, tmp_path, "import no_such_module")
    speaker = Scripted(layout)
    Updater(layout, speaker).run()
    assert "No module named 'no_such_module'" in read_record(layout).error
    assert not speaker.restarts and not (layout.releases / NEW).exists()


def test_earshots_own_wheel_takes_the_version_and_passes_the_self_test(tmp_path):
    pytest.importorskip("hatchling")
    releasing.own_wheel("7.8.9", tmp_path, tmp_path)
    zipfile.ZipFile(next(tmp_path.glob("earshot_speaker-7.8.9-*.whl"))).extractall(tmp_path / "site")
    argv = [sys.executable, "-m", "device.update", "--self-test"]
    assert subprocess.check_output(argv, cwd=tmp_path / "site", text=True) == "7.8.9\n"


def test_a_new_key_is_private_and_overwrites_none(tmp_path, capsys):
    path = tmp_path / "next.key"
    assert releasing.main(["--new-key", str(path)]) == 0
    assert releasing.main(["--new-key", str(path)]) == 1
    assert capsys.readouterr().out == f"{public_key(read_key_file(path))}\n"
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_slip_in_rotation_is_caught(tmp_path):
    other = new_signing_key()
    (path := tmp_path / "next.key").write_text(key_file(other).decode(), "utf-16", newline="\r\n")
    assert releasing.keys_to_trust([str(path)], KEY) == (public_key(other),)
    assert releasing.keys_to_trust([PUBLIC, public_key(other), PUBLIC], KEY) == (PUBLIC, public_key(other))
    for given, why in [([public_key(other)], "lock out"), ([PUBLIC, KEY], "private"), (["nxt.key"], "takes")]:
        with pytest.raises(UsageError, match=why):
            releasing.keys_to_trust(given, KEY)


def test_a_wrong_call_builds_nothing(tmp_path, capsys):
    (key := tmp_path / "signing.key").write_bytes(key_file(KEY))
    here = releasing.this_platform()
    (tmp_path / f"earshot-1.0.0-{here.machine}-py{here.python}.release").touch()
    for words, why in [
        (["--key", key, "--version", "1.0"], "three numbers"),
        (["--key", key, "--version", "1.0.0"], "exists"),
        (["--key", "/dev/null"], "no signing key"),
    ]:
        assert releasing.main([*map(str, words), "--out", str(tmp_path)]) == 2
        assert why in capsys.readouterr().err


def test_health_is_read_from_the_socket_but_not_through_a_link(tmp_path):
    document = {"version": "1.0.0", "state": "idle", "uptime_s": 3, "problems": [{"code": "x"}], "more": 1}
    server = ControlServer(tmp_path / "state", {"status": lambda _: document})
    assert DaemonClient(tmp_path / "state").health() is None
    server.start()
    try:
        assert DaemonClient(tmp_path / "state").health().codes == {"x"}
        (tmp_path / "control.sock").symlink_to(tmp_path / "state/control.sock")
        assert DaemonClient(tmp_path).health() is None
        document["problems"] = "none"
        assert DaemonClient(tmp_path / "state").health() is None
    finally:
        server.close()


@pytest.mark.parametrize(("new", "state"), [(lambda _: {}, "done"), (dead, "rolled_back")])
def test_the_command_installs_and_reports(layout, tmp_path, monkeypatch, capsys, new, state):
    def systemctl(verb, *_):
        if verb == "start":
            Updater(layout, Scripted(layout, new=new)).run()
        return "inactive"

    monkeypatch.setattr(command, "_systemctl", systemctl)
    monkeypatch.setattr(environment, "build", lambda wheels, target, *_: target.mkdir())
    config = f"--config={layout.config}"
    assert main(["update", config]) == 0 and "none yet" in capsys.readouterr().out
    (tmp_path / "a.release").write_bytes(release())
    assert main(["update", str(tmp_path / "a.release"), config, "--json"]) == int(state != "done")
    shown = json.loads(capsys.readouterr().out)
    assert (shown["state"], shown["version"], shown["trusted_keys"]) == (state, NEW, [PUBLIC])
    assert shown["installed"] == (NEW if state == "done" else "0.1.0")
    assert main(["update", config]) == int(state != "done") and NEW in capsys.readouterr().out


def test_the_command_refuses_at_once_what_the_updater_would(layout, tmp_path, capsys):
    (tmp_path / "old").write_bytes(release("0.0.1"))
    (tmp_path / "forged").write_bytes(release(key=new_signing_key()))
    for name, status, why in [
        ("old", 1, "not newer"),
        ("forged", 1, "not by a key"),
        ("no", 2, "Cannot read"),
    ]:
        assert main(["update", str(tmp_path / name), "--config=/dev/null"]) == status
        assert why in capsys.readouterr().err and not layout.by_hand.exists()


def test_the_command_does_not_wait_for_an_updater_that_has_gone(layout, monkeypatch):
    monkeypatch.setattr(command, "_systemctl", lambda *_: "failed")
    monkeypatch.setattr(command, "POLL_S", 0)
    with pytest.raises(EarshotError, match="has stopped"):
        command._follow(0)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_knows_every_line_of_the_units(tmp_path):
    units = [shutil.copy(unit, tmp_path) for unit in ROOT.glob("systemd/earshot-update.*")]
    done = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", *units], capture_output=True)
    assert len(units) == 2 and done.returncode == 0, done.stderr
