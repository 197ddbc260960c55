"""Hands a voice its text as a person would read it, in either language."""

import re
from importlib import import_module
from types import ModuleType

from device.settings.schema import Language

_EARLY_DIGITS = re.compile(r"([^0-9]{0,12})([0-9][0-9-]+[0-9])")
_LONGEST_CUE = 60  # characters


def _rules(language: Language) -> ModuleType:
    """Loaded at first use, since a cloud voice seldom needs them."""
    return import_module("device.tts.mandarin" if language == "zh" else "device.tts.english")


def spoken(text: str, language: Language) -> str:
    """For a voice that reads figures and symbols mechanically. It may leave nothing."""
    return str(_rules(language).spoken(text))


def after_clause(text: str, before: str, language: Language) -> str:
    """Spells out a code that was cut off from the words that show it to be one, as in "Your PIN:" "4711"."""
    if not before or not (found := _EARLY_DIGITS.match(text)):
        return text
    before = before[-_LONGEST_CUE:] + " " * (language != "zh")
    code = _rules(language).one_by_one(found[2])
    needs_before = code in spoken(before + text, language) and code not in spoken(text, language)
    is_repeated = code in spoken(before, language)
    return f"{found[1]}{code}{text[found.end() :]}" if needs_before and not is_repeated else text
