import errno
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from device.settings.schema import HelpSettings, MqttSettings
from tests.actions.support import House


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"\xff" * len(data)])
def test_damaged_files_are_set_aside_and_it_goes_on(house, damage):
    house.do("remember", text="the cat is grey")
    house.do("set_timer", seconds=5)
    damaged = {path: damage(data) for path, data in house.files().items()}
    for path, data in damaged.items():
        path.write_bytes(data)
    house.restart()
    assert (house.it.memory.recall("cat"), house.do("get_timers")) == ([], "You have no timers.")
    assert house.files() == {Path(f"{path}.damaged-1"): data for path, data in damaged.items()}
    house.do("remember", text="the cat is black")
    assert house.it.memory.recall("cat") == ["the cat is black"]


def test_a_later_releases_database_is_left_alone(house):
    house.do("remember", text="the cat is grey")
    with closing(sqlite3.connect(house.folder / "memory/memory.db")) as db:
        db.execute("PRAGMA user_version = 2")
    before = house.files()
    assert house.do("remember", text="more").startswith("Sorry")
    assert house.files() == before


def test_a_full_disk_is_admitted_and_the_timer_is_saved_once_there_is_room(house, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    house.do("set_timer", seconds=60, name="rice")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "couldn't save" in house.do("set_timer", seconds=5, name="egg")
        assert house.wait(5) == ["Your egg timer is done."]
    house.wait(1)
    assert len(house.reboot(60)) == 2


def test_with_no_state_folder_at_all_timers_still_ring(tmp_path):
    (tmp_path / "file").touch()
    house = House(tmp_path / "file/state")
    assert "couldn't save" in house.do("set_timer", seconds=5)
    assert house.wait(5)
    assert house.do("remember", text="x") == "Sorry, I can't write to my storage."


def test_version_1_files_still_open(tmp_path):
    shutil.copytree(Path(__file__).with_name("samples"), tmp_path, dirs_exist_ok=True)
    house = House(tmp_path, help=HelpSettings(enabled=True), mqtt=MqttSettings(url="mqtt://unused.invalid"))
    assert house.do("get_timers") == "Your pasta timer has 10 minutes left."
    assert house.do("get_alarms") == "An alarm rings on weekdays at 7 AM."
    assert house.it.memory.recall("钥匙在哪") == ["钥匙在抽屉里"]
    assert house.it.memory.context("keys", 999).endswith("- name: Sam\n- my keys are in the drawer")
    house.it.help.tick()
    assert house.published[0][1]["state"] == "calling"
