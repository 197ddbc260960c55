import pytest

from device.answer.stream import Fallback
from device.messages.errors import Fault, ServiceError
from device.system.workers.threads import Cancel
from tools.emulators import Call, Cloud, Reply
from tools.emulators.homeassistant import HomeAssistant, Says


@pytest.fixture
def other():
    with Cloud() as cloud:
        cloud.chat.respond = lambda body: "From the other."
        yield cloud.chat


@pytest.fixture
def home():
    with HomeAssistant() as home:
        yield home


def behind(chat):
    return {"fallback": [{"provider": "openai", "url": chat.url}]}


@pytest.mark.parametrize("status", [401, 402, 429, 500])
def test_the_next_model_answers_with_the_history_and_the_first_is_left_alone(speaker, llm, other, status):
    one = speaker(llm, llm=behind(other) | {"api_key": "only-for-the-first"})
    assert one.ask("Who are you?") == "Hello there." and not other.requests
    llm.faults.refuse = status
    assert one.ask("And then?") == "From the other."
    assert [message["role"] for message in other.bodies[0]["messages"]][1:] == ["user", "assistant", "user"]
    assert "Authorization" not in other.requests[-1].headers
    asked = len(llm.requests)
    assert one.ask("And now?") == "From the other." and len(llm.requests) == asked


def test_a_frozen_model_is_given_up(speaker, llm, other):
    llm.faults.freeze = True
    one = speaker(llm, llm=behind(other), turn={"first_audio_timeout_s": 1.5})
    assert one.ask("Who are you?") == "From the other."
    assert one.answerer.responders.chain.first.error.fault == Fault.TIMEOUT


def test_when_all_fail_the_first_reason_is_given_and_they_are_tried_again(speaker, llm, other):
    llm.faults.refuse, other.faults.refuse = 401, 500
    one = speaker(llm, llm=behind(other))
    with pytest.raises(ServiceError) as caught:
        one.ask("Who are you?")
    assert caught.value.fault == Fault.KEY_REFUSED
    other.faults.refuse = None
    assert one.ask("Who are you?") == "From the other."


def test_no_model_starts_over_once_words_have_gone_to_the_voice(speaker, llm, other):
    llm.respond, llm.faults.error_after = lambda body: "The first part is here. And the rest", 8
    with pytest.raises(ServiceError):
        speaker(llm, llm=behind(other)).ask("Who are you?")
    llm.faults.error_after = 1
    answerer = speaker(llm, llm=behind(other)).answerer
    with pytest.raises(ServiceError):  # as the consumer does once a voice has had a fragment
        stream = answerer.stream(answerer.begin(1, "Who?", None), Cancel())
        raise next(item.error for item in stream if isinstance(item, Fallback))
    assert not other.requests


def test_a_tool_that_has_run_is_not_asked_for_again(speaker, llm, other):
    def respond(body):
        if body["messages"][-1]["role"] == "tool":
            llm.faults.error_after = 0
        return Reply(calls=[Call("set_volume", '{"level": 30}')])

    llm.respond = respond
    one = speaker(llm, llm=behind(other))
    assert "30" in one.ask("Make it suitable for the night.")
    assert one.steps.count("acted") == 1 and not other.requests
    assert one.ask("Who are you?") == "From the other."


def test_a_command_that_home_assistant_may_have_obeyed_goes_to_nobody_else(speaker, home, other):
    home.script.append(Says(hang_up=True))
    one = speaker(llm={"provider": "homeassistant", "url": home.url, "api_key": "token"} | behind(other))
    assert "no confirmation" in one.ask("Open the garage.")
    assert len(home.bodies) == 1 and not other.requests


def test_home_assistant_and_a_model_stand_in_for_each_other(speaker, home, llm, other):
    table = {"provider": "homeassistant", "url": home.url, "api_key": "token"}
    llm.faults.refuse = 500
    assert speaker(llm, llm={"fallback": [table]}).ask("Light on.") == "Turned on the light"
    home.faults.refuse = 401
    assert speaker(llm=table | behind(other)).ask("Light on.") == "From the other."
    assert len(home.bodies) == 1
