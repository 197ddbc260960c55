"""Aligns the words heard with the sentences of a graph. Each difference costs its distance in sound.

A light word ("the", "is") may be far off or missing. Any other word must sound nearly the same, and no word
may be left over. A longer sentence may have more errors in all, and a very short one none.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from device.answer.intents.slots import Slot
from device.answer.intents.templates import GraphNode, Intent, Lexicon, SentenceGraph
from device.answer.text import distance, sound_of
from device.locales import table, word_list
from device.locales.numbers import is_number, read_number

ERRORS_PER_SOUND = 0.19
MOST_ERRORS = 3.0
NEAR = 0.5  # a sound swapped within its family, an added -s or -ed, or a character that sounds the same
LIGHT_ERROR = 1.5
LIGHT_GAP = 1.0  # a light word dropped or added
RESPELLED = 0.1  # so that the very words win over others that sound the same
NEVER = float("inf")

Step = tuple[GraphNode, int, float, tuple[str, ...]]  # next node, words used, cost, template words passed
Filled = tuple[Slot, int, int, dict[str, Any]]  # the first word, the one after the last, and the value


@dataclass(frozen=True, slots=True)
class Alignment:
    """One way in which the words heard fit a sentence."""

    command: Intent
    score: float
    filled: tuple[Filled, ...]
    wording: tuple[str, ...]  # the sentence's own words, which those heard may differ from

    @property
    def free_words(self) -> int:
        return sum(end - start for slot, start, end, _ in self.filled if slot.free)


class _Path(NamedTuple):
    state: GraphNode
    at: int = 0
    cost: float = 0.0
    wording: tuple[str, ...] = ()
    filled: tuple[Filled, ...] = ()
    after_gap: bool = False  # the last step dropped or added a light word


class Matcher:
    """Finds the sentences of one graph that some words fit."""

    def __init__(self, graph: SentenceGraph, lexicon: Lexicon) -> None:
        self.graph, self._lexicon = graph, lexicon
        self._sounds = lru_cache(maxsize=256)(self._sounds_after)
        self._near = lru_cache(maxsize=512)(self._near_steps)

    def alignments(self, words: list[str], exact: bool) -> Iterator[Alignment]:
        allowed = 0 if exact else MOST_ERRORS
        values: dict[tuple[Slot, int], list[Filled]] = {}
        cheapest: dict[tuple[GraphNode, int, int, bool], float] = {}
        pending = [_Path(self.graph.start)]
        while pending:
            state, at, cost, wording, filled, after_gap = pending.pop()
            place = state, at, filled[-1][1] if filled else -1, after_gap
            if cost > allowed or cheapest.get(place, NEVER) <= cost:
                continue
            cheapest[place] = cost
            if at == len(words):
                if command := state.command:
                    size = sum(len(self._sound(word)) for word in wording)
                    if cost <= ERRORS_PER_SOUND * max(size - 2, 0) * command.allows_errors:
                        yield Alignment(command, 1 - cost / max(size, 1), filled, wording)
                continue
            if not exact:
                heard = tuple(words[at : at + 2])
                for after, used, more, passed in self._near(state, heard, len(words) - at):
                    is_gap = not (used and passed)
                    pending.append(_Path(after, at + used, cost + more, wording + passed, filled, is_gap))
            for slot, after in state.slots.items():
                if slot.free == "text" and after_gap:  # without its "to", anything would pass for a text
                    continue
                if (slot, at) not in values:
                    values[slot, at] = _values(slot, words, at)
                pending += [_Path(after, one[2], cost, wording, (*filled, one)) for one in values[slot, at]]
            if words[at] in state.words:
                pending.append(_Path(state.words[words[at]], at + 1, cost, (*wording, words[at]), filled))

    def _sound(self, word: str) -> str:
        return self._lexicon.syllables.get(word) or sound_of(word)

    def _sounds_after(self, state: GraphNode) -> tuple[dict[str, str], dict[tuple[str, str], str]]:
        """The sound of each word that may follow, and of each two English words."""
        ones = {word: self._sound(word) for word in state.words}
        twos = {
            (word, second): ones[word] + self._sound(second)
            for word, after in state.words.items()
            if word.isascii()
            for second in after.words
        }
        return ones, twos

    def _near_steps(self, state: GraphNode, heard: tuple[str, ...], left: int) -> list[Step]:
        light, (ones, twos) = self._lexicon.light, self._sounds(state)
        steps: list[Step] = [(state, 1, LIGHT_GAP, ())] if heard[0] in light and left > 1 else []
        steps += [(state.words[word], 0, LIGHT_GAP, (word,)) for word in ones if word in light]
        for used in range(1, len(heard) + 1 if heard[0].isascii() else 2):  # English words get split
            words = heard[:used]
            got = "".join(map(self._sound, words))
            if is_number(words[0]) and (number := read_number(words)) is not None:
                same = [word for word in ones if read_number([word]) == number]
                steps += [(state.words[word], used, 0.0, (word,)) for word in same]
            for wanted, _, word in _within(3 if used == 1 else 2, got, ones):
                # The last word is held to a near sound, or "what time is in" would cut its speaker off.
                loose = word in light and used == 1 and left > 1
                limit = LIGHT_ERROR if loose else NEAR if len(wanted) < 6 else 2 * NEAR
                if (cost := self._cost(word, wanted, words, got)) <= limit:
                    steps.append((state.words[word], used, cost, (word,)))
        got = self._sound(heard[0])
        joined = [(word, heard[0].removeprefix(word)) for word in ones if heard[0].startswith(word)]
        for word, second in [*joined, *(pair for _, _, pair in _within(1, got, twos))]:  # and run together
            if not (wanted := twos.get((word, second), "")):
                continue
            if (cost := self._cost(word + second, wanted, heard[:1], got)) <= NEAR:
                steps.append((state.words[word].words[second], 1, cost, (word, second)))
        return steps

    def _cost(self, expected: str, wanted: str, heard: tuple[str, ...], got: str) -> float:
        if expected == "".join(heard):
            return 0.0
        if self._lexicon.distinct.intersection(heard) or expected[-1].isdigit():
            return NEVER
        if expected == f"un{heard[-1]}" or heard[-1] == f"un{expected}":  # "oof, pause" is not "unpause"
            return NEVER
        if any(map(is_number, heard)):  # "two" may be "to", but no number is a near miss of another word
            return RESPELLED if table("HOMOPHONES").get(expected) == "".join(heard) else NEVER
        if not expected.isascii():
            return NEAR if wanted == got else NEVER
        return NEAR if got in (wanted + "s", wanted + "d") else distance(wanted, got) or RESPELLED


def _within(edits: int, sound: str, sounds: dict[Any, str]) -> list[tuple[str, float, Any]]:
    return list(process.extract(sound, sounds, scorer=Levenshtein.distance, score_cutoff=edits, limit=None))


def _values(slot: Slot, words: list[str], start: int) -> list[Filled]:
    """Free words may end anywhere. A value takes all that it can, so "five p.m." is never five."""
    found: list[Filled] = []
    for end in range(start + 1, min(len(words), start + slot.longest) + 1):
        if not slot.may_hold(words[end - 1]):
            break
        splits_a_word = "".join(words[end - 1 : end + 1]) in word_list("COMPOUNDS")
        if not splits_a_word and (value := slot.read(words[start:end])) is not None:
            found.append((slot, start, end, value))
    return found if slot.free else [one for one in found if one[3] == found[-1][3]]
