"""The real daemon, in the room, on a disk that takes nothing."""

import json
import os
import socket
import subprocess
import sys
from contextlib import closing

import pytest

from device.system import control as wire
from device.system.control import NoDaemon, request
from tests.formats.support import contents
from tests.power.disk import Disk
from tests.support.daemon import EARSHOT, Daemon, flags
from tests.support.room import Room

NOBODY = 65534


class OnDisk(Daemon):
    """Its temporary files go to that disk too."""

    def __init__(self, room, disk):
        super().__init__(room, disk.path / "state")
        self.argv = [*disk.enter, "env", f"TMPDIR={disk.path}", *EARSHOT]

    def start(self):
        self.room.log.write_text("")
        self._seen = 0
        self.room.start([*self.argv, "run", "--config=/dev/null", *flags(self.settings)], r"\bready\b", 0)
        return self

    def cli(self, *words):
        argv = [*self.argv, *words, "--config=/dev/null", *flags(self.settings)]
        return subprocess.run(argv, env=self.room.env, capture_output=True, text=True, timeout=150)

    def health(self):
        done = self.cli("status", "--json")
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def codes(self):
        return [problem["code"] for problem in self.health()["problems"]]


@pytest.fixture
def room():
    with Room() as room:
        yield room


@pytest.fixture
def disk(tmp_path):
    with closing(Disk(tmp_path / "disk")) as disk:
        yield disk


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.parametrize("when", ["first start", "restart", "running"])
@pytest.mark.parametrize("fault", ["read_only", "full", "out_of_inodes"])
def test_turns_go_on_and_nothing_is_lost(disk, room, plainly, defaults, fault, when):
    daemon, schedule = OnDisk(room, disk), disk.seen / "state/schedule/schedule.json"
    if earlier := when != "first start":
        daemon.start()
        assert daemon.ask(plainly("Set a timer for twenty minutes."))["reply"].startswith("Okay")
        assert daemon.cli("volume", "60").returncode == 0
    if when == "restart":
        room.command.kill()  # which leaves its socket behind
        room.command.wait()
    if when == "running":
        daemon.wait(lambda: settled(disk, fault))
    else:
        getattr(disk, fault)()
        daemon.start()

    turn = daemon.ask(plainly("Set a timer for ten minutes."))
    assert turn["outcome"] == "answered" and turn["loud_s"] > 0.5 and "couldn't save" in turn["reply"]
    assert daemon.cli("volume", "70").returncode == 0
    health = daemon.health()
    assert health["volume"] == 70 and "not_saved" in [problem["code"] for problem in health["problems"]]
    daemon.wait(lambda: ("disk_unwritable" if fault == "read_only" else "disk_low") in daemon.codes())
    assert "Another Earshot" in daemon.cli("run").stderr
    if earlier:
        assert [entry["seconds"] for entry in json.loads(schedule.read_text())["waiting"]] == [1200]
        assert json.loads((disk.seen / "state/state.json").read_text())["volume"] == 60

    disk.mend()
    assert "couldn't" not in daemon.ask(plainly("Set a timer for five minutes."))["reply"]
    kept = [entry["seconds"] for entry in json.loads(schedule.read_text())["waiting"]]
    assert kept == [1200] * earlier + [600, 300] and "not_saved" not in daemon.codes()
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log and not list(disk.seen.rglob("*damaged*"))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["read_only", "full"])
def test_a_mute_reaches_a_full_disk_at_once_and_a_read_only_one_when_it_recovers(disk, room, defaults, fault):
    daemon = OnDisk(room, disk).start()
    daemon.wait(lambda: settled(disk, fault))
    assert daemon.cli("mute").returncode == 0
    assert ("mute_not_saved" in daemon.codes()) == (fault == "read_only")
    if fault == "read_only":
        disk.mend()
        daemon.wait(lambda: not {"mute_not_saved", "disk_unwritable"} & set(daemon.codes()))
    room.command.kill()
    room.command.wait()
    assert daemon.start().health()["muted"]


def settled(disk, fault):
    """The kernel refuses to go read-only while the daemon happens to have a file open for writing."""
    try:
        getattr(disk, fault)()
    except subprocess.CalledProcessError:
        return False
    return True


TRY_TO_CHANGE = """
import pathlib, sys
from device.api.mqtt.pushed_settings import PushedSettings
from device.messages.errors import EarshotError
from device.setup.draft import Draft
from tests.actions.support import House
folder, word = pathlib.Path(sys.argv[1]), sys.argv[2]
house, pushes, draft = House(folder), PushedSettings(folder), Draft(folder / "config.toml", [])
print(house.do("remember", text=f"{word} cat").split(",")[0], *house.it.memory.recall("cat"))
draft.change({"device.name": word})
values = pushes.after({"device.name": word}, False, True)
for save in (draft.save, lambda: pushes.begin(values, [], [], None, True)):
    try:
        save()
    except EarshotError as error:
        print(error.fix)
"""


@pytest.mark.parametrize("fault", ["full", "read_only"])
def test_what_cannot_be_kept_is_refused_and_the_rest_is_still_read(disk, fault):
    def change(word):
        argv = [*disk.enter, sys.executable, "-c", TRY_TO_CHANGE, disk.path / "state", word]
        return subprocess.check_output(argv, text=True).splitlines()

    assert len(change("grey")) == 1
    before = contents(disk.seen / "state")
    getattr(disk, fault)()
    memory, *settings = change("black")
    assert memory == "Sorry grey cat" and ["disk" in fix for fix in settings] == [True, True]
    assert contents(disk.seen / "state") == before


AS_NOBODY = f"""
import os, pathlib, socket, sys
from device.system import control as wire
name, peer = wire.abstract_address(pathlib.Path(sys.argv[1])), socket.socket(socket.AF_UNIX)
os.setuid({NOBODY})
"""
SERVE = """
import pathlib, sys
from device.api.control import ControlServer
ControlServer(pathlib.Path(sys.argv[1]), {"echo": lambda args: args}).start()
print(flush=True)
sys.stdin.read()
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to become another user")
def test_the_spare_socket_is_closed_to_other_users_at_both_ends(disk, tmp_path):
    disk.read_only()
    state = disk.path / "state"
    with subprocess.Popen([*disk.enter, sys.executable, "-c", SERVE, state], **PIPES) as server:
        server.stdout.readline()
        assert request(state, "echo", {"a": 1}) == {"a": 1}
        ask = AS_NOBODY + "peer.connect(name); print(peer.recv(999))"
        assert b"may not use" in subprocess.check_output([sys.executable, "-c", ask, state])

    pose = AS_NOBODY + "peer.bind(name); peer.listen(); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", pose, tmp_path], **PIPES) as stranger:
        stranger.stdout.readline()
        with socket.socket(socket.AF_UNIX) as peer:
            peer.connect(wire.abstract_address(tmp_path))
        with pytest.raises(NoDaemon):
            request(tmp_path, "echo")
