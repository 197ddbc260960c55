import threading
from unittest.mock import Mock

import pytest

from device.actions.base import HouseholdHooks
from device.actions.household import Household
from device.answer.tools.actions import MOST_RUNNING
from device.locales import get_locale
from device.messages.errors import Cancelled, UsageError
from tests.answer.support import Knob, settings_of

FAILED, UNSURE = get_locale("en").say("failed"), get_locale("en").say("unconfirmed")


@pytest.fixture
def hooks():
    return HouseholdHooks(Mock(), Mock(), Mock(), Mock(), Mock())


@pytest.fixture
def household(tmp_path, hooks):
    return Household(settings_of(device={"state_dir": str(tmp_path)}), Knob(), hooks)


def test_a_command_with_an_effect_waits_for_the_end_of_the_turn(speaker):
    one = speaker()
    with pytest.raises(Cancelled):
        one.ask("set the volume to 30", permits=0)
    assert one.volume.level == 50
    assert "30" in one.ask("set the volume to 30")
    assert (one.volume.level, one.steps, one.exchange.kind) == (30, ["may act", "acted"], "command")


def test_a_command_that_only_reads_does_not_wait_or_reach_the_llm(speaker, llm):
    assert "50" in speaker(llm).ask("what is the volume", permits=0)
    assert llm.bodies == []


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_failing_command_is_spoken_of(speaker, language):
    def fail():
        raise UsageError("The disk is full.")

    one = speaker(device={"language": language})
    one.actions.extra["save"] = fail
    assert one.ask("do save").replace(" ", "") == get_locale(language).say("failed").replace(" ", "")


def test_a_bug_in_an_action_is_not_hidden(speaker):
    one = speaker()
    one.actions.extra["bug"] = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        one.ask("do bug")


@pytest.mark.parametrize(
    "limit", [{"llm": {"tool_timeout_s": 0.05}}, {"turn": {"first_audio_timeout_s": 0.05}}]
)
def test_a_hanging_command_may_have_happened_and_hanging_ones_are_bounded(speaker, limit):
    one, release = speaker(**limit), threading.Event()
    one.actions.extra["hang"] = release.wait
    replies = [one.ask("do hang") for _ in range(MOST_RUNNING + 1)]
    release.set()
    assert replies == [UNSURE] * MOST_RUNNING + [FAILED]


def test_stop_ends_the_ringing_but_not_on_a_guess(speaker, household, monkeypatch):
    plain, one, stopped = speaker(), speaker(actions=household.actions), []
    assert (plain.ask("stop"), plain.steps, plain.exchange.closes) == ("", [], True)
    run = household.actions.run
    monkeypatch.setattr(
        household.actions, "run", lambda name, *rest: stopped.append(name) or run(name, *rest)
    )
    with pytest.raises(Cancelled):
        one.ask("stop", permits=0)
    assert (one.ask("never mind"), one.exchange.closes, stopped) == ("", True, [])
    assert (one.ask("stop"), one.exchange.closes, stopped) == ("", True, ["stop_ringing"])


def test_what_leaves_the_microphone_open(speaker, llm):
    one = speaker(llm)
    one.actions.extra["mute"] = lambda: "Muted."
    llm.script += ["Sure, for which city?", "好的，哪个城市？", "Why? Because."]
    flags = []
    for text in ("weather", "天气", "a joke", "do mute"):
        one.ask(text)
        flags.append((one.exchange.expects_reply, one.exchange.closes))
    assert flags == [(True, False), (True, False), (False, False), (False, True)]


def test_repeat_says_all_of_an_interrupted_reply(speaker, llm):
    one, whole = speaker(llm, llm={"history_turns": 0}), "Paris is the capital. It lies on the Seine."
    assert one.ask("do repeat") == get_locale("en").say("nothing_said")
    llm.script.append(whole)
    one.ask("Tell me about Paris", heard="Paris is")
    one.ask("stop")
    assert [one.ask("do repeat"), one.ask("do repeat"), len(llm.bodies)] == [whole, whole, 1]


def test_without_an_llm_the_hint_is_given_once_and_not_for_a_murmur(speaker):
    one = speaker()
    assert one.ask("um") == ""
    one.ask("Who wrote Emma?", heard="")
    assert [one.ask("Who wrote Emma?"), one.ask("Who wrote Emma?")] == [get_locale("en").say("hint"), ""]


def test_without_an_llm_a_fact_answers_before_the_hint(speaker, household):
    household.memory.remember("the keys are in the drawer", told=True)
    one = speaker(facts=household.memory)
    assert one.ask("Where are the keys?") == "You told me: the keys are in the drawer"
    assert one.ask("Where is Rome?") == get_locale("en").say("hint")


def test_erasing_everything_takes_the_facts_and_the_history_from_the_prompt(speaker, household, hooks, llm):
    household.memory.remember("the keys are in the drawer", told=True)
    one = speaker(llm, facts=household.memory, actions=household.actions)
    hooks.erased.side_effect = one.answerer.forget
    one.ask("Where are the keys?")
    assert "drawer" in llm.bodies[0]["messages"][-1]["content"]
    assert one.ask("do forget_everything") and one.ask("yes")
    one.ask("Where are the keys?")
    assert llm.bodies[1]["messages"][1:] == [{"role": "user", "content": "Where are the keys?"}]


@pytest.mark.parametrize("mode", ["wake", "button"])
def test_whoever_woke_it_gets_a_short_answer_in_place_of_the_hint_again(speaker, mode):
    one = speaker(listen={"mode": mode})
    assert [one.ask("Who wrote Emma?") for _ in range(2)] == [
        get_locale("en").say("hint"),
        get_locale("en").say("unknown"),
    ]
    assert one.ask("um") == ""
