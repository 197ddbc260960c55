"""The languages agree with each other and with the code, and one that is not in use stays unloaded."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path
from string import Formatter
from typing import get_args

import pytest

import device
from device.actions.base import Source
from device.actions.registry import actions_for
from device.answer.intents.grammar import NEVER_MIND, REPEAT, STOP
from device.answer.intents.templates import Intent
from device.locales import DEFAULT_LANGUAGE, LANGUAGES, Language, all_locales, definitions, get_locale

PACKAGE = Path(device.__file__).parent
SOURCE = "\n".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
each_language = pytest.mark.parametrize("language", LANGUAGES)


def placeholders(language):
    messages = get_locale(language).messages.items()
    return {
        name: {field for _, field, _, _ in Formatter().parse(text) if field}
        if isinstance(text, str)
        else list
        for name, text in messages
    }


def test_the_settings_offer_the_languages_that_have_a_folder():
    assert get_args(Language) == LANGUAGES == ("en", "zh")
    assert tuple(locale.code for locale in all_locales()) == LANGUAGES


@each_language
def test_each_has_the_same_messages_and_placeholders(language):
    assert placeholders(language) == placeholders(DEFAULT_LANGUAGE)


@each_language
def test_each_reads_the_same_units_and_currencies(language):
    own, default = (get_locale(one).module("read_aloud") for one in (language, DEFAULT_LANGUAGE))
    assert own.UNITS.keys() == default.UNITS.keys() and own.CURRENCIES.keys() == default.CURRENCIES.keys()


def test_each_message_that_the_code_names_exists():
    named = set(
        re.findall(r'(?:(?:home|context|locale|self|\))\.(?:say|refuse)\(|confirmed\(home, )"(\w+)"', SOURCE)
    )
    assert len(named) > 50 and named <= get_locale(DEFAULT_LANGUAGE).messages.keys()


def test_each_word_list_that_the_code_names_exists():
    named = set(
        re.findall(r"""\b(?:word_list|table|pattern|regex|rewrite|definitions)\(["']([A-Z_]+)""", SOURCE)
    )
    assert len(named) > 50 and [name for name in named if not definitions(name)] == []


@each_language
def test_each_word_list_is_used(language):
    """A misspelt name would otherwise be ignored."""
    names = [name for name in vars(get_locale(language).words) if re.match("[A-Z]", name)]
    assert [name for name in names if not re.search(rf"(?<!\w){name}\b(?! \|?=)", SOURCE)] == []


def test_an_english_speaker_loads_only_the_chinese_words():
    code = """
import sys
from device.answer.intents.grammar import Grammar
from device.answer.intents.templates import load
from device.answer.transcript import shape_of
from device.locales import get_locale
assert Grammar("en").match("set a timer for five minutes") and shape_of("what is the", None)
assert get_locale("en").spoken(get_locale("en").say("done"))
assert "messages" not in vars(get_locale("zh")) and load.cache_info().currsize == 1
print(*sorted(name for name in sys.modules if ".zh." in name))
"""
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent, text=True)
    assert loaded.split() == ["device.locales.zh.words"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_sentence_names_an_action_that_speech_may_call(language):
    path = Path(device.__file__).parent / "locales" / language / "sentences.toml"
    actions = {action.name: action for action in actions_for(Source.SPEECH)}
    named = tomllib.loads(path.read_text())["command"].keys() - {STOP, NEVER_MIND, REPEAT}
    assert named <= actions.keys()
    assert [name for name in named if Intent(name).only_asks == actions[name].has_effect] == []
