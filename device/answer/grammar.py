"""Matches a whole utterance against the sentences that the device knows: the owner's, then its own."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from device.answer.graph import Graph
from device.answer.lexicon import Lexicon, load
from device.answer.matcher import Layout, Matcher
from device.answer.owners import CUSTOM, read_commands
from device.answer.text import HAN, located_words
from device.answer.transcripts import spoken_part
from device.settings.schema import Language

STOP = "stop"
NEVER_MIND = "never_mind"
REPEAT = "repeat"

MAX_CHARACTERS = 300
MAX_TRIMS = 4  # ways to take politeness off each end

_AFTER_TEXT = re.compile(
    r"(?:[\s,]+please|[,，]\s*(?:thanks|thank you|谢谢你?|好吗)|吧)?[\s.,;:!?…。，；：！？]*$", re.I
)
_BEFORE_TEXT = re.compile(r"[$£€¥#@+\"“]*$")


@dataclass(frozen=True, slots=True)
class Match:
    action: str
    args: dict[str, Any]
    score: float = 1.0  # 1 for the very words, less the more was misheard
    open_ended: bool = False  # more words may belong to it


@cache
def _built_in(language: Language) -> Matcher:
    return Matcher(load(language).graph, load(language))


class Grammar:
    """Understands both languages, and tries the device's own first. `without` names actions that are off."""

    def __init__(self, language: Language, commands_file: str = "", without: Collection[str] = ()) -> None:
        self._languages: tuple[Language, ...] = ("zh", "en") if language == "zh" else ("en", "zh")
        self._without = frozenset(without)
        self._owners = Graph(read_commands(commands_file) if commands_file else ())
        self._matchers: dict[Language, list[Matcher]] = {}
        self._matchers_for(language)

    def graphs(self, language: Language) -> list[Graph]:
        return [matcher.graph for matcher in self._matchers_for(language)]

    def _matchers_for(self, language: Language) -> list[Matcher]:
        if language not in self._matchers:
            self._matchers[language] = [Matcher(self._owners, load(language)), _built_in(language)]
        return self._matchers[language]

    def match(self, text: str) -> Match | None:
        if len(text) > MAX_CHARACTERS:
            return None
        text = unicodedata.normalize("NFC", spoken_part(text))
        for language in self._languages:
            is_written_in = HAN.search(text) if language == "zh" else not HAN.match(text.lstrip())
            if is_written_in and (match := self._best(text, language)):
                # Judged last, so that a sentence that is off does not pass for its nearest neighbour.
                return None if match.action in self._without else match
        return None

    def _best(self, text: str, language: Language) -> Match | None:
        known = load(language)
        located = [found for found in located_words(text) if found[0] not in known.hesitations]
        words = _once([word for word, _ in located])
        cores = list(_cores(words, known))
        for exact in (True, False):
            found = [
                (layout, start, end)
                for start, end in cores
                for matcher in self._matchers_for(language)
                for layout in matcher.layouts(words[start:end], exact)
                if _may_trim(layout, words, start, end, known)
            ]
            if found:
                layout, start, end = max(found, key=lambda each: _rank(*each))
                return _filled_in(layout, text, located[start:], end - start)
        return None


def _rank(layout: Layout, start: int, end: int) -> tuple[float, bool, int, int, int]:
    in_slots = sum(last - first for _, first, last, _ in layout.filled)  # 一个半小时 is not "one" half hour
    return layout.score, layout.command.action == CUSTOM, -layout.free_words, end - start, in_slots


def _once(words: list[str]) -> list[str]:
    """Without repeats, as in "stop, stop"."""
    sizes = range(1, len(words) // 2 + 1)
    return next((words[:size] for size in sizes if words == words[:size] * (len(words) // size)), words)


def _cores(words: list[str], known: Lexicon) -> Iterator[tuple[int, int]]:
    """Where the command may begin and end, with more or less politeness around it."""
    starts, ends = [0], [len(words)]
    while size := next((len(p) for p in known.openings if words[starts[-1] :][: len(p)] == p), 0):
        starts.append(starts[-1] + size)
    while size := next((len(p) for p in known.closings if words[: ends[-1]][-len(p) :] == p), 0):
        ends.append(ends[-1] - size)
    for start in starts[:1] + starts[1:][1 - MAX_TRIMS :]:
        for end in ends[:1] + ends[1:][1 - MAX_TRIMS :]:
            if start < end and not {"了", "吗"} <= set(words[end:]):  # those ask whether it was done
                yield start, end


def _may_trim(layout: Layout, words: list[str], start: int, end: int, known: Lexicon) -> bool:
    if layout.command.strict and not known.plain.issuperset(words[:start]):
        return False  # "can you help me" is no call for help
    ends_in_text = any(slot.free == "text" and last == end - start for slot, _, last, _ in layout.filled)
    return not ends_in_text or end == len(words)  # "remind me at six to try again"


def _filled_in(layout: Layout, text: str, located: list[tuple[str, int]], size: int) -> Match:
    command = layout.command
    args, open_ended = dict(command.args), command.open_ended
    for slot, start, end, value in layout.filled:
        args |= value
        open_ended |= end == size and located[end - 1][0] not in slot.closing
        if slot.free:
            first = located[start][1]
            signs = _BEFORE_TEXT.findall(text[:first])[0]
            heard = text[first : located[end][1] if end < len(located) else None]
            args[slot.free] = signs + (_AFTER_TEXT.sub("", heard) or heard)
    return Match(command.action, args, layout.score, open_ended)
