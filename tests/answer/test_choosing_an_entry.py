"""Commands that name one of several things, through the real grammar and the real actions."""

import pytest

from tests.actions.support import House

TIMERS = ["set a five minute timer", "set a five minute pasta timer", "set an egg timer for ten minutes"]
ALARMS = ["wake me at 7 a.m.", "wake me at 7:30 a.m.", "set a gym alarm for 7 a.m.", "wake me at 7 p.m."]
REMINDERS = ["remind me to call Ann in ten minutes", "remind me to stop the oven in an hour"]
CHINESE = ["倒计时五分钟", "设一个十分钟的煮面计时器"]


@pytest.fixture
def after(speaker, tmp_path):
    def after(commands):
        language = "en" if commands[0].isascii() else "zh"
        house = House(tmp_path, language)
        one = speaker(actions=house.it.actions, device={"language": language})
        for command in commands:
            one.ask(command)
        return one, house

    return after


@pytest.mark.parametrize(
    ("commands", "command", "answer", "reply"),
    [
        (TIMERS, "cancel the timer", "The pasta one.", "cancelled the pasta timer"),
        (TIMERS, "cancel the timer", "Um, eggs, please", "cancelled the egg timer"),
        (TIMERS, "cancel the timer", "The pastor won.", "cancelled the pasta timer"),
        (TIMERS, "cancel the timer", "the five minute timer", "cancelled the 5 minute timer"),
        (TIMERS, "pause the timer", "the second one", "the pasta timer is paused"),
        (TIMERS, "add two minutes to the timer", "the egg timer", "egg timer now has 12 minutes left"),
        (TIMERS, "cancel the timer", "pause the egg timer", "the egg timer is paused"),
        (TIMERS, "cancel the timer", "set a five minute timer", "timer set for 5 minutes"),
        (TIMERS, "cancel the timer", "is the pasta ready", "I can only help"),
        (ALARMS, "cancel the alarm", "seven thirty", "cancelled the 7:30 AM alarm"),
        (ALARMS, "cancel the alarm", "the 7 a.m. one", "cancelled the 7 AM alarm"),
        (ALARMS, "cancel the alarm", "gym", "cancelled the gym alarm"),
        (ALARMS, "cancel my seven o'clock alarm", "7 PM", "cancelled the 7 PM alarm"),
        (ALARMS, "cancel the alarm", "seven", "I can only help"),
        (REMINDERS, "cancel the reminder", "the oven one", "stop the oven"),
        (REMINDERS, "cancel the reminder", "both", "call Ann. Okay, I cancelled the reminder, stop the oven"),
        (CHINESE, "取消计时器", "煮面的那个", "已取消煮面计时器"),
        (CHINESE, "取消计时器", "五分钟的", "已取消5分钟的计时器"),
        (CHINESE, "取消计时器", "定五分钟计时器", "计时5分钟"),
    ],
)
def test_a_bare_answer_picks_one_and_other_speech_does_not(after, commands, command, answer, reply):
    one, _ = after(commands)
    assert one.ask(command).startswith(("Which one?", "哪一个？")) and one.exchange.expects_reply
    assert reply in one.ask(answer)


def test_the_question_outlasts_a_repeat_but_nothing_else(after):
    one, _ = after([*TIMERS, "cancel the timer", "say that again"])
    assert "cancelled" in one.ask("pasta")
    one.ask("cancel the timer")
    assert one.ask("stop") == "" and "cancelled" not in one.ask("egg")


def test_time_is_added_to_a_timer_that_runs_is_paused_or_rings(after):
    one, house = after(["set a timer for ten minutes"])
    house.wait(60)
    assert "has 14 minutes left" in one.ask("add five minutes to the timer")
    one.ask("pause the timer")
    one.ask("add a minute to the timer")
    assert house.wait(3600) == [] and "15 minutes left" in one.ask("resume the timer")
    assert house.wait(900)
    assert "has 2 minutes left" in one.ask("add two minutes to the timer")
    assert (house.wait(119), len(house.wait(1))) == ([], 1)
    assert "again in 10 minutes" in one.ask("snooze for ten minutes")
    assert (house.wait(599), len(house.wait(1))) == ([], 1)
    assert "must be between" in house.do("extend_timer", seconds=-5)


def test_tomorrow_at_five_is_dawn_only_for_an_alarm(after):
    one, _ = after(["what time is it"])
    assert "5 PM" in one.ask("remind me tomorrow at 5 to pay the rent")
    assert "5 AM" in one.ask("wake me tomorrow at 5")
