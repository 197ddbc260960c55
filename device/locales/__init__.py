"""All that depends on a language, with one folder for each language code.

A folder holds `__init__.py` (its `Locale`), `messages.toml` (what the speaker says), `sentences.toml` (the
offline commands), `words.py` (word lists and patterns), `end_of_turn.py` and `read_aloud.py`.

The speaker replies in its own language but understands all of them, even within one sentence. So `word_list`,
`table`, `pattern` and `rewrite` each merge the constant of that name from every `words.py` that has it.
"""

import os
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from functools import cache, cached_property
from importlib import import_module
from math import ceil
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, cast

LANGUAGES = tuple(sorted(name for name in os.listdir(__path__[0]) if name.isalpha()))
DEFAULT_LANGUAGE = "en"

if TYPE_CHECKING:
    from device.messages.listening import Shape

    Language = str
else:
    Language = Literal[LANGUAGES]


class Locale(ABC):
    """How one language is spoken and understood. Each of its files is loaded at first use."""

    tag: str  # BCP 47
    han = False  # whether it is written in Chinese characters
    space = " "  # between words, and between sentences
    recogniser: str  # the default local model
    piper_voice = ""  # the default local voice; with none, espeak-ng speaks
    espeak_voice: str
    azure_voice: str
    weekdays: tuple[str, ...]  # from Monday

    def __init__(self, code: Language) -> None:
        self.code = code

    def load(self, name: str) -> dict[str, Any]:
        with open(os.path.join(__path__[0], self.code, f"{name}.toml"), "rb") as file:
            return tomllib.load(file)

    def module(self, name: str) -> ModuleType:
        return import_module(f"{__name__}.{self.code}.{name}")

    @cached_property
    def words(self) -> ModuleType:
        return self.module("words")

    @cached_property
    def messages(self) -> dict[str, Any]:
        return self.load("messages")

    def say(self, message: str, /, **values: object) -> str:
        """The message of that name, with its placeholders filled in."""
        return str(self.messages[message].format(**values))

    def listed(self, items: Sequence[str]) -> str:
        return self.say("and").join(filter(None, (self.say("comma").join(items[:-1]), items[-1])))

    def count(self, number: int) -> str:
        """The number as it stands before a noun."""
        return str(number)

    def duration(self, seconds: float, attributive: bool = False) -> str:
        """Such as "5 minutes", or with `attributive` the "5 minute" of "the 5 minute timer"."""
        rest, parts = max(1, ceil(round(seconds, 3))), {}
        for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)):
            parts[unit], rest = divmod(rest, size)
        return self._duration({unit: number for unit, number in parts.items() if number}, attributive)

    @abstractmethod
    def _duration(self, parts: dict[str, int], attributive: bool) -> str: ...

    @abstractmethod
    def clock_time(self, hour: int, minute: int) -> str: ...

    @abstractmethod
    def calendar_day(self, day: date) -> str: ...

    @abstractmethod
    def read_number(self, words: Sequence[str]) -> int | None:
        """A whole number that `words.NUMBERS` does not list."""

    @abstractmethod
    def read_fraction(self, text: str) -> float | None:
        """An amount of some unit that is not a plain number, such as "one and a half"."""

    @abstractmethod
    def read_time(self, text: str) -> tuple[int | None, int | None]:
        """The hour that is named, and the minutes after it (negative for before)."""

    def fix_homophones(self, words: list[str]) -> list[str]:
        """With a number in place of each word that sounds like one and stands where only a number can."""
        return words

    def stem(self, word: str) -> str:
        """The word's form in the memory's search index, which is stored on disk."""
        return word

    def shape(self, words: list[str], is_command: bool) -> "Shape":
        """How finished an utterance looks."""
        return cast("Shape", self.module("end_of_turn").shape(words, is_command))

    def spoken(self, text: str) -> str:
        """With figures and symbols spelled out, for a voice that misreads them. It may be empty."""
        return str(self.module("read_aloud").spoken(text))


@cache
def get_locale(language: Language) -> Locale:
    return cast(Locale, import_module(f"{__name__}.{language}").LOCALE)


def all_locales() -> list[Locale]:
    return [get_locale(language) for language in LANGUAGES]


@cache
def locale_of_script(han: bool) -> Locale:
    """The locale for a text that is, or is not, in Chinese characters."""
    return next(locale for locale in all_locales() if locale.han == han)


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


@cache
def definitions(name: str) -> list[Any]:
    return [getattr(locale.words, name) for locale in all_locales() if hasattr(locale.words, name)]


@cache
def word_list(name: str) -> frozenset[str]:
    return vocabulary(" ".join(definitions(name)))


@cache
def table(name: str) -> dict[str, Any]:
    return {word: value for one in definitions(name) for word, value in one.items()}


def regex(name: str) -> str:
    """The source of `pattern(name)`, for use inside a larger one."""
    return f"(?:{'|'.join(definitions(name))})"


@cache
def pattern(name: str) -> re.Pattern[str]:
    return re.compile(regex(name))


@cache
def _rules(name: str) -> list[tuple[re.Pattern[str], Any]]:
    return [(re.compile(old), new) for rules in definitions(name) for old, new in rules]


def rewrite(name: str, text: str) -> str:
    """Applies pairs of a pattern and its replacement, in order."""
    for old, new in _rules(name):
        text = old.sub(new, text)
    return text
