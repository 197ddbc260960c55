import pytest

from device.answer.text import join, normalise
from device.answer.transcript import is_echo

REPLY = "The capital of France is Paris, and the bus will stop by the river there."
CHINESE = "今天北京天气晴朗，最高气温二十五度。"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("What's the time?", " whats  the TIME", True),
        ("Never mind.", "nevermind", True),
        ("現在 幾點？", "现在几点", True),
        ("twenty-five", "twenty five", True),
        ("what time is it", "what time is it in", False),
        ("add 1.5", "add 15", False),
        ("it is -5", "it is 5", False),
    ],
)
def test_normalise(first, second, same):
    assert (normalise(first) == normalise(second)) is same


@pytest.mark.parametrize(
    ("first", "second", "joined"),
    [
        ("What time is it?", "in Tokyo?", "What time is it in Tokyo?"),
        ("A latte with... ", " milk.", "A latte with milk."),
        ("我想要。", "一杯咖啡。", "我想要一杯咖啡。"),
        ("", "Hello.", "Hello."),
        ("Hello.", " ", "Hello."),
    ],
)
def test_join(first, second, joined):
    assert join(first, second) == joined


@pytest.mark.parametrize(
    ("heard", "spoken"),
    [
        ("capital of France", REPLY),
        ("The capitol of Francis pairs.", REPLY),
        ("Paris.", REPLY),
        ("the boss will stop by the", REPLY),
        ("北京天气情朗", CHINESE),
    ],
)
def test_a_fragment_of_the_reply_is_an_echo(heard, spoken):
    assert is_echo(heard, spoken)


@pytest.mark.parametrize(
    ("heard", "spoken"),
    [
        ("Stop.", REPLY),
        ("What is the capital of Spain?", REPLY),
        ("How big is Paris?", REPLY),
        ("tell me about the river", REPLY),
        ("louder", REPLY),
        ("Okay, now set a timer.", "Okay."),
        ("", REPLY),
        ("hello", ""),
        ("停", CHINESE),
        ("那上海天气怎么样", CHINESE),
    ],
)
def test_a_person_is_not_an_echo(heard, spoken):
    assert not is_echo(heard, spoken)
