import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device.answer.transcript import shape_of
from device.messages.listening import Shape
from tests.answer.support import GRAMMAR

# Model-labelled.
EXAMPLES = {
    Shape.EMPTY: "| |...",
    Shape.FILLER: """Mm-hm|You|uh-huh|Yeah|okay|oh|Achoo|ha ha|hahaha|um|oh, I see
        [door slams]|(coughs) hmm|嗯|对对对|哦|好的""",
    Shape.DANGLING: """with a little bit of|can I have|tell me|can you|I'd like
        I want a|what is the|what is|how many
        what's the capital of|how do I get to|what time is it in|what do you think about|what time is it, um
        a latte and|where is my|give me a large|what's the tallest|turn on
        turn on the light in|is there|why is it
        set a timer for|what's the weather like in|I was wondering if|the thing is|what do you|I want to
        我想要一杯咖啡和|帮我把|然后|我想问一下那个|北京的|音量调到|请问|今天天气嗯""",
    Shape.EXTENSIBLE: """set a timer for three hours|set the volume to twenty
        wake me at 7|remind me in an hour
        what is two plus two|定一个三小时|音量调到二十|明天早上七点""",
    Shape.COMPLETE: """what is it made of|who are you talking to|what's the capital of France|how are you
        where are you from|what can you do|who wrote Hamlet|is the front door locked|why is the sky blue
        what's the weather like|how many legs does a spider have|will it rain tomorrow|is the light on
        okay, how far away is the moon|what country is Paris in|do you like music|what's going on
        今天天气怎么样|你会唱歌吗|那明天呢|你叫什么名字|他是誰""",
    Shape.UNSURE: """can I have a large latte|turn it on|turn the lights on
        I think so|tell me a joke|yes|no|yes it is
        is the front door|why is the sky|what is the capital|how do I cook
        why does the moon|could you book a table
        I need vitamin A|tell me who he is|I don't want to|thank you|that one|what happens if you mix
        what is the largest city|how long does it take|do you think it|it's what I want|how long should I boil
        给我讲个故事|今天很暖和|这是我的|为什么|快一点""",
}


@pytest.mark.parametrize(
    ("text", "shape"),
    [(text, shape) for shape, texts in EXAMPLES.items() for text in texts.replace("\n", "|").split("|")],
)
def test_the_words_decide_whatever_the_mark(text, shape):
    assert {shape_of(text + mark) for mark in ("", ".", "?")} == {shape}


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("Tell me what time it is.", Shape.COMPLETE),
        ("stop", Shape.COMPLETE),
        ("大声一点", Shape.COMPLETE),
        ("现在几点", Shape.COMPLETE),
        ("turn the volume down", Shape.COMPLETE),
        ("set the volume to twenty", Shape.EXTENSIBLE),
        ("Set the volume to sixty per cent,", Shape.COMPLETE),
        ("set the volume to 60%", Shape.COMPLETE),
        ("音量调到百分之四十", Shape.EXTENSIBLE),
        ("what time is it, uh", Shape.DANGLING),
    ],
)
def test_a_command_is_complete_unless_it_may_go_on(text, shape):
    assert shape_of(text, GRAMMAR.match(text)) == shape


WORDS = "what how why is do can you it the of on to turn one hours large me a so um 的 吗 [ ] 5"


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=6).map(" ".join))
def test_any_words_have_a_shape_and_none_is_complete_after_and(text):
    assert shape_of(text) in Shape
    assert shape_of(text + " and") != Shape.COMPLETE
