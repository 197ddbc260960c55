"""Matches a whole utterance against the sentences that the device knows: the owner's, then its own."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from device.answer.intents.coverage import accounts_for
from device.answer.intents.custom_commands import CUSTOM, read_commands
from device.answer.intents.free_text import names_a_time
from device.answer.intents.graph import SentenceGraph
from device.answer.intents.lexicon import Lexicon, load
from device.answer.intents.matcher import Alignment, Matcher
from device.answer.intents.numbers import is_number, with_homophones_read
from device.answer.text import HAN, located_words
from device.answer.transcript.confidence import spoken_part
from device.settings.schema import Language

STOP = "stop"
NEVER_MIND = "never_mind"
REPEAT = "repeat"

MAX_CHARACTERS = 300
MAX_TRIMS = 4  # ways to take politeness off each end
TOO_CLOSE = 0.01  # in score; two commands that fit so alike cannot be told apart

# What a recogniser makes of a noise or a false start, and sets apart with a mark: "You. Set a timer."
_STRAY = re.compile(r"^(?:\W*(?:(?:you|the|it|bye|[a-z])[.,!?…]+|[a-z]{1,3}(?:-+|—))\s+(?=\w\w))+", re.I)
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


def as_a_guess(text: str, match: Match | None) -> str:
    """The text for a command that a recogniser was guided to. "Cancel all" becomes a question, so it asks."""
    return f"{text.rstrip(' .!?')}?" if match and match.args.get("all") else text


@cache
def _built_in(language: Language) -> Matcher:
    return Matcher(load(language).graph, load(language))


class Grammar:
    """Understands both languages, and tries the device's own first. `without` names actions that are off."""

    def __init__(self, language: Language, commands_file: str = "", without: Collection[str] = ()) -> None:
        self._languages: tuple[Language, ...] = ("zh", "en") if language == "zh" else ("en", "zh")
        self._without = frozenset(without)
        self._owners = SentenceGraph(read_commands(commands_file) if commands_file else ())
        self._matchers: dict[Language, list[Matcher]] = {}
        self._matchers_for(language)

    def graphs(self, language: Language) -> list[SentenceGraph]:
        return [matcher.graph for matcher in self._matchers_for(language)]

    def _matchers_for(self, language: Language) -> list[Matcher]:
        if language not in self._matchers:
            self._matchers[language] = [Matcher(self._owners, load(language)), _built_in(language)]
        return self._matchers[language]

    def match(self, text: str) -> Match | None:
        if len(text) > MAX_CHARACTERS:
            return None
        text = _STRAY.sub("", unicodedata.normalize("NFC", spoken_part(text)))
        for language in self._languages:
            is_written_in = HAN.search(text) if language == "zh" else not HAN.match(text.lstrip())
            if is_written_in and (match := self._best(text, language)):
                # Judged last, so that a sentence that is off does not pass for its nearest neighbour.
                return None if match.action in self._without else match
        return None

    def _best(self, text: str, language: Language) -> Match | None:
        known = load(language)
        located = [found for found in located_words(text) if not known.hesitation.fullmatch(found[0])]
        heard = _once([word for word, _ in located])
        respelled = with_homophones_read(heard)
        for words, exact in ((heard, True), *[(respelled, True)] * (respelled != heard), (heard, False)):
            found = [
                (layout, start, end)
                for start, end in _cores(words, known)
                for matcher in self._matchers_for(language)
                for layout in matcher.layouts(words[start:end], exact)
                if _may_trim(layout, words, start, end, known)
                and accounts_for(layout, words, start, end, text)
            ]
            if found:
                layout, start, end = max(found, key=lambda each: _rank(*each))
                if not exact and any(_rivals(layout, other) for other, _, _ in found):
                    return None
                match = _filled_in(layout, text, located[start:], end - start)
                if match.args.get("all") and text.rstrip().endswith("?"):
                    match.args["unsure"] = True
                return match
        return None


def _rivals(best: Alignment, other: Alignment) -> bool:
    """Whether a misheard sentence could as well be another command, where a wrong guess would matter."""
    actions = {best.command.action, other.command.action}
    is_close = len(actions) == 2 and best.score - other.score < TOO_CLOSE
    return is_close and not best.command.only_asks and not actions & {CUSTOM, STOP}


def _rank(layout: Alignment, start: int, end: int) -> tuple[float, bool, int, int, int]:
    in_slots = sum(last - first for _, first, last, _ in layout.filled)  # 一个半小时 is not "one" half hour
    return layout.score, layout.command.action == CUSTOM, -layout.free_words, end - start, in_slots


def _once(words: list[str]) -> list[str]:
    """Without repeats, as in "stop, stop"."""
    sizes = range(1, len(words) // 2 + 1)
    return next((words[:size] for size in sizes if words == words[:size] * (len(words) // size)), words)


def _cores(words: list[str], known: Lexicon) -> Iterator[tuple[int, int]]:
    """Where the command may begin and end, with more or less politeness around it."""
    starts, ends = [0], [len(words)]
    while size := _opening(words[starts[-1] :], known):
        starts.append(starts[-1] + size)
    while size := next((len(p) for p in known.closings if words[: ends[-1]][-len(p) :] == p), 0):
        ends.append(ends[-1] - size)
    for start in starts[:1] + starts[1:][1 - MAX_TRIMS :]:
        for end in ends[:1] + ends[1:][1 - MAX_TRIMS :]:
            if start < end and not {"了", "吗"} <= set(words[end:]):  # those ask whether it was done
                yield start, end


def _opening(words: list[str], known: Lexicon) -> int:
    """How many of the first words are politeness, or a word that is then said again."""
    stammers = len(words) > 2 and words[0] == words[1] and not is_number(words[0])
    return next((len(p) for p in known.openings if words[: len(p)] == p), int(stammers))


def _may_trim(layout: Alignment, words: list[str], start: int, end: int, known: Lexicon) -> bool:
    if layout.command.strict and not known.plain.issuperset(words[:start]):
        return False  # "can you help me" is no call for help
    ends_in_text = any(slot.free == "text" and last == end - start for slot, _, last, _ in layout.filled)
    return not ends_in_text or end == len(words)  # "remind me at six to try again"


def _filled_in(layout: Alignment, text: str, located: list[tuple[str, int]], size: int) -> Match:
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
            if command.action == "cancel_reminder" and names_a_time([word for word, _ in located[start:end]]):
                args["unsure"] = True  # reminders are found by their text alone, so the day must be checked
    return Match(command.action, args, layout.score, open_ended)
