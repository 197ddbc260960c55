import pytest

from device.answer.intents.grammar import Grammar
from device.asr.base import Transcript
from device.backends.base import TextStore
from device.backends.cascade.transcripts import TranscriptAnalyser, grammar_for
from device.messages.listening import Listen, Trust
from device.settings.schema import Settings

RING = "Your 10 minute timer is done."


def read(text, spoken="", confidence=0.9, guided=False):
    reader = TranscriptAnalyser(Grammar("en"), TextStore(), "", lambda: spoken)
    return reader.for_turn(Listen(1, 0, bool(spoken)))(Transcript(text, "", 0, True, confidence, guided))


@pytest.mark.parametrize(
    ("text", "spoken", "guided", "echo"),
    [
        ("Add 10 minutes to the timer.", RING, False, False),
        ("Add 10 minutes to the timer.", RING, True, False),
        ("Cancel the chocolate brownies timer.", "Your chocolate brownies timer is done.", False, False),
        ("取消10分钟的计时器", "10分钟的计时器时间到了。", False, False),
        ("10 minute timer", RING, False, True),
        ("End 10 minute timer.", RING, False, True),
        ("End the 10 minute timer.", RING, True, True),
        ("Cancel the 10 minute timer.", "Okay, I cancelled the 10 minute timer.", False, True),
        ("Add 2 minutes to the timer.", "I added 10 minutes to the timer.", False, True),
        ("Set a timer for nine minutes.", "Try saying: set a timer for five minutes.", False, True),
        ("Remind me in 5 minutes to bye silk.", "Okay, I'll remind you in 5 minutes: buy milk.", False, True),
    ],
)
def test_a_command_may_borrow_the_devices_words_but_not_be_made_of_them(text, spoken, guided, echo):
    heard = read(text, spoken, guided=guided)
    assert heard.command and heard.echo == echo


@pytest.mark.parametrize(
    ("text", "facts", "trust"),
    [
        ("Tell me more.", {}, Trust.SURE),
        ("Tell me more.", {"confidence": None}, Trust.FAIR),
        ("Tell me more.", {"confidence": 0.4}, Trust.WEAK),
        ("Tell me more.", {"confidence": 0.4, "spoken": RING}, Trust.NONE),
        ("You.", {}, Trust.NONE),
        ("Stop.", {"confidence": 0.2, "spoken": RING}, Trust.WEAK),
        ("Stop.", {"confidence": 0.2, "guided": True}, Trust.WEAK),
        ("Stop.", {"confidence": 0.2, "guided": True, "spoken": RING}, Trust.NONE),
        ("Cloudy out there.", {"confidence": 0.2}, Trust.WEAK),
        ("Cloudy out there.", {"confidence": 0.2, "spoken": RING}, Trust.NONE),
    ],
)
def test_how_far_words_are_trusted(text, facts, trust):
    assert read(text, **facts).trust == trust


@pytest.mark.parametrize("text", ["Stuff.", "Step", "Top!"])
def test_a_word_that_only_sounds_like_stop_is_left_to_the_spotter(text):
    assert not read(text, RING).command


def test_a_command_is_matched_once_for_its_transcripts_and_its_answer(monkeypatch):
    texts, match = [], Grammar.match
    monkeypatch.setattr(Grammar, "match", lambda self, text: texts.append(text) or match(self, text))
    grammar, text = grammar_for(Settings()), "Set the volume to twenty."
    analyse = TranscriptAnalyser(grammar, TextStore(), "", str).for_turn(Listen(1, 0, False))
    texts.clear()
    assert all(analyse(Transcript(text, "", 0, final)).command for final in (False, True))
    assert grammar.match(text).args == {"level": 20} and texts == [text]
