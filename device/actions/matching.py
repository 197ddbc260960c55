"""Search terms of a text, and whether two names match despite a recogniser's errors."""

import re
import unicodedata
from itertools import pairwise

from rapidfuzz import fuzz

from device.actions.wording import tidy

_HAN = "\u3400-\u9fff"
_TOKEN = re.compile(rf"([{_HAN}]+)|([^\W_{_HAN}]+)")
_ENDINGS = re.compile(r"['’](?:s|re|m|ve|d|ll)\b|(?<=\w)['’]|(?<=wi)[- ](?=fi\b)")
# "Name" alone tells nothing, since a dog is as likely to be "called" something.
_OWN_NAME = re.compile(r"\bmy name\b|\bi am called\b|我的?名字|我叫")
_EMPTY_EN = """
    a about again am an and any anything are at be been by called can could did do does for from had has
    have he her his i in is it its keep kept know leave left me mine my name named of on or our please put
    recall remember said say she so that the their them there these they this those to told tell us was we
    were what whats when where wheres which who whose will with would you your
"""
_STOP_EN = frozenset(_EMPTY_EN.split())
_STOP_ZH = re.compile(
    "什么时候|告诉我|记不记得|还记得|记得|知道|请问|关于|什么|哪里|哪儿|哪天|哪个|地方|多少|名字|我们|几月|几号|几点"
    "|[我你他她它的了吗呢吧啊呀是在把放叫有哪谁啥这那]"
)


def _stem(word: str) -> str:
    """Crude, but the same on both sides of a search."""
    if len(word) > 3 and word.isalpha():
        word = re.sub(r"(?<=..)ies$", "y", word)
        word = re.sub(r"(?<=[^s])s$", "", word)
        word = re.sub(r"(?<=...)(?:ing|ed|e)$", "", word)
    return word.replace("our", "or") if len(word) > 5 else word


def _folded(text: str) -> str:
    return _ENDINGS.sub("", unicodedata.normalize("NFKC", text).casefold())


def fingerprint(text: str) -> str:
    """Equal for texts that differ only in case, spacing and punctuation."""
    return re.sub(r"(?<!\d)[\W_]|[\W_](?!\d)", "", _folded(text))


def terms(text: str) -> tuple[list[str], list[str]]:
    """Words, with each Chinese character as one, and the Chinese bigrams. Letters and digits only."""
    words: list[str] = []
    bigrams: list[str] = []
    for han, word in _TOKEN.findall(_STOP_ZH.sub(" ", _OWN_NAME.sub(" ownname ", _folded(text)))):
        if han:
            words += han
            bigrams += map("".join, pairwise(han))
        elif word not in _STOP_EN:
            words.append(_stem(word))
    return list(dict.fromkeys(words)), list(dict.fromkeys(bigrams))


LONGEST_NAME = 60
NEAR_ENOUGH = 70
_PADDING = re.compile(
    r"^(?:(?:the|my|a|an|to|for|about)\s+)+|\s*\b(?:timer|alarm)$|的?(?:计时器|定时器|闹钟)$", re.IGNORECASE
)
_SMALL = """one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {
    **{word: n for n, word in enumerate(_SMALL.split(), 1)},
    **{word: 10 * n for n, word in enumerate(_TENS.split(), 2)},
    **{digit: n for n, digit in enumerate("一二三四五六七八九", 1)},
    "两": 2,
}


def bare(name: str) -> str:
    """The name in "the pasta timer" is "pasta"."""
    return _PADDING.sub("", tidy(name))[:LONGEST_NAME]


def _key(name: str) -> str:
    """Lower case, with numbers below 100 in digits."""
    name = bare(name).lower().replace("-", " ")
    name = re.sub(r"[a-z]+|.", lambda word: str(_VALUES.get(word[0], word[0])), name)
    name = re.sub(r"(\d?)十(\d?)", lambda tens: f"{tens[1] or 1}{tens[2] or 0}", name)
    name = re.sub(r"\b([2-9])0 ([1-9])\b", r"\1\2", name)
    name = re.sub(r"\b(second|minute|hour)s\b", r"\1", name)
    return " ".join(filter(None, map(fingerprint, name.split())))


def likeness(said: str, known: str, alone: bool = False) -> float:
    """From 0 to 100. With `alone`, nothing may have been said beside the name."""
    said, known = _key(said), _key(known)
    if not said or not known or not set(re.findall(r"\d+", said)) <= set(re.findall(r"\d+", known)):
        return 0  # "5 minute" is no slip for "15 minute"
    if said == known:
        return 100
    words, known_words = said.split(), known.split()
    if set(words) <= set(known_words) or (not said.isascii() and said in known):
        return 99
    if alone and not said.isascii():
        return 0
    if set(known_words) <= set(words) or (not known.isascii() and known in said):
        return 0 if alone else 90
    # Word by word too, or "call mum" would pass for "call Tom".
    each = min(max(fuzz.ratio(word, other) for other in known_words) for word in words)
    return max(each, 95 if said.replace(" ", "") == known.replace(" ", "") else 0)
