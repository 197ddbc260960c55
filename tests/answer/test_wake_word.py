import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device.answer.transcript import strip_wake_word

WORDS = ["alexa", "okay_nabu", "hey_jarvis", "hey_mycroft"]


@pytest.mark.parametrize(
    ("word", "text", "left"),
    [
        ("alexa", "Alexa, what time is it", "what time is it"),
        ("alexa", "Alexa a timer for ten minutes", "a timer for ten minutes"),
        ("alexa", "A lexer. Stop.", "Stop."),
        ("alexa", "Lexa, stop", "stop"),
        ("alexa", "Hey Alexa, stop", "stop"),
        ("alexa", "Alexa.", ""),
        ("alexa", "Alexa，现在几点", "现在几点"),
        ("okay_nabu", "Okay, Naboo. What time", "What time"),
        ("OK-Nabu", "OK Nabu 5 minutes", "5 minutes"),
        ("okay_nabu", "Okenable. Resume.", "Resume."),
        ("okay_nabu", "Naboo what time", "what time"),
        ("hey_jarvis", "hey jar vis", ""),
        ("HeyJarvis", "Jarvis is it late", "is it late"),
        ("hey_mycroft", "Hey, my crop. Never mind.", "Never mind."),
        ("hey_mycroft", "Craft. Is it late?", "Is it late?"),
        ("/etc/earshot/hey_computer_v2.1.tflite", "Hey computer, lights", "lights"),
    ],
)
def test_the_wake_word_goes(word, text, left):
    assert strip_wake_word(text, word) == left


@pytest.mark.parametrize("word", [*WORDS, "", "小爱.json"])
def test_other_first_words_stay(word):
    for text in [
        "Okay, stop.",
        "Okay, no.",
        "Hey, what time is it?",
        "Next.",
        "Relax.",
        "Let's go",
        "Alarm at six",
        "Election results",
        "No.",
        "Microsoft shares",
        "Craft a poem",
        "Service status",
        "Never mind.",
        "Who is Alexa?",
        "谁是 Alexa",
        "10 Alexa",
        "Help!",
        "",
    ]:
        assert strip_wake_word(text, word) == text


@settings(derandomize=True, deadline=None)
@given(st.text(), st.sampled_from(WORDS) | st.text())
def test_only_a_beginning_is_ever_removed(text, word):
    assert text.endswith(strip_wake_word(text, word))


@pytest.mark.parametrize("text", ["Okay, never mind.", "Okay, kitchen lights. Turn them off."])
def test_a_sentence_that_only_starts_like_the_wake_word_stays(text):
    assert strip_wake_word(text, "okay_nabu") == text
