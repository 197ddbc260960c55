import re

import pytest

from device.answer.intents.grammar import Grammar
from device.answer.llm.prompt import system_prompt
from device.answer.phrases import Line, hint, line, phrase
from device.answer.text import HAN
from device.messages.listening import Phrase

pytestmark = pytest.mark.parametrize("language", ["en", "zh"])


def fixed_speech(language):
    return [
        hint(language),
        *(line(which, language) for which in Line),
        *(phrase(which, language) for which in Phrase),
    ]


def test_each_phrase_is_its_own_and_in_the_language(language):
    texts = [*fixed_speech(language), system_prompt(language)]
    assert len(set(texts)) == len(texts)
    assert all(bool(HAN.search(text)) == (language == "zh") for text in texts)


def test_no_part_of_a_phrase_is_a_command(language):
    grammar = Grammar(language)
    for text in fixed_speech(language):
        assert [part for part in (text, *re.split("[,.，。、]", text)) if grammar.match(part)] == []
