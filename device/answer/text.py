"""Splitting, comparing and joining what was heard."""

import re
import unicodedata
from functools import lru_cache

from rapidfuzz.distance import Levenshtein

from device.locales import rewrite, table

HAN = re.compile("[\u3400-\u9fff]")
# A number keeps its sign, its point and its slash, so that "+5", ".5" and "1/2" cannot pass for others.
_WORD = re.compile(
    r"[\u3400-\u9fff%]|(?:(?<![a-z\d.%])[-+−$£€¥]|(?<![\w.])\.)?\d+(?:[.:/⁄,]\d+)*|[^\W\d_\u3400-\u9fff]+"
)
_FOLDED = str.maketrans(table("VARIANT_CHARACTERS") | dict.fromkeys("'’", ""))
_FAMILIES = str.maketrans("bdTgvSmNEIOU", "pttkfsnnAAAA")  # sounds that noise makes hard to tell apart


def words_of(text: str) -> list[str]:
    """Lower-case words without apostrophes. A number, "%" and each Chinese character count as one."""
    return _WORD.findall(_fold(text))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_FOLDED)


def located_words(text: str) -> list[tuple[str, int]]:
    """The same words, each with the place in `text` where it starts."""
    folded = [_fold(char) for char in text]
    origins = [index for index, piece in enumerate(folded) for _ in piece]
    return [(found[0], origins[found.start()]) for found in _WORD.finditer("".join(folded))]


def normalise(text: str) -> str:
    """A key that is the same for texts that differ only in case, punctuation and spacing."""
    return "".join(words_of(text))


def join(first: str, second: str) -> str:
    """Makes one utterance of two halves."""
    first, second = first.strip(), second.strip()
    if not second:
        return first
    first = first.rstrip(" .,;:!?…—-。，；：！？、")
    if not first:
        return second
    return first + ("" if HAN.match(first[-1]) or HAN.match(second) else " ") + second


@lru_cache(maxsize=1024)
def sound_of(word: str) -> str:
    """A rough pronunciation of a lower-case ASCII word. Any other word stands for itself."""
    return rewrite("PRONUNCIATION", word) if word.isascii() else word


def distance(first: str, second: str) -> float:
    """Edits between two sounds. Swapping a sound for another of its family is half an edit."""
    if first == second:
        return 0.0
    families = Levenshtein.distance(first.translate(_FAMILIES), second.translate(_FAMILIES))
    return (Levenshtein.distance(first, second) + families) / 2
