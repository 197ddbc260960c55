"""What models really put in `content`: calls, thoughts and markup, and arguments that are nearly right."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device.actions.registry import household_tools
from device.answer.llm.reasoning import ReasoningFilter, ReasoningStyle
from device.answer.llm.text_calls import TextCallParser
from device.answer.tools.arguments import read_arguments, tool_named
from device.locales import get_locale
from device.messages.errors import Fault
from tests.system.net.support import fails
from tools.emulators import Call, Reply

SCHEMAS = {tool["function"]["name"]: tool["function"]["parameters"] for tool in household_tools(frozenset())}
FAILED = get_locale("en").say("failed")
JSON = '{"name": "set_timer", "arguments": {"seconds": 300}}'
FORMS = {
    "llama": '{"name": "set_timer", "parameters": {"seconds": 300}}',
    "llama tag": '<|python_tag|>{"type": "function", "name": "set_timer", "parameters": {"seconds": "300"}}',
    "llama function": '<function=set_timer>{"seconds": 300}</function>',
    "llama pythonic": "[set_timer(seconds=300)]",
    "hermes": f"<tool_call>\n{JSON}\n</tool_call>",
    "hermes unclosed": f"<tool_call>\n{JSON[:-1]}",
    "hermes with a made-up result": f"<tool_call>{JSON}</tool_call><tool_response>{JSON.replace('3', '6')}",
    "hermes in xml": '<tool_call><name>set_timer</name><arguments>{"seconds": 300}</arguments></tool_call>',
    "smollm": f"<tool_call>[{JSON}]</tool_call>",
    "granite": f"<|tool_call|>[{JSON}]",
    "phi": f"functools[{JSON}]",
    "fence": f"```json\n{JSON}\n```",
    "bare fence": f"```\n{JSON}\n```",
    "backticks": f"`{JSON}`",
    "list": f"[\n  {JSON}\n]",
    "claim after it": f"{JSON}\nYour timer is set!",
    "python dict": "{'name': 'set_timer', 'arguments': {'seconds': 300,}}",
    "openai": '{"tool_calls": [{"function": {"name": "set_timer", "arguments": "{\\"seconds\\": 300}"}}]}',
    "keyed": '{"set_timer": {"seconds": 300}}',
    "flat": '{"function": "setTimer", "minutes": 5}',
    "mistral": f"[TOOL_CALLS][{JSON}]",
    "mistral args": '[TOOL_CALLS]set_timer[ARGS]{"seconds": 300}',
    "mistral without tokens": 'set_timer{"seconds": 300}',
    "qwen coder": "<tool_call>\n<function=set_timer>\n<parameter=seconds>\n300\n</parameter>\n</function>",
    "glm": "<tool_call>set_timer\n<arg_key>seconds</arg_key>\n<arg_value>300</arg_value>\n</tool_call>",
    "invoke": '<function_calls><invoke name="set_timer"><parameter name="seconds">300</parameter></invoke>',
    "deepseek": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>set_timer\n"
    '```json\n{"seconds": 300}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>',
    "dsml": '<｜DSML｜invoke name="set_timer"><｜DSML｜parameter name="seconds" string="false">300'
    "</｜DSML｜parameter></｜DSML｜invoke>",
    "kimi": '<|tool_call_begin|>functions.set_timer:0<|tool_call_argument_begin|>{"seconds": 300}',
    "harmony": "<|channel|>analysis<|message|>Use a timer.<|end|><|start|>assistant<|channel|>commentary "
    'to=functions.set_timer <|constrain|>json<|message|>{"seconds": 300}<|call|>',
    "gemma": "```tool_code\nprint(default_api.set_timer(seconds=300))\n```",
    "gemma tag": "<|tool_call>call:set_timer{seconds:300}<tool_call|>",
    "liquid": "<|tool_call_start|>[set_timer(seconds=300)]<|tool_call_end|>",
    "positional": "set_timer(300)",
    "element": '<set_timer seconds="300"/>',
    "react": 'Action: set_timer\nAction Input: {"seconds": 300}\nObservation: done',
    "yaml": "name: set_timer\narguments:\n  seconds: 300",
    "fenced yaml": "```yaml\nname: set_timer\narguments:\n  seconds: 300\n```",
    "after thoughts": f"<think>Maybe cancel_timer(all=True).</think>{JSON}",
}


def filtered(tokens):
    thoughts, text_calls, speech = ReasoningFilter(ReasoningStyle()), TextCallParser(SCHEMAS), ""
    for token in tokens:
        text = thoughts.feed(token)
        if thoughts.retracts:
            thoughts.retracts, text_calls, speech = False, TextCallParser(SCHEMAS), ""
        speech += text_calls.feed(text)
    speech += text_calls.feed(thoughts.finish(False))
    rest, calls = text_calls.finish(False)
    read = [(c.name, read_arguments(c.arguments, c.name, SCHEMAS.get(c.name, {}))) for c in calls]
    return " ".join((speech + rest).replace("`", "").split()), read


@pytest.mark.parametrize("form", FORMS)
def test_a_call_in_the_text_is_read_however_it_is_split(form):
    for before in ("", "Sure.\n"):
        text = before + FORMS[form]
        for tokens in ([text], text, re.findall(".{1,4}", text, re.DOTALL)):
            assert filtered(tokens) == (before.strip(), [("set_timer", {"seconds": 300})])


@pytest.mark.parametrize("form", ["llama", "hermes", "fence", "llama pythonic"])
def test_a_call_in_the_text_is_run_and_never_spoken(speaker, llm, household, form):
    llm.script += [FORMS[form], "Five minutes, starting now."]
    assert speaker(llm, actions=household).ask("Time my tea please") == "Five minutes, starting now."
    assert household.calls == [("set_timer", {"seconds": 300})]
    asked, result = llm.bodies[1]["messages"][-2:]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {"seconds": 300}
    assert asked["content"] is None and "5 minutes" in result["content"]


@pytest.mark.parametrize(
    "broken",
    [
        Reply('{"name": "set_timer", "parameters": {"seconds": five minutes}}'),
        Reply('```json\n{"name": "set_timer", // five minutes\n "seconds": }\n```'),
        Reply("<tool_call>please set it</tool_call>"),
        Reply('{"name": "order_pizza", "arguments": {"size": "large"}}'),
        Reply('{"name": "set_timer", "parameters": {"seconds": 30', finish_reason="length"),
        Reply("<function=set_timer><parameter=seconds>30", finish_reason="length"),
    ],
)
def test_a_call_that_cannot_be_run_ends_in_an_apology(speaker, llm, household, broken):
    llm.respond = lambda body: broken
    assert speaker(llm, actions=household).ask("Time my tea please") == FAILED
    assert not household.calls


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("If a < b and b > c, then x<y. I'll remember (and never forget) that.", None),
        ("The set {1, 2, 3} has [three] members, all functions.", None),
        ("The user manual says to wait. 用户手册说要等。", None),
        ("Write to ann_lee@example.com, or print(it).", None),
        ("You can use cancel_timer() to stop it.", "You can use cancel timer to stop it."),
        ("I would need set_timer for that.", "I would need set timer for that."),
        ('{"response": "It is Paris."}', "It is Paris."),
        ('Like this: {"name": "Ann", "age": 3} That is JSON.', "Like this: That is JSON."),
        ("Run:\n```python\nprint(my_sum(1, 2))\n```\nIt prints 3.", "Run: It prints 3."),
        ("def add_numbers(a, b):\n    return a + b", "def add numbers: return a + b"),
        ("<!DOCTYPE html>\n<html><!-- a page for you --><h1>Hello</h1></html>", "Hello"),
        ("```\nRoses are red.\n```", "Roses are red."),
        ("<notes>\nShe likes tea.\n</notes>\n<answer>Tea.</answer>", "Tea."),
        ("Paris.<|im_end|>\n<|im_start|>user\nAnd Spain?", "Paris."),
        ('{"type": "function", "function": {"name": "mute", "description": "Mute.", "parameters": {}}}', ""),
        ("[THINK]Easy.[/THINK]Paris.", "Paris."),
        (
            "<|channel|>analysis<|message|>Easy.<|end|><|start|>assistant<|channel|>final<|message|>Paris.",
            "Paris.",
        ),
        ("Okay, the user wants a capital.\n</think>\nIt is Paris.", "It is Paris."),
        ("France. Hm, set_timer(5)? No.</think>It is Paris.", "It is Paris."),
        ("<think>Easy.</think>It is Paris.</think>", "It is Paris."),
    ],
)
def test_other_text_runs_nothing_and_only_its_prose_is_spoken(text, spoken):
    for tokens in ([text], text):
        assert filtered(tokens) == (text if spoken is None else spoken, [])


def test_several_calls_and_one_without_arguments():
    assert filtered(f"<tool_call>{JSON}</tool_call>\n<tool_call>get_time</tool_call> I will remember.") == (
        "",
        [("set_timer", {"seconds": 300}), ("get_time", {})],
    )
    assert filtered("get_time") == filtered("get_time()") == ("", [("get_time", {})])


PIECES = [
    *"{}[]()<>\"'`:,=\n |",
    "set_timer",
    "mute",
    "name",
    "think",
    "/",
    "tool_call",
    "300",
    "a",
    "é",
    "\\",
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, JSON, "<tool_call>", "</think>", "```"]), max_size=25))
def test_no_text_breaks_the_filters_or_gets_a_call_spoken(tokens):
    speech, _ = filtered(tokens)
    assert '{"name"' not in speech


@pytest.mark.parametrize(
    ("name", "arguments", "meant"),
    [
        ("set_timer", "{'seconds': '300', 'name': None}", {"seconds": 300}),
        ("set_timer", '"{\\"seconds\\": 300.0}"', {"seconds": 300}),
        ("set_timer", '{}{"seconds": 300}{"seconds": 300}', {"seconds": 300}),
        ("set_timer", '{"minutes": 1, "seconds": 30, "label": "tea"}', {"seconds": 90, "name": "tea"}),
        ("set_timer", '{"minutes": 5, "seconds": 300}', {"seconds": 300}),
        ("set_timer", '{"duration": "1 hour and 30 min"}', {"seconds": 5400}),
        ("set_timer", '{"type": "object", "properties": {"seconds": {"value": 60}}}', {"seconds": 60}),
        ("set_timer", '{"duration": 5}', {"duration": 5}),  # five of what?
        ("set_timer", '{"minutes": 5, "seconds": 100}', {"minutes": 5, "seconds": 100}),
        ("set_timer", '{"seconds": 300}{"seconds": 600}', None),
        ("set_volume", '{"Volume": "30%"}', {"level": 30}),
        ("set_volume", '{"step": 10}', {"step": 10}),
        ("change_volume", "{direction: UP}", {"direction": "up"}),
        ("set_alarm", '{"time": "7:30 pm"}', {"hour": 19, "minute": 30}),
        ("set_alarm", '{"hour": 7, "minutes": 15, "name": "null"}', {"hour": 7, "minute": 15}),
        ("set_alarm", '{"hour": 7, "date": "May 1"}', {"hour": 7, "day": "May 1"}),
        ("set_alarm", '{"hour": 7, "month": 5}', {"hour": 7, "month": 5}),  # the action refuses it
        (
            "set_alarm",
            '{"time": "2027-05-01T10:30:00"}',
            {"day": "2027-05-01", "hour": 10, "minute": 30, "either_half": False},
        ),
        ("remember", '{"fact": "Ann likes tea"}', {"text": "Ann likes tea"}),
        ("cancel_timer", '{"all": "False"}', {"all": False}),
        ("get_time", "null", {}),
        ("set_reminder", '{"time": "09:15:00"}', {"hour": 9, "minute": 15}),
        ("set_timer", '{"duration": 5, "unit": "minutes"}', {"seconds": 300}),
        ("set_timer", '{"seconds": "five minutes"}', {"seconds": 300}),
        ("set_timer", '{"seconds": "00:05:00"}', {"seconds": 300}),
        ("set_timer", '{"duration": "PT1H5M"}', {"seconds": 3900}),
        ("set_alarm", '{"hour": 7, "period": "PM", "repeat": "everyday"}', {"hour": 19, "repeat": "daily"}),
        ("set_alarm", '{"hour": 7, "repeat": false}', {"hour": 7, "repeat": "once"}),
        ("set_reminder", '{"message": "call", "seconds": 60}', {"text": "call", "seconds": 60}),
    ],
)
def test_arguments_are_read_as_meant_and_never_guessed(name, arguments, meant):
    assert read_arguments(arguments, name, SCHEMAS[name]) == meant


@pytest.mark.parametrize("name", ["functions.set_timer", "setTimer", "set_timer<|channel|>commentary"])
def test_a_tools_name_is_forgiven(name):
    assert tool_named(name, SCHEMAS) == "set_timer"


def test_a_question_with_made_up_arguments_is_answered_and_the_model_is_told(speaker, llm):
    llm.script += [Reply(calls=[Call("get_time", '{"zone": "Tokyo"}')]), "Here it is noon."]
    speaker(llm).ask("And in Tokyo?")
    assert re.search("12.*Ignored.*zone", llm.bodies[1]["messages"][-1]["content"])


@pytest.mark.parametrize(
    "thoughts",
    [
        "Okay, the user wants a capital. France has one.",
        "嗯，用户在问首都。法国的。",
        "We need to answer. Easy.",
    ],
)
def test_thoughts_that_begin_as_thoughts_do_never_reach_the_voice(speaker, llm, thoughts):
    llm.script.append(f"{thoughts}\n</think>\nIt is Paris.")
    one = speaker(llm)
    one.on_clause = (given := []).append
    assert (one.ask("Capital?"), given) == ("It is Paris.", ["It is Paris."])


def test_other_thoughts_are_retracted_and_the_next_are_held(speaker, llm):
    llm.respond = lambda body: "France. A country. With a capital.\n</think>\nIt is Paris."
    one = speaker(llm)
    one.on_clause = (given := []).append
    assert one.ask("Capital?") == "It is Paris." and "France." in given
    assert one.exchange.clauses == ["It is Paris."]  # which "say that again" repeats
    given.clear()
    assert (one.ask("Capital?"), given) == ("It is Paris.", ["It is Paris."])
    llm.script.append("No thoughts this time.")
    assert one.ask("Capital?") == "No thoughts this time."


@pytest.mark.parametrize("text", ["Okay, the user wants a capital, so", "<think>France. Hm"])
def test_thoughts_that_use_up_the_tokens_are_not_spoken(speaker, llm, text):
    llm.script.append(Reply(text, finish_reason="length"))
    with fails(Fault.BAD_REPLY, r"llm\.max_tokens"):
        speaker(llm).ask("Capital?")


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        (r"It is \(12 \times 12 = \boxed{144}\).", "It is 12 × 12 = 144."),
        (r"Add $$\frac{1}{2}$$ cup at 180^\circ, for $5.", "Add 1/2 cup at 180°, for $5."),
        (r"\begin{equation}\frac{-b \pm \sqrt{b^2 - 4ac}}{2a}\end{equation}", "(-b ± √(b^2 - 4ac))/2a"),
    ],
)
def test_latex_becomes_plain_text(speaker, llm, text, spoken):
    llm.script.append(text)
    assert speaker(llm).ask("How much?") == spoken


FIVE = Call("extend_timer", '{"seconds": 300}')


@pytest.mark.parametrize(
    "replies",
    [
        [Reply(calls=[FIVE])] * 4,
        [Reply(calls=[FIVE, FIVE]), Reply(calls=[Call("extendTimer", '{"seconds": "300", "name": ""}')]), ""],
        [
            Reply("extend_timer(minutes=5)", [FIVE]),
            '{"name": "extend_timer", "arguments": {"seconds": 300}}',
            "",
        ],
        [Reply(calls=[FIVE]), Reply(calls=[Call("extend_timer", '{"seconds": 300, "name": "tea"}')]), ""],
    ],
)
def test_a_repeated_call_has_one_effect(speaker, llm, household, replies):
    household.run("set_timer", {"seconds": 600, "name": "tea"}, "cli")
    llm.script += replies
    reply = speaker(llm, actions=household).ask("It needs a bit longer")
    assert household.calls[1:] == [("extend_timer", {"seconds": 300})]
    assert re.search("1[45] minutes", reply) and FAILED not in reply


def test_calls_that_differ_all_run_and_a_new_question_may_repeat_one(speaker, llm, household):
    tea, eggs = (Call("set_timer", json.dumps({"seconds": 60, "name": name})) for name in ("tea", "eggs"))
    plain = Call("set_timer", '{"seconds": 90}')
    llm.script += [Reply(calls=[tea]), Reply(calls=[eggs, plain]), "Done.", Reply(calls=[plain]), "Done."]
    one = speaker(llm, actions=household)
    one.ask("Time my breakfast")
    one.ask("One more of those")
    assert [args.get("name") for _, args in household.calls] == ["tea", "eggs", None, None]


@pytest.mark.parametrize(
    "code",
    [
        "def add_numbers(a, b):\n    # a sum\n    return a + b\n\ntotal = add_numbers(1, 2)\nprint(total)",
        "import os\nos.listdir('.')",
        "for (int i = 0; i < 10; i++) {\n  x += i;\n}",
        'function greet(name) {\n  console.log("Hi " + name);\n}',
        "SELECT name FROM users\nWHERE age > 3;",
        '#include <stdio.h>\nint main() {\n  printf("hi");\n}',
    ],
)
def test_code_without_a_fence_is_left_out(speaker, llm, code):
    llm.script.append(f"Like this:\n{code}\nIt works.")
    assert speaker(llm).ask("How?") == "Like this: It works."


@pytest.mark.parametrize(
    "text",
    ["x = 5", "if it rains, stay in.", "import duty is 5%.", "for two people: 200 g", "f(x) = 2", "OK then."],
)
def test_prose_and_sums_that_begin_like_code_are_spoken(speaker, llm, text):
    llm.script.append(text)
    assert speaker(llm).ask("How?") == text


@pytest.mark.parametrize(
    "text",
    [
        "assistant\n\nIt is Paris.",
        "Assistant: It is Paris.\nUser: And Spain?",
        "Thought: I know this.\n**Final Answer:** It is Paris.",
        "analysisUser asks for a capital. assistantfinal It is Paris.",
    ],
)
def test_a_transcripts_labels_are_not_spoken(speaker, llm, text):
    llm.script.append(text)
    assert speaker(llm).ask("Capital?") == "It is Paris."


def test_a_label_before_a_call_is_not_spoken_and_a_reworded_name_is_a_repeat(speaker, llm, household):
    again = Reply(calls=[Call("set_timer", '{"seconds": 60, "name": "Tea timer"}')])
    llm.script += ['Function: set_timer\nArguments: {"seconds": 60, "name": "tea"}', again, "Done."]
    assert speaker(llm, actions=household).ask("Time my tea") == "Done." and len(household.calls) == 1


@pytest.mark.parametrize(
    ("call", "words", "heard"),
    [
        (Call("cancel_timer"), "I cancelled your timer. Anything else?", "You have no timers."),
        (Call("snooze"), "No problem, snoozed.", "Nothing is ringing."),
        (Call("forget", '{"text": "tea"}'), "没问题，已经忘掉了。", "I don't remember anything like that."),
        (Call("set_volume", '{"level": "loud"}'), "Don't worry, it is louder now.", FAILED),
        (Call("cancel_timer"), "There is no timer running.", None),
        (Call("set_timer"), "For how long?", None),
        (Call("look_up", "{}"), "It is Paris.", None),
    ],
)
def test_success_is_not_claimed_for_a_call_that_did_nothing(speaker, llm, household, call, words, heard):
    llm.script += [Reply(calls=[call]), words]
    assert speaker(llm, actions=household).ask("See to it please") == (heard or words)
