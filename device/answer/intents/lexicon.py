"""Loads the built-in sentences of a language from `sentences/LANGUAGE.toml`.

Beyond the notation of templates.py, `<name>` is one of the file's `parts`,
and `{name}` is a slot of slots.py.
"""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from device.answer.intents.graph import Intent, SentenceGraph, expand, parse
from device.answer.text import words_of


@dataclass(frozen=True, eq=False)
class Lexicon:
    graph: SentenceGraph
    openings: list[list[str]]
    closings: list[list[str]]
    plain: frozenset[str]
    hesitation: re.Pattern[str]
    light: frozenset[str]
    distinct: frozenset[str]
    syllables: dict[str, str]  # by Chinese character


def _longest_first(templates: list[str]) -> list[list[str]]:
    phrases = sorted(words_of(text) for template in templates for text in expand(parse(template)))
    return sorted(phrases, key=len, reverse=True)


def _with_parts(template: str, parts: dict[str, str]) -> str:
    return re.sub(r"<(\w+)>", lambda name: f"({_with_parts(parts[name[1]], parts)})", template)


@cache
def load(language: str) -> Lexicon:
    data = tomllib.loads((Path(__file__).parent / "sentences" / f"{language}.toml").read_text("utf-8"))
    sentences = []
    for entry in data["command"]:
        whole = _with_parts("|".join(entry.pop("say")), data["parts"])
        sentences.append((parse(whole), Intent(**entry)))
    return Lexicon(
        SentenceGraph(sentences),
        _longest_first(data["openings"]),
        _longest_first(data["closings"]),
        frozenset(words_of(data["plain"])),
        re.compile(data["hesitation"]),
        frozenset(words_of(data["light"])),
        frozenset(words_of(data["distinct"])),
        {char: syllable for syllable, chars in data.get("syllables", {}).items() for char in chars},
    )
