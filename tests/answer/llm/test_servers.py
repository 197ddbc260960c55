"""Servers as they really behave: strict about the history, slow to load, and each with its own habits."""

import contextlib
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from device.answer.llm import model, ollama
from device.answer.llm.chat import THINKING_TOKENS, optional_fields
from device.answer.llm.history import SILENCE
from device.answer.llm.probe import probe
from device.answer.llm.responder import HAND_OVER
from device.diagnose.doctor import services
from device.diagnose.doctor.checks import attempt
from device.messages.errors import Cancelled, Fault, ServiceError
from device.settings.providers import PRESETS
from device.settings.schema import LlmSettings
from device.system.workers.threads import Cancel
from tests.answer.llm.test_chat import ask_raw, events
from tests.answer.support import Speaker, clauses_in, settings_of
from tests.system.net.support import WAIT_S, fails, http
from tools.emulators import Call, Reply, wait_until
from tools.emulators.chat import ChatService
from tools.emulators.dialects import DIALECTS, Dialect, calls_of
from tools.emulators.host import Host

QUIETER = Call("set_volume", '{"level": 20}')


def table(name, server, **more):
    server.dialect = DIALECTS[name]()
    # At any other address `openai` means a compatible server, which is sent other fields.
    fields = {"extra_body": {"max_completion_tokens": 300}} if name == "openai" else {}
    return {"provider": name, "url": server.url, "model": "m", "chunk_timeout_s": 30} | fields | more


def doctor(**llm):
    return attempt("llm", services.service_probes(settings_of(llm=llm))["llm"])


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_holds_a_conversation_with_tools(speaker, llm, name):
    one = speaker(llm=table(name, llm))
    calls = [QUIETER, Call("get_volume")]
    llm.script += [Reply("Sure.", calls, "Too loud, then."), Reply("Quieter now.", reasoning="Done."), "Yes."]
    assert (one.ask("Hush a bit"), one.volume.level) == ("Sure. Quieter now.", 20)
    refused = len(llm.refusals)
    assert one.ask("Is it?") == "Yes." and len(llm.refusals) == refused <= 1
    messages = llm.bodies[-1]["messages"][1:]
    assert [m["role"] for m in messages] == ["user", "assistant", "tool", "tool", "assistant", "user"]
    assert [m["content"] for m in messages if m["role"] == "assistant"] == ["Sure.", "Quieter now."]
    if name == "gemini":
        assert "signed" in str(messages[1]["tool_calls"][0]["extra_content"])


@pytest.mark.parametrize(
    ("host", "fields"),
    [
        ("api.groq.com", {"reasoning_effort": "none", "max_completion_tokens": 300}),
        ("api.anthropic.com", {"thinking": {"type": "disabled"}, "max_tokens": 300}),
        (
            "bedrock-runtime.eu-west-1.amazonaws.com",
            {"reasoning_effort": "none", "max_completion_tokens": 300},
        ),
    ],
)
def test_a_vendor_is_known_by_its_host(host, fields):
    assert optional_fields(host, LlmSettings()) == fields


CALLS = [
    QUIETER,
    Call("get_time", ""),
    Call("set_volume", "{oops"),
    Call("no such tool", "[1]"),
    Call(HAND_OVER),
]
TEXTS = [
    "",
    " ",
    "Sure.",
    "Well, it depends. 好的，我看看。",
    "set_volume(level=30)",
    "<tool_call>?",
    "Hm.</think>Yes.",
]
REPLIES = st.builds(
    Reply,
    st.sampled_from(TEXTS),
    st.lists(st.sampled_from(CALLS), max_size=3),
    st.sampled_from(["", "Hm, so."]),
)
TURNS = st.fixed_dictionaries(
    {
        "question": st.sampled_from(["Tell me more", "Is it so?", "what time is it"]),
        "replies": st.lists(REPLIES, max_size=4),
        "breaks_at": st.sampled_from([None, None, None, 0, 1]),  # this request of the turn fails
        "permits": st.sampled_from([None, None, 0, 1, 2]),  # then the person interrupts
        "heard": st.sampled_from([1, 1, 0.5, 0]),  # this share of the reply
        "joins": st.booleans(),
    }
)


@pytest.fixture(scope="module")
def pair():
    with Host("pair", None, *(servers := (ChatService(), ChatService()))):
        yield servers


@pytest.mark.parametrize("name", PRESETS)
@settings(derandomize=True, max_examples=10, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(PRESETS)), st.lists(TURNS, min_size=2, max_size=5))
def test_after_any_turns_the_history_is_accepted_and_holds_what_was_heard(pair, name, other, turns):
    first, second = pair
    fallback = [table(other, second)]
    one = Speaker(llm=table(name, first, strong_model="s", fallback=fallback, context_budget=100_000))
    for server in pair:
        server.refusals.clear()
    heard, last = [], None
    with contextlib.closing(one.answerer):
        for turn in turns:
            _script(pair, turn)
            # The core joins two halves only if no tool has run.
            joins = last.query.id if last and turn["joins"] and not last.rounds else None
            with contextlib.suppress(Cancelled, ServiceError):
                one.ask(turn["question"], joins=joins, permits=turn["permits"], remember=False)
            whole = " ".join(one.clauses)
            said = whole[: round(len(whole) * turn["heard"])].strip()
            heard = [*(heard[:-1] if joins else heard), said]
            one.answerer.remember(last := one.exchange, said)
        for provider in one.answerer.responders.chain.all:  # each server gets the whole history
            _script(pair, {"replies": [], "breaks_at": None})
            exchange = one.answerer.begin(0, "And now?", None)
            assert list(clauses_in(provider.service.answer(exchange, Cancel())))
    for server in pair:
        assert not [said for said in server.refusals if not re.search("reasoning_effort|_kwargs", said)]
        texts = [m["content"] or "" for m in server.bodies[-1]["messages"] if m["role"] == "assistant"]
        assert "".join("".join(texts).replace(SILENCE, "").split()) == "".join("".join(heard).split())


def _script(servers, turn):
    left, count = list(turn["replies"]), iter(range(100))
    for server in servers:

        def respond(body, server=server):
            server.faults.error_after = 0 if next(count) == turn["breaks_at"] else None
            return left.pop(0) if left and server.faults.error_after is None else "That is all."

        server.respond = respond


def test_what_one_vendor_signed_goes_to_no_other_but_its_result_does(speaker, pair):
    first, second = pair
    _script(pair, {"replies": [Reply(calls=[QUIETER]), "Done."], "breaks_at": 2})
    one = speaker(llm=table("gemini", first, fallback=[table("mistral", second)]))
    one.ask("Hush a bit")
    assert one.ask("What did you do?") == "That is all."
    sent = second.bodies[-1]["messages"]
    assert "signed" not in str(sent) and not calls_of(sent) and "volume 20" in sent[1]["content"]


@pytest.mark.parametrize("unable", ["light", "strong"])
def test_a_model_without_tools_answers_and_the_doctor_says_so(speaker, llm, unable):
    llm.without_tools = {unable}
    check = doctor(provider="ollama", url=llm.url, model="light", strong_model="strong")
    assert (check.status, check.code) == ("warn", "no_tools") and f"{unable} takes no tools" in check.detail
    one = speaker(llm, llm={"model": unable})
    assert [one.ask("Hi"), one.ask("Hi")] == ["Hello there."] * 2 and len(llm.refusals) == 2
    assert "No tools" in llm.bodies[-1]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (500, "tools param requires --jinja flag"),
        (404, "No endpoints found that support tool use."),
        (400, '"auto" tool choice requires --enable-auto-tool-choice'),
        (400, "`tool calling` is not supported with this model"),
    ],
)
def test_other_ways_of_refusing_tools(llm, monkeypatch, status, said):
    answer = llm._answer

    async def refusing(request, body):
        return llm._refusal(status, said) if "tools" in body else await answer(request, body)

    monkeypatch.setattr(llm, "_answer", refusing)
    assert doctor(provider="llamacpp", url=llm.url).code == "no_tools"


def test_the_probe_sends_what_a_question_sends(speaker, llm, household):
    own = {"provider": "openai", "url": llm.url, "model": "light", "strong_model": "strong"}
    assert re.fullmatch("light began .*, and strong began .* ms", probe(settings_of(llm=own)).text)
    speaker(llm=own, actions=household).ask("Hi")
    probed, strong, real = (body for body in llm.bodies if "stream_options" not in body)
    assert probed["messages"][0] == real["messages"][0] and strong["model"] == "strong"
    assert probed | {"messages": []} == real | {"messages": []}


def test_the_probe_fails_where_a_question_would(llm):
    own = {"provider": "openai", "url": llm.url, "model": "light"}
    llm.script += ["Fine.", ""]
    assert "llm.strong_model" in doctor(**own, strong_model="strong").fix
    llm.script.append("<think>Hm.</think>")
    assert doctor(**own).status == "fail"

    class NoResults(Dialect):
        def complaints(self, body):
            yield from ["Unknown role tool"] * (body["messages"][-1]["role"] == "tool")

    llm.dialect = NoResults()
    llm.script.append(Reply(calls=[Call("get_time")]))
    assert "Unknown role tool" in doctor(**own).detail


def test_a_full_context_costs_old_turns_and_not_the_answer(speaker, llm):
    one = speaker(llm)
    one.ask("first " * 20)
    llm.context_characters = len(json.dumps(llm.bodies[0]["messages"])) + 450
    assert [one.ask(f"{word} " * 20) for word in ("second", "third", "fourth")] == ["Hello there."] * 3
    assert "first" not in str(llm.bodies[-1]["messages"]) and "third" in str(llm.bodies[-1]["messages"])
    with fails(Fault.BAD_REQUEST, "4096 tokens"):
        one.ask("long " * 700)


@pytest.mark.parametrize("provider", ["ollama", "llamacpp", "openai"])
def test_a_load_outlives_the_turn_that_gave_up(speaker, llm, provider):
    llm.load_s = 0.8
    one = speaker(llm, llm={"provider": provider, "model": "m"}, turn={"first_audio_timeout_s": 0.5})
    with fails(Fault.TIMEOUT, "loading"):
        one.ask("Hi")
    wait_until(lambda: not llm.load_s)
    wait_until(lambda: "llm-load" not in {thread.name for thread in threading.enumerate()})
    assert speaker(llm).ask("Hi") == "Hello there."


def test_a_load_outlives_a_late_cancel_but_only_one_request_waits(speaker, llm, monkeypatch):
    monkeypatch.setattr(model, "LOADING_AFTER_S", 0)
    llm.load_s, answerer = 100, speaker(llm).answerer
    with ThreadPoolExecutor() as threads:
        for count in (1, 2, 3):
            cancel = Cancel()
            asking = threads.submit(list, answerer.stream(answerer.begin(count, "Hi", None), cancel))
            wait_until(lambda count=count: len(llm.bodies) == count)
            cancel.fire()
            assert isinstance(asking.exception(WAIT_S), Cancelled)
    wait_until(lambda: llm.abandoned == 2)
    answerer.close()
    wait_until(lambda: llm.abandoned == 3)


def test_ollama_is_loaded_at_the_start_and_kept_loaded(speaker, llm, monkeypatch):
    monkeypatch.setattr(ollama, "RENEW_S", 0.01)
    llm.load_s, one = 0.05, speaker(llm, llm={"provider": "ollama", "model": "m"})
    one.answerer.warm()
    wait_until(lambda: len(llm.loads) > 2)
    assert llm.loads[-1] == {"model": "m", "keep_alive": "10m"} and not llm.load_s and not llm.bodies
    one.answerer.close()
    wait_until(lambda: "llm-load" not in {thread.name for thread in threading.enumerate()})


@pytest.mark.parametrize("text", ["It opened in 1889. It is tall.", "Built in 1998.", "好的。它很高"])
def test_a_reply_with_no_finish_reason_is_whole(speaker, llm, text):
    llm.script += [Reply(calls=[QUIETER], finish_reason=""), Reply(text, finish_reason="")]
    one = speaker(llm)
    assert one.ask("Hm?").replace(" ", "") == text.replace(" ", "")
    assert one.volume.level == 20 and not one.exchange.problem


def test_streams_that_differ_in_other_ways():
    def call(name, arguments):
        delta = {"tool_calls": [{"index": 0, "function": {"name": name, "arguments": arguments}}]}
        return {"delta": delta, "finish_reason": "tool_calls"}

    calls = ask_raw(http(events(call("a", '{"n":1}'), call("a", '{"n":2}'), call("b", "")) + b"data: [DONE]"))
    assert [(one.name, one.arguments) for one in calls] == [("a", '{"n":1}'), ("a", '{"n":2}'), ("b", "{}")]
    assert ask_raw(http(events({"delta": {"refusal": "No."}}) + b"data: [DONE]")) == ["No."]


def test_groqs_failed_generation_is_run(speaker, llm):
    error = {"code": "tool_use_failed", "failed_generation": '<function=set_volume{"level": "20"}</function>'}
    llm.dialect.error_body = lambda _: {"error": error}
    llm.dialect.complaints = lambda body: iter(["sloppy"] * (len(llm.bodies) == 1))
    one = speaker(llm)
    assert (one.ask("Hush"), one.volume.level) == ("Hello there.", 20)
    (call,) = ask_raw(http(b"data: %s\n\n" % json.dumps({"error": error}).encode()))
    assert call.arguments == error["failed_generation"]


@pytest.mark.parametrize(
    "said", ["Request contains an invalid argument.", "Bad reasoning_effort", "Error 1210"]
)
def test_a_vague_refusal_of_no_thinking_is_met_with_little_thinking(speaker, llm, said):
    llm.efforts, llm.dialect.error_body = ["low"], lambda _: {"error": {"message": said}}
    one = speaker(llm)
    assert [one.ask("Hi"), one.ask("Hi")] == ["Hello there."] * 2
    assert [body["reasoning_effort"] for body in llm.bodies] == ["none", "low", "low"]
    assert llm.bodies[-1]["max_tokens"] == 300 + THINKING_TOKENS


@pytest.mark.parametrize(
    "text", ["It opened in 1998.", "Yes. Ask for plan B.", "It is about 330,", "温度是25度"]
)
def test_held_text_is_spoken_during_a_stall(speaker, llm, monkeypatch, text):
    monkeypatch.setattr(model, "PAUSE_S", 0.05)
    llm.script.append(Reply(text, stall_s=1000))
    answerer, said = speaker(llm, llm={"chunk_timeout_s": 600}).answerer, ""
    with contextlib.closing(answerer.stream(answerer.begin(1, "Hm?", None), Cancel())) as stream:
        while said != text:
            said = f"{said} {next(clauses_in(stream))}".strip()
        assert llm.open_connections and not llm.abandoned  # the reply has not ended


def test_a_whole_sentence_is_spoken_before_a_failure(speaker, llm):
    llm.respond, llm.faults.no_end_marker = lambda body: "It opened in 1998.", True
    one = speaker(llm)
    with fails(Fault.BAD_REPLY):
        one.ask("Hm?")
    assert one.clauses == ["It opened in 1998."]


def test_a_stall_as_long_as_the_setting_is_waited_out(speaker, llm, monkeypatch):
    monkeypatch.setattr("device.answer.build.PAUSE_S", 30)  # the margin, so that a busy machine passes
    llm.script.append(Reply("It opened in 1998.", stall_s=0.2))
    assert speaker(llm, llm={"chunk_timeout_s": 0.2}).ask("When?") == "It opened in 1998."


@pytest.mark.parametrize("dropping", [set(), {"light"}, {"strong"}, {"light", "strong"}])
def test_a_chat_template_that_drops_the_tools_is_found_out(llm, dropping):
    llm.dropping_tools = dropping
    check = doctor(provider="llamacpp", url=llm.url, model="light", strong_model="strong")
    assert (check.status, check.code == "no_tools") == (("warn", True) if dropping else ("ok", False))
    assert not dropping or f"{' and '.join(sorted(dropping))} takes no tools" in check.detail


def test_a_server_that_will_not_count_tokens_still_passes(llm):
    llm.unknown_fields = {"stream_options"}
    assert doctor(provider="llamacpp", url=llm.url).status == "ok"
