import os
import time
from math import inf
from zoneinfo import ZoneInfo

import pytest

from device.actions.matching import NEAR_ENOUGH, likeness
from device.actions.schedule.entries import system_now
from device.actions.schedule.selection import MOST_OF_A_KIND
from tests.actions.support import House

PASTA, DAY = ["Your pasta timer is done."], 86400


def test_timers_ring_in_turn_until_stopped_even_across_a_restart(house):
    assert (
        house.do("set_timer", seconds=90, name="the pasta timer")
        == "Okay, pasta timer set for 1 minute and 30 seconds."
    )
    house.do("set_timer", seconds=300)
    assert house.wait(89) == [] and house.events.empty()
    assert house.it.timers.tick() == 1
    assert house.wait(1) == PASTA and house.events.get_nowait() == "ringing"
    house.restart()
    assert house.wait(210) == [*PASTA, "Your 5 minute timer is done."]
    assert house.do("stop_ringing") == house.do("stop_ringing") == ""
    assert house.reboot(60) == [] and house.announced == []
    assert house.it.timers.tick() == inf


def test_pausing_holds_the_time_over_a_reboot(house):
    house.do("set_timer", seconds=100, name="pasta")
    house.do("set_timer", seconds=9 * DAY, name="dough")
    house.wait(40)
    assert house.do("pause_timer") == "Which one? You have the pasta timer and the dough timer."
    assert "with 1 minute left" in house.do("pause_timer", name="paster")
    assert house.reboot(DAY) == []
    assert house.do("get_timers", name="pasta") == "Your pasta timer is paused, with 1 minute left."
    house.do("resume_timer")
    assert (house.wait(59), house.wait(1)) == ([], PASTA)


@pytest.mark.parametrize(
    ("said", "known", "same"),
    [
        *[("egg", "eggs", True), ("boiled eggs", "eggs", True), ("mum", "call mum", True)],
        *[("twenty-five minutes", "25 minute", True), ("十五分钟", "15分钟", True), ("面", "煮面", True)],
        *[("five minute", "15 minute", False), ("5分钟", "15分钟", False), ("call Tom", "call mum", False)],
        *[("rice", "pasta", False), ("???", "", False), ("5 hour", "5 minute", False)],
    ],
)
def test_names(said, known, same):
    assert (likeness(said, known) >= NEAR_ENOUGH) == same


def test_mistakes_are_sentences_and_change_nothing(house):
    assert house.do("cancel_timer", all=True) == "You have no timers."
    assert house.do("snooze") == "Nothing is ringing."
    for seconds in (0, -5, 10**18):
        assert house.do("set_timer", seconds=seconds).startswith("Sorry")
    assert house.do("set_reminder", text="x") == "When should I remind you?"
    assert "too long" in house.do("set_reminder", text="x" * 999, seconds=5)
    assert "has passed" in house.do("set_alarm", hour=9, minute=0, day="today")
    assert house.files() == {}
    for _ in range(MOST_OF_A_KIND):
        house.do("set_timer", seconds=60)
    assert "Cancel one first" in house.do("set_timer", seconds=60)
    assert "can't find" in house.do("cancel_timer", name="rice")
    assert house.do("cancel_timer") == "Okay, I cancelled the 1 minute timer."
    assert house.do("cancel_timer", all=True) == f"Okay, I cancelled {MOST_OF_A_KIND - 1} timers."


@pytest.mark.parametrize("jump", [-400 * DAY, -30, 3600, 400 * DAY])
def test_a_timer_ignores_a_jump_and_a_later_reboot_uses_the_new_date(house, jump):
    house.do("set_timer", seconds=600, name="pasta")
    house.restart()
    assert house.change(wall=house.now.wall + jump) == []
    assert house.reboot(100) == []
    assert house.change(wall=house.now.wall + jump) == []
    assert (house.wait(499), house.wait(1)) == ([], PASTA)


def test_an_old_date_at_boot_neither_stretches_a_timer_nor_outlasts_its_correction(house):
    house.do("set_timer", seconds=600, name="pasta")
    true = house.now.wall + 200
    assert house.reboot(-30 * DAY, synced=False) == []
    assert "9 minutes and 40 seconds" in house.do("get_timers")
    assert house.change(wall=true, synced=True) == []
    assert (house.wait(399), house.wait(1)) == ([], PASTA)


def test_what_fell_due_while_off_rings_if_recent_and_is_otherwise_told_once(house):
    house.do("set_reminder", text="call mum", seconds=60)
    house.do("set_timer", seconds=7000, name="pasta")
    assert house.reboot(7200) == PASTA
    assert house.reboot(10) == PASTA
    assert house.announced == [("You missed your reminder, call mum.", False)]
    assert house.wait(1800) == []
    assert house.announced[1:] == [("You missed your pasta timer.", False)]


@pytest.mark.parametrize(
    ("args", "due"),
    [
        ({"hour": 7, "minute": 5}, "tomorrow at 7:05 AM"),
        ({"hour": 7, "either_half": True}, "today at 7 PM"),
        ({"hour": 12, "either_half": True}, "today at 12 PM"),
        ({"hour": 11, "day": "tomorrow"}, "tomorrow at 11 AM"),
        ({"hour": 7, "either_half": True, "day": "tomorrow"}, "tomorrow at 7 AM"),
        ({"hour": 7, "either_half": True, "repeat": "daily"}, "every day at 7 AM"),
        ({"hour": "19", "name": None, "either_half": True}, "today at 7 PM"),
    ],
)
def test_which_time_is_meant(house, args, due):
    assert house.do("set_alarm", **args) == house.do("set_alarm", **args) == f"Okay, your alarm rings {due}."
    assert house.do("get_alarms") == f"An alarm rings {due}."


def test_a_weekday_alarm_skips_the_weekend_snoozes_and_outlives_a_cancel_while_ringing(house):
    house.do("set_alarm", hour=7, minute=0, repeat="weekdays")
    assert house.wait_until("2026-12-26 07:00") == house.wait_until("2026-12-27 07:00") == []
    assert house.wait_until("2026-12-28 07:00") == ["It's your 7 AM alarm."]
    assert house.do("snooze") == "Okay, I'll ring again in 9 minutes."
    assert (house.wait(539), len(house.wait(1))) == ([], 1)
    house.do("cancel_alarm")
    assert house.wait(1) == []
    assert house.reboot(3 * DAY) == ["It's your 7 AM alarm."]  # Thursday, 7:09
    house.do("stop_ringing")
    assert "can't find" in house.do("cancel_alarm", hour=19)
    assert "cancelled" in house.do("cancel_alarm", hour=7, either_half=True)
    assert house.do("get_alarms") == "You have no alarms."


@pytest.mark.parametrize(("eve", "hours"), [("2026-03-28", [4.5, 27.5]), ("2026-10-24", [4.5, 29.5])])
def test_a_skipped_or_doubled_time_rings_once(tmp_path, eve, hours):
    house, rang = House(tmp_path, at=f"{eve} 22:00"), []
    house.do("set_alarm", hour=2, minute=30, repeat="daily")
    for step in range(1, 70):
        if house.wait(1800):
            rang.append(step / 2)
            house.do("stop_ringing")
    assert (rang, house.announced) == (hours, [])


def test_an_alarm_follows_a_change_of_zone(house):
    house.do("set_reminder", text="take the pills", hour=12)
    house.change(zone=ZoneInfo("Europe/London"))
    assert house.do("get_reminders") == "Today at 12 PM: take the pills."
    assert (house.wait(7200), house.wait(3600)) == ([], ["Here's your reminder: take the pills."])


def test_the_system_zone_is_read_afresh(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC0")
        utc = system_now().local
        patch.setenv("TZ", "CST-8")
        assert round((system_now().local - utc).total_seconds() / 3600) == 8
    time.tzset()


def test_an_alarm_set_under_a_wrong_date_moves_with_the_correction(house):
    true = house.now.wall
    house.reboot(-30 * DAY, synced=False)
    house.do("set_alarm", hour=7, minute=0)
    assert house.change(wall=true, synced=True) == [] and house.announced == []
    assert house.wait_until("2026-12-26 07:00")


def test_waiting_writes_nothing(house, monkeypatch):
    house.do("set_timer", seconds=9 * DAY)
    house.do("set_alarm", hour=7, minute=0, day="tomorrow")
    monkeypatch.setattr(os, "fsync", lambda _: pytest.fail("it wrote"))
    assert not any(house.wait(600) for _ in range(100))


def test_the_daemon_rings_what_another_process_set(tmp_path):
    daemon = House(tmp_path, clock=system_now)
    daemon.it.start()
    try:
        for _ in range(2):  # by the second time it is surely asleep
            House(tmp_path, clock=system_now).do("set_timer", seconds=1, name="pasta")
            assert daemon.events.get(timeout=30) == "ringing" and daemon.it.timers.ringing() == PASTA
            House(tmp_path, clock=system_now).do("stop_ringing")
            assert daemon.events.get(timeout=30) == "ringing" and daemon.it.timers.ringing() == []
    finally:
        daemon.it.close()


def test_chinese(tmp_path):
    house = House(tmp_path, "zh")
    assert house.do("set_timer", seconds=120, name="煮面") == "好的，煮面计时两分钟。"
    assert house.do("set_alarm", hour=2, minute=0, either_half=True) == "好的，闹钟定在今天下午两点整。"
    assert house.do("set_reminder", text="吃药。", seconds=120) == "好的，两分钟后提醒你吃药。"
    assert house.wait(120) == ["煮面计时器时间到了。", "提醒你，吃药。"]
    assert house.do("cancel_reminder", text="吃药") == "好的，已取消“吃药”的提醒。"
