"""SIGKILL at a random moment loses nothing that was acknowledged."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest

from device.actions.schedule.entries import system_now
from device.api.control import ControlServer
from device.api.mqtt.commands import CommandDeduplicator
from device.settings.load import load
from device.system.mqtt.messages import CommandMessage
from device.system.store.database import Database
from device.system.store.files import write_atomically
from device.system.store.state import StateFile
from tests.actions.support import House

WRITERS = 6


def run_and_kill(folder, first, after_s):
    """The numbers that each writer had acknowledged."""
    command, acknowledged = (
        [sys.executable, "-m", "tests.power.writers", folder, str(first)],
        defaultdict(list),
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parents[2]) as child:
        try:
            for name, number in map(str.split, child.stdout):
                acknowledged[name].append(int(number))
                if len(acknowledged) == WRITERS and child.returncode is None:
                    time.sleep(after_s)
                    child.kill()
                    child.wait()
        finally:
            child.kill()
    assert child.returncode == -signal.SIGKILL
    return acknowledged


def unfinished(folder):
    return {*folder.rglob(".*.part"), *folder.rglob("*-journal")}


@pytest.mark.parametrize("kills", [3, pytest.param(200, marks=[pytest.mark.slow, pytest.mark.timeout(1800)])])
def test_nothing_acknowledged_is_lost(tmp_path, kills):
    chance, facts, in_mid_write, changes = random.Random(0), set(), 0, 0
    for kill in range(1, kills + 1):
        before = unfinished(tmp_path)
        acknowledged = run_and_kill(tmp_path, 100_000 * kill, chance.uniform(0, 0.05))
        in_mid_write += bool(unfinished(tmp_path) - before)
        changes += sum(map(len, acknowledged.values()))
        last = {name: numbers[-1] for name, numbers in acknowledged.items()}

        loaded = load(tmp_path / "etc/config.toml", [f"device.state_dir={tmp_path}"], {})
        found = {"settings": loaded.settings.device.name, "pushed": loaded.settings.llm.model}
        for name, value in (found | {"values": StateFile(tmp_path).get("count")}).items():
            assert int(value) - last[name] in (0, 1), name  # the one under way may have landed
        house = House(tmp_path, clock=system_now)
        assert f"pot {last['timers']} timer" in house.do("get_timers")
        facts |= {f"fact {n}" for n in acknowledged["memory"]}
        assert facts <= set(house.it.memory.everything())
        assert house.it.memory.recall(f"fact {last['memory']}") == [f"fact {last['memory']}"]
        ledger = CommandDeduplicator(tmp_path)
        assert all(ledger.take(CommandMessage(n, "say"), False) for n in acknowledged["commands"][-20:])
        if len(facts) > 300:  # before the memory is full and makes room
            house.it.memory.erase()
            facts.clear()
        assert not list(tmp_path.rglob("*damaged*"))

    print(f"{kills} kills, {in_mid_write} in mid-write, {changes} acknowledged changes")
    assert in_mid_write >= kills // 10


def test_drafts_do_not_pile_up(tmp_path):
    for folder in (tmp_path, tmp_path / "schedule"):
        folder.mkdir(exist_ok=True)
        (folder / ".left.part").touch()
    with closing(ControlServer(tmp_path, {})) as server:
        server.start()
        House(tmp_path).do("set_timer", seconds=5)
    assert not unfinished(tmp_path)


def test_what_a_kill_cannot_show_the_syncs_and_their_order(tmp_path, monkeypatch):
    def sync(descriptor):
        path = Path(os.readlink(f"/proc/self/fd/{descriptor}"))
        seen.append(("folder" if path == tmp_path else path.read_bytes(), (tmp_path / "a").read_bytes()))

    seen = []
    write_atomically(tmp_path / "a", b"old")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        write_atomically(tmp_path / "a", b"new")
    assert seen == [(b"new", b"old"), ("folder", b"new")]
    database = Database(tmp_path / "db", "CREATE TABLE t (a)", 1)
    assert database.write(lambda db: db.execute("PRAGMA synchronous").fetchone()) == (3,)
