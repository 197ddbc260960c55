"""A rough guess at how an English word sounds, and how far apart two such sounds are."""

import re
from functools import lru_cache

from rapidfuzz.distance import Levenshtein

# Applied in order. Capitals are finished sounds: T as in "the", S as in "she", N as in "sing".
# A long vowel that glides is two sounds, which keeps "time" well away from "team".
_SPELLINGS = [
    (re.compile(spelling), sound)
    for spelling, sound in (
        (r"^(?:to|too|two)$", "tU"),
        (r"^one$", "wAn"),
        (r"^the$", "TA"),
        (r"^timer", "tAImA"),
        (r"^[kg]n", "n"),
        (r"^wr", "r"),
        (r"wh", "w"),
        (r"mb$", "m"),
        (r"(?<=...)er$", "A"),
        (r"eigh|ai|ay|ey$", "EI"),
        (r"igh", "AI"),
        (r"(?<=.)gh", ""),
        (r"ph", "f"),
        (r"t?ch", "tS"),
        (r"sh|[ts]i(?=on)", "S"),
        (r"th", "T"),
        (r"c(?=[eiy])", "s"),
        (r"dg|j", "dS"),
        (r"qu", "kw"),
        (r"ck|[cq]", "k"),
        (r"x", "ks"),
        (r"ng", "N"),
        (r"a(?=[^aeiouAEIU]e[sd]?$)", "EI"),
        (r"[iy](?=[^aeiouAEIU]e[sd]?$)|i(?=nd$)", "AI"),
        (r"ee|ea", "I"),
        (r"oo|ew|ue$", "U"),
        (r"ou|ow", "AU"),
        (r"oa", "O"),
        (r"(?<=..[^aeiou])e(?=[sd]?$)", ""),
        (r"(?<=.)y", "I"),
        (r"z", "s"),
        *((vowel, vowel.upper()) for vowel in "aeiou"),
        (r"(\D)\1+", r"\1"),
    )
]
# Sounds that noise makes hard to tell apart.
_FAMILIES = str.maketrans("bdTgvSmNEIOU", "pttkfsnnAAAA")


@lru_cache(maxsize=1024)
def sound_of(word: str) -> str:
    """Anything but a lower-case English word stands for itself."""
    if not word.isascii():
        return word
    for spelling, sound in _SPELLINGS:
        word = spelling.sub(sound, word)
    return word


def distance(first: str, second: str) -> float:
    """Edits between two sounds. Swapping a sound for another of its family is half an edit."""
    if first == second:
        return 0.0
    families = Levenshtein.distance(first.translate(_FAMILIES), second.translate(_FAMILIES))
    return (Levenshtein.distance(first, second) + families) / 2
