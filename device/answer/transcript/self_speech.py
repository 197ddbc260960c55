"""Finds the speaker's own words and its wake word in a transcript."""

import re
from itertools import islice
from pathlib import PurePath

from rapidfuzz import fuzz

from device.answer.intents.grammar import Match
from device.answer.text import HAN, distance, sound_of, words_of
from device.locales import word_list
from device.locales.numbers import is_number

MAX_COMPARED = 2000  # characters of each side
LEAST_NEW_WORDS = 2  # one misheard word can turn an echo into a command: "end 10 minute timer"
ALIKE = 70
_INTERRUPTIONS = word_list("INTERRUPTIONS")
_WORD = re.compile(r"[A-Za-z]+(?:['’][A-Za-z]+)*")
_PAUSE = ",.!?;:…—，。！？；：、"
_GREETINGS = ("hey", "hi", "ok", "okay", "oh", "um", "uh")  # put before a bare name
SHORTEST_TAIL = 4  # fewer sounds than this are as likely to be a word of the command


def is_echo(heard: str, spoken: str, command: Match | None = None, guided: bool = False) -> bool:
    """Whether `heard` is probably a fragment, perhaps misheard, of what the device was saying."""
    words, own = words_of(heard[:MAX_COMPARED]), words_of(spoken[-MAX_COMPARED:])
    if not words or not own:
        return False
    if len(words) <= 2 and _INTERRUPTIONS.intersection(words):
        return False  # even if the reply held the word: a device that will not stop is worse
    # A real command has words that the reply lacks, and one more if the recogniser was biased to it.
    new = _new_words(command, words, own) if command else set()
    if len(new) >= LEAST_NEW_WORDS + guided and not new <= word_list("FUNCTION_WORDS"):
        return False
    sounds, own_sounds = [sound_of(word) for word in words], [sound_of(word) for word in own]
    needle, haystack = "".join(sounds), "".join(own_sounds)
    size = len(needle) + 2 * len(HAN.findall(needle))
    if size < 8:  # so few sounds turn up by chance inside other words
        return f" {' '.join(sounds)} " in f" {' '.join(own_sounds)} "
    # A follow-up question borrows the reply's words, but brings one of these that the reply lacks.
    asks = (_INTERRUPTIONS | word_list("FOLLOW_UP_QUESTION_WORDS")).intersection(words).difference(own)
    needed = 92 if asks else 80 if size < 14 else 74
    compare = fuzz.partial_ratio if len(needle) <= len(haystack) else fuzz.ratio
    return compare(needle, haystack) >= needed


def _new_words(command: Match, words: list[str], own: list[str]) -> set[str]:
    """The words that make it that command, and are like none that the device said."""
    free = words_of(" ".join(value for value in command.args.values() if isinstance(value, str)))
    return {
        word
        for word in words
        if word not in free and not is_number(word) and not any(_alike(word, other) for other in own)
    }


def _alike(word: str, other: str) -> bool:
    return other.startswith(word) or fuzz.ratio(sound_of(word), sound_of(other)) >= ALIKE


def _sound(word: str) -> str:
    word = re.sub("['’]", "", word.lower())
    return sound_of("okay" if word == "ok" else word)


def _slack(heard: str, parts: list[str], paused: bool) -> float:
    """How far inside its allowance the best reading of `heard` is; negative if it is something else."""
    whole, name = "".join(parts), parts[-1]
    # "Okay" or "hey" proves little, so the allowance never grows beyond half of the name.
    allowed = min(len(name) / 2, 0.3 * len(whole)) * (1 if paused else 0.75)
    readings = [(whole, allowed), (name, len(name) / (4 if paused else 6))]
    readings += [(name[cut:], 0.5 * paused) for cut in range(1, len(name) - SHORTEST_TAIL + 1)]
    return max(limit - distance(heard, sound) for sound, limit in readings)


def strip_wake_word(text: str, wake_word: str) -> str:
    """`wake_word` is a phrase, a name such as "hey_jarvis", or a model file that is named after it."""
    phrase = re.sub(r"[\W_]v?\d.*", "", PurePath(wake_word).stem)
    # A name typed without its space is still a greeting and a name.
    phrase = re.sub(r"^(hey|okay|ok)(?=[a-z]{4})", r"\1 ", phrase, flags=re.IGNORECASE)
    parts = [_sound(word) for word in _WORD.findall(phrase)]
    best, cut, heard, end = 0.0, 0, "", 0
    for word in islice(_WORD.finditer(text), len(parts) + 2 if parts else 0):
        if any(character.isalnum() for character in text[end : word.start()]):
            break  # a number or Chinese: the command has begun
        if not end and len(parts) == 1 and word[0].lower() in _GREETINGS:
            end = word.end()
            continue
        heard, end = heard + _sound(word[0]), word.end()
        slack = _slack(heard, parts, paused=text[end : end + 1] in _PAUSE)
        if slack > best or (slack == best and not cut):
            best, cut = slack, end
    return text[cut:].lstrip(_PAUSE + "- \t\n") if cut else text
