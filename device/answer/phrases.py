"""The fixed things that the device says, and the first words of replies to commands."""

from collections.abc import Callable, Iterator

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


def with_opener(clauses: Iterator[str], is_command: Callable[[], bool]) -> Iterator[str]:
    """Splits "It's" off a command's reply, so that it plays from the cache while the rest is synthesised."""
    for first in clauses:
        opener = next((o for o in OPENERS if first.startswith(o + " " * o.isascii())), None)
        if opener and len(first) <= LONGEST_FIRST and is_command():  # an LLM's sentence keeps its intonation
            yield opener
            first = first.removeprefix(opener).lstrip()
        yield first
        break
    yield from clauses
