import pytest

from device.answer.intents.biasing import AsrBias
from device.answer.intents.grammar import Grammar

GRAMMAR = Grammar("en")
GUIDE = AsrBias(GRAMMAR)


@pytest.mark.parametrize(
    ("heard", "meant"),
    [("Castle the timer.", "cancel the timer"), ("Said in a long for 6:30", "set an alarm for 6:30")],
)
def test_the_sentence_that_was_meant_is_a_candidate_and_all_are_commands(heard, meant):
    candidates = GUIDE.candidates(heard)
    assert meant in candidates
    assert all(map(GRAMMAR.match, candidates))


@pytest.mark.parametrize(
    "heard", ["what time is it", "what time is", "What's the", "cancel all", "shop", "a " * 20]
)
def test_a_command_or_a_part_of_one_has_no_candidates(heard):
    assert GUIDE.candidates(heard) == {}


@pytest.mark.parametrize(
    ("heard", "action"),
    [
        ("what time is it in Tokyo", "get_time"),
        ("forgot everything", "forget_everything"),
        ("kelp me", "call_for_help"),
    ],
)
def test_words_are_not_dropped_and_strict_commands_are_not_guessed(heard, action):
    shorter = [text for text in GUIDE.candidates(heard) if heard.startswith(text) or action != "get_time"]
    assert action not in [GRAMMAR.match(text).action for text in shorter]


def test_a_last_word_is_not_dropped_when_the_first_were_misheard():
    assert "what time is it" in GUIDE.candidates("Washtime, is it?")
    assert "what time is it" not in GUIDE.candidates("Washtime, is it in Tokyo?")


def test_was_keeps_its_meaning_unless_it_comes_first():
    assert "whats the volume" in GUIDE.candidates("Was the volume.")
    assert not [text for text in GUIDE.candidates("what was the volume") if "volume" in text]


def test_owners_sentences_are_candidates_but_not_for_their_opposites(tmp_path):
    path = tmp_path / "commands.toml"
    path.write_text('[[command]]\nsay = ["turn on the lamp", "lock the door"]\nreply = "Done."')
    guide = AsrBias(Grammar("en", str(path)))
    assert "turn on the lamp" in guide.candidates("turn on the land")
    assert "turn on the lamp" not in guide.candidates("turn off the lamp")
    assert "lock the door" not in guide.candidates("unlock the door")
