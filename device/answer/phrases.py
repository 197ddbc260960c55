"""The fixed things that the device says, and the first words of replies to commands."""

from device.answer.speech.clauses import split
from device.locales import Language, definitions, get_locale
from device.messages.listening import Phrase

OPENERS = tuple(definitions("TIME_OPENER"))
LONGEST_FIRST = 16  # characters; the rest of a longer clause is not made in time, and the reply would stutter


def phrase(which: Phrase, language: Language) -> str:
    return get_locale(language).say(which.name.lower())


def fixed_texts(language: Language) -> frozenset[str]:
    """What the phrase cache keeps: the phrases, and the clauses that replies often open with."""
    texts = [*(phrase(which, language) for which in Phrase), *split(get_locale(language).say("hint"))]
    for words, marks in definitions("REPLY_OPENERS"):
        texts += [word + mark for word in words for mark in marks]
    return frozenset(texts)


def split_opener(clause: str) -> list[str]:
    """Splits "It's" off a short clause, so that it plays from the cache while the rest is synthesised."""
    opener = next((o for o in OPENERS if clause.startswith(o + " " * o.isascii())), None)
    if not opener or len(clause) > LONGEST_FIRST:
        return [clause]
    return [opener, clause.removeprefix(opener).lstrip()]
