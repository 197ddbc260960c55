import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from device.answer.llm.chat import ChatClient, optional_fields
from device.answer.llm.chat_reply import ToolCall
from device.messages.errors import Cancelled, Fault, UsageError
from device.settings.load import load
from device.settings.schema import LlmSettings, NetworkSettings
from device.system.workers.threads import Cancel
from tests.system.net.support import KEY, WAIT_S, fails, http, raw_server, replies
from tools.emulators import Call, Cloud, Reply, wait_until

QUESTION = [{"role": "user", "content": "Hi?"}]
TOOLS = [{"type": "function", "function": {"name": "volume", "parameters": {"type": "object"}}}]


@pytest.fixture
def server():
    with Cloud() as cloud:
        cloud.chat.key = KEY
        yield cloud.chat


def client(url, **settings):
    return closing(
        ChatClient(
            LlmSettings(provider="openai", url=url, api_key=KEY, **{"chunk_timeout_s": WAIT_S} | settings),
            NetworkSettings(),
        )
    )


def ask(url, first_timeout_s=WAIT_S, cancel=None, **settings):
    with client(url, **settings) as chat:
        return list(chat.stream(QUESTION, TOOLS, cancel or Cancel(), first_timeout_s))


def ask_raw(answer):
    with raw_server(replies(answer)) as address:
        return ask(f"http://{address}")


def events(*choices):
    return b"".join(b"data: %s\n\n" % json.dumps({"choices": [choice]}).encode() for choice in choices)


@pytest.mark.parametrize("split", [None, 1])
def test_text_then_tool_calls_and_no_reasoning(server, split):
    server.faults.split_bytes = split
    server.script.append(
        Reply("好的 ok", [Call("volume", '{"level": 5}'), Call("time", "")], reasoning="Hmm.")
    )
    calls = [ToolCall("call_1_0", "volume", '{"level": 5}'), ToolCall("call_1_1", "time", "{}")]
    assert ask(server.url) == ["好", "的", " ok", *calls]
    assert (server.bodies[0]["messages"], server.bodies[0]["tools"]) == (QUESTION, TOOLS)


def test_a_token_comes_at_once_and_leaving_stops_the_server(server):
    server.script.append(Reply("One two", token_s=100))
    with client(server.url) as chat:
        stream = chat.stream(QUESTION, [], Cancel(), WAIT_S)
        assert next(stream) == "One"
        stream.close()
        wait_until(lambda: server.abandoned == 1)


@pytest.mark.parametrize("stage", ["head", "body"])
def test_cancel_wakes_the_reader(server, stage):
    server.faults.freeze, cancel = stage == "head", Cancel()
    server.script.append(Reply("Late", first_token_s=100))
    with ThreadPoolExecutor() as threads:
        asking = threads.submit(ask, server.url, 100, cancel)
        wait_until(lambda: server.requests if stage == "head" else server.bodies)
        cancel.fire()
        assert isinstance(asking.exception(WAIT_S), Cancelled)


def test_reasoning_is_not_a_first_token(server):
    server.script.append(Reply("Late", reasoning="hm " * 300, token_s=0.01))
    with fails(Fault.TIMEOUT):
        ask(server.url, first_timeout_s=0.2)


def test_the_first_token_and_the_gaps_have_their_own_timeouts(server):
    server.script.append(Reply("One two", first_token_s=0.2, token_s=100))
    with client(server.url, chunk_timeout_s=0.05) as chat:
        stream = chat.stream(QUESTION, [], Cancel(), 100)
        assert next(stream) == "One"
        with fails(Fault.TIMEOUT):
            next(stream)


@pytest.mark.parametrize(
    ("name", "value", "fault", "words"),
    [
        ("refuse", 401, Fault.KEY_REFUSED, r"llm\.api_key"),
        ("refuse", 402, Fault.NO_CREDIT, "credit"),
        ("refuse", 429, Fault.RATE_LIMITED, "429"),
        ("refuse", 503, Fault.SERVER_ERROR, "503"),
        ("redirect", "/v1/elsewhere", Fault.BAD_REQUEST, "redirect"),
        ("no_end_marker", True, Fault.BAD_REPLY, "without finishing"),
        ("error_after", 1, Fault.SERVER_ERROR, "broke down"),
    ],
)
def test_faults(server, name, value, fault, words):
    setattr(server.faults, name, value)
    with fails(fault, words):
        ask(server.url)
    assert len(server.requests) == 1


def test_running_out_of_tokens_keeps_text_but_runs_no_call(server):
    server.script += [
        Reply("Long", finish_reason="length"),
        Reply(calls=[Call("a", "{")], finish_reason="length"),
    ]
    assert ask(server.url) == ["Long"]
    with fails(Fault.BAD_REPLY, r"llm\.max_tokens"):
        ask(server.url)


@pytest.mark.parametrize(
    ("host", "fields"),
    [
        ("api.openai.com", {"reasoning_effort": "none", "max_completion_tokens": 300}),
        ("api.deepseek.com", {"thinking": {"type": "disabled"}, "max_tokens": 300}),
        ("dashscope.aliyuncs.com", {"enable_thinking": False, "max_tokens": 300}),
    ],
)
def test_each_vendor_gets_only_its_own_fields(host, fields):
    assert optional_fields(host, LlmSettings()) == fields


def test_extra_body_wins(server):
    ask(server.url, model="m", extra_body={"reasoning_effort": "low", "max_completion_tokens": 50})
    assert server.bodies[0] == {
        "model": "m", "messages": QUESTION, "tools": TOOLS, "stream": True, "reasoning_effort": "low",
        "max_completion_tokens": 50, "chat_template_kwargs": {"enable_thinking": False},
    }  # fmt: skip


def test_refused_optional_fields_are_dropped_and_remembered(server):
    server.unknown_fields = {"reasoning_effort", "max_tokens"}
    with client(server.url) as chat:
        for _ in range(2):
            assert "".join(chat.stream(QUESTION, [], Cancel(), WAIT_S)) == "Hello there."
    assert len(server.bodies) == 4
    assert server.bodies[3].keys() == {"messages", "stream", "chat_template_kwargs", "max_completion_tokens"}


def test_a_400_for_another_reason_changes_nothing_for_good(server):
    with client(server.url) as chat:
        with fails(Fault.BAD_REQUEST, "exactly one result"):
            list(chat.stream([{"role": "tool", "tool_call_id": "x"}], [], Cancel(), WAIT_S))
        list(chat.stream(QUESTION, [], Cancel(), WAIT_S))
    efforts = [body.get("reasoning_effort") for body in server.bodies]
    assert efforts == ["none", "low", "none", "low", None, "none"]


def test_calls_without_an_index_or_an_id():
    deltas = [{"function": {"name": "a", "arguments": {"n": 1}}}, {"id": "2", "function": {"name": "b"}}]
    first, second = ask_raw(http(events({"delta": {"tool_calls": deltas}, "finish_reason": "stop"})))
    assert (first.name, first.arguments, second) == ("a", '{"n":1}', ToolCall("2", "b", "{}"))


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (http(b"data: [DONE]\n\n"), "without finishing"),
        (http(b"data: {oops\n\n"), "malformed"),
        (http(events({"delta": {"content": 5}})), "malformed"),
        (http(events({"delta": {"content": "x" * 300_000}})), "characters long"),
        (http(events({"delta": {"tool_calls": [{"index": n} for n in range(99)]}})), "tool calls"),
        (http(b'{"choices":["private"]}', content_type="application/json"), r"did not stream its reply\. "),
    ],
    ids=range(6),
)
def test_bad_replies(answer, words):
    with fails(Fault.BAD_REPLY, words):
        ask_raw(answer)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        (LlmSettings(model="m"), "api_key"),
        (LlmSettings(url="https://api.deepseek.com"), "api_key"),
        (LlmSettings(api_key=KEY), "model"),
        (LlmSettings(provider="qwen", model="m"), "api_key"),
        (LlmSettings(provider="doubao", api_key=KEY), "model"),
        (LlmSettings(provider="ollama"), "model"),
    ],
)
def test_a_vendor_needs_a_key_and_a_model(settings, name):
    with pytest.raises(UsageError, match=rf"llm\.{name}"):
        ChatClient(settings, NetworkSettings())


def test_fallbacks_are_whole_tables_that_inherit_no_key(tmp_path):
    file, main = tmp_path / "config.toml", f'[llm]\nprovider = "qwen"\napi_key = "{KEY}"\n[[llm.fallback]]\n'
    file.write_text(main + 'provider = "deepseek"\n[[llm.fallback]]\nprovider = "llamacpp"')
    cloud, local = load(file, environ={}).settings.llm.fallback
    with pytest.raises(UsageError, match=r"llm\.fallback\.1\.api_key"):
        ChatClient(cloud, NetworkSettings(), "llm.fallback.1")
    ChatClient(local, NetworkSettings()).close()  # it needs no key
    file.write_text(main + 'model = "m"')
    with pytest.raises(UsageError, match="provider is missing"):
        load(file, environ={})


@pytest.mark.parametrize("reason", ["insufficient_system_resource", "aborted"])
def test_a_reply_that_the_server_broke_off_runs_no_tool(server, reason):
    server.script.append(Reply(calls=[Call("volume", "")], finish_reason=reason))
    with fails(Fault.SERVER_ERROR, reason):
        ask(server.url)


def test_a_filtered_reply_runs_no_tool(server):
    server.script.append(Reply("Well", [Call("volume", "")], finish_reason="content_filter"))
    assert ask(server.url) == ["Well"]


def test_an_overdue_account_is_not_blamed_on_the_thinking_switch(server):
    server.faults.refuse, server.faults.refuse_with = 400, "Arrearage"
    with fails(Fault.NO_CREDIT):
        ask(server.url)
    assert sum(request.method == "POST" for request in server.requests) == 1


def test_a_rate_limit_after_status_200():
    with fails(Fault.RATE_LIMITED):
        ask_raw(http(b'data: {"error": {"code": "rate_limit_exceeded"}}\n\n'))


@pytest.mark.parametrize(
    ("taken", "sent"), [(("minimal", "low"), "minimal"), (("low", "high"), "low"), (("high",), None)]
)
def test_a_model_that_must_think_is_asked_for_the_least(server, taken, sent):
    server.efforts = taken
    ask(server.url)
    assert [body.get("reasoning_effort") for body in server.bodies] == ["none", sent]
