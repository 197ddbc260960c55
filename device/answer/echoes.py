"""Telling the device's own voice from a person's, by the words."""

from rapidfuzz import fuzz

from device.answer.grammar import Match
from device.answer.numbers import is_number
from device.answer.sounds import sound_of
from device.answer.text import HAN, vocabulary, words_of

MAX_COMPARED = 2000  # characters of each side
OWN_WORDS = 2  # one misheard word can turn an echo into a command: "end 10 minute timer"
ALIKE = 70
_GLUE = vocabulary("a an the my me to for of in on at it 的 了 把 我")
_INTERRUPTIONS = vocabulary("stop wait cancel quiet enough pause no never nevermind shut 停 等 别 闭")
_QUESTION_WORDS = vocabulary("what whats who whos where wheres when why how hows which 吗 呢 么 哪 谁 几")


def is_echo(heard: str, spoken: str, command: Match | None = None, guided: bool = False) -> bool:
    """Whether `heard` is probably a fragment, perhaps misheard, of what the device was saying."""
    words, own = words_of(heard[:MAX_COMPARED]), words_of(spoken[-MAX_COMPARED:])
    if not words or not own:
        return False
    if len(words) <= 2 and _INTERRUPTIONS.intersection(words):
        return False  # even if the reply held the word: a device that will not stop is worse
    # A command names what the reply named. Where the grammar guided the recogniser, it gave one word more.
    brought = _brought_by(command, words, own) if command else set()
    if len(brought) >= OWN_WORDS + guided and not brought <= _GLUE:
        return False
    sounds, own_sounds = [sound_of(word) for word in words], [sound_of(word) for word in own]
    needle, haystack = "".join(sounds), "".join(own_sounds)
    size = len(needle) + 2 * len(HAN.findall(needle))
    if size < 8:  # so few sounds turn up by chance inside other words
        return f" {' '.join(sounds)} " in f" {' '.join(own_sounds)} "
    # A follow-up question borrows the reply's words, but brings one of these that the reply lacks.
    asks = (_INTERRUPTIONS | _QUESTION_WORDS).intersection(words).difference(own)
    needed = 92 if asks else 80 if size < 14 else 74
    compare = fuzz.partial_ratio if len(needle) <= len(haystack) else fuzz.ratio
    return compare(needle, haystack) >= needed


def _brought_by(command: Match, words: list[str], own: list[str]) -> set[str]:
    """The words that make it that command, and are like none that the device said."""
    free = words_of(" ".join(value for value in command.args.values() if isinstance(value, str)))
    return {
        word
        for word in words
        if word not in free and not is_number(word) and not any(_alike(word, other) for other in own)
    }


def _alike(word: str, other: str) -> bool:
    return other.startswith(word) or fuzz.ratio(sound_of(word), sound_of(other)) >= ALIKE
