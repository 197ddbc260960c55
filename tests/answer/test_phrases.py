import re

import pytest

from device.answer.intents.grammar import Grammar
from device.answer.phrases import phrase
from device.answer.text import HAN
from device.locales import get_locale
from device.messages.listening import Phrase

pytestmark = pytest.mark.parametrize("language", ["en", "zh"])
REPLIES = ("done", "failed", "timed_out", "unconfirmed", "no_home_assistant")
REPLIES += ("nothing_said", "recalled", "unknown", "declined")


def fixed_speech(language):
    return [
        get_locale(language).say("hint"),
        *(get_locale(language).messages[name] for name in REPLIES),
        *(phrase(which, language) for which in Phrase),
    ]


def test_each_phrase_is_its_own_and_in_the_language(language):
    texts = [*fixed_speech(language), get_locale(language).say("system_prompt")]
    assert len(set(texts)) == len(texts)
    assert all(bool(HAN.search(text)) == (language == "zh") for text in texts)


def test_no_part_of_a_phrase_is_a_command(language):
    grammar = Grammar(language)
    for text in fixed_speech(language):
        assert [part for part in (text, *re.split("[,.，。、]", text)) if grammar.match(part)] == []
