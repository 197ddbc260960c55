"""Analyses a transcript: what in it is speech, how far to trust it, and whether it is an echo."""

import re
from functools import cache
from itertools import islice
from pathlib import PurePath
from typing import TYPE_CHECKING

from rapidfuzz import fuzz

from device.answer.text import HAN, distance, sound_of, words_of
from device.locales import Language, pattern, regex, understood, word_list
from device.locales.numbers import is_number
from device.messages.listening import Trust

if TYPE_CHECKING:
    from device.answer.intents.match import Match

# Small recognisers write words for any noise, but seldom with much confidence.
LEAST_CONFIDENCE, LEAST_CONFIDENCE_OVER_A_REPLY = 0.3, 0.45
WEAK, SURE = 0.6, 0.8
MAX_COMPARED = 2000  # characters of each side
LEAST_NEW_WORDS = 2  # one misheard word can turn an echo into a command: "end 10 minute timer"
ALIKE = 70
SHORTEST_TAIL = 4  # fewer sounds than this are as likely to be a word of the command

_SOUNDS = regex("SOUND_NAME")
_LETTERS = r"(?:[^\W\d]|[ ,.:'’-])"  # no digits or operators, so a typed "(3 + 4)" stays
_LABEL = re.compile(
    rf"<\|[^|<>]{{1,30}}\|>|<{_LETTERS}{{1,30}}>"  # a model's own tokens
    rf"|(?<![A-Za-z0-9])\[(?:{_LETTERS}{{2,60}}|speaker[ _]?\d+)\]:?|【{_LETTERS}{{1,30}}】"
    rf"|\{{{_SOUNDS}[a-z]*\}}|©[^.!?]{{0,40}}"
    rf"|\[[\d:.]+ *--> *[\d:.]+\]|[♪♫🎵🎶][^♪♫🎵🎶]{{0,300}}[♪♫🎵🎶]|[♪♫🎵🎶🎼]"
    rf"|(?<![A-Za-z0-9])\*{_LETTERS}{{3,60}}\*(?![A-Za-z0-9])",
    re.IGNORECASE,
)
# Round brackets also hold what people say, so there the place or the words must show a label.
_ASIDE = re.compile(rf"[(（]{_LETTERS}{{1,60}}[)）]")
_SOUND = re.compile(rf"(?<![a-z]){_SOUNDS}", re.IGNORECASE)
_SPEAKER = re.compile(rf"^\s*(?:>>+|[-–—](?= )|{regex('SPEAKER_LABEL')})", re.IGNORECASE)
_SENTENCE = re.compile(r".+?(?:[.!?]+(?:\s+|$)|[。！？]+|$)", re.DOTALL)
_WORD = re.compile(r"[A-Za-z]+(?:['’][A-Za-z]+)*")
_PAUSE = ",.!?;:…—，。！？；：、"
_GREETINGS = word_list("BEFORE_A_WAKE_WORD")


@cache
def _hallucinations(*languages: Language) -> list[tuple[str, re.Pattern[str]]]:
    return [(one.space, re.compile(one.words.HALLUCINATION)) for one in understood(*languages)]


def _without_hallucination(sentence: str, languages: tuple[Language, ...]) -> str:
    words = words_of(sentence)
    if any(known.fullmatch(space.join(words)) for space, known in _hallucinations(*languages)):
        return ""
    parts = re.split("(?<=[,，])", sentence)  # it may follow real speech after only a comma
    kept = "".join(p for p in parts if not pattern("THANKS_FOR_WATCHING").fullmatch(" ".join(words_of(p))))
    return sentence if kept == sentence else kept.rstrip(" ,，") + " "


def spoken_part(transcript: str, *languages: Language) -> str:
    """The transcript without labels and hallucinations. It is empty if nothing else was in it."""

    def aside(found: re.Match[str]) -> str:
        leads = not words_of(found.string[: found.start()])
        return " " if leads or _SOUND.search(found[0]) else found[0]

    text = _SPEAKER.sub("", _ASIDE.sub(aside, _LABEL.sub(" ", transcript)))
    text = "".join(_without_hallucination(one, languages) for one in _SENTENCE.findall(text))
    if text == transcript:
        return text
    return " ".join(text.split()).lstrip(" ,.，。") if words_of(text) else ""


def trust_in(
    text: str, confidence: float | None, over_a_reply: bool, command: "Match | None", guided: bool
) -> Trust:
    # Noise is seldom written down as a whole command, unless the recogniser was biased to it,
    # or a keyword was enough to match.
    is_credible = command is not None and not (over_a_reply and (guided or not command.is_sentence))
    if not is_credible and _is_noise(text, confidence, over_a_reply):
        return Trust.NONE
    if confidence is None:
        return Trust.FAIR
    return Trust.WEAK if confidence < WEAK else Trust.SURE if confidence >= SURE else Trust.FAIR


def _is_noise(text: str, confidence: float | None, over_a_reply: bool) -> bool:
    words = words_of(text)
    if len(words) >= 6 and len(set(words)) <= len(words) / 3:  # a decoder in a loop
        return True
    if len(words) == 1 and words[0] in word_list("NEVER_ALONE"):
        return True
    least = LEAST_CONFIDENCE_OVER_A_REPLY if over_a_reply else LEAST_CONFIDENCE
    return confidence is not None and confidence < least


def continues(text: str, *languages: Language) -> bool:
    return any(word in word_list("CONNECTIVES", *languages) for word in words_of(text)[:1])


def is_echo(
    heard: str, spoken: str, command: "Match | None" = None, guided: bool = False, *languages: Language
) -> bool:
    """Whether `heard` is probably a fragment, perhaps misheard, of what the device was saying."""
    words, own = words_of(heard[:MAX_COMPARED]), words_of(spoken[-MAX_COMPARED:])
    if not words or not own:
        return False
    interruptions = word_list("INTERRUPTIONS", *languages)
    if len(words) <= 2 and interruptions.intersection(words):
        return False  # even if the reply held the word: a device that will not stop is worse
    # A real command has words that the reply lacks, and one more if the recogniser was biased to it.
    new = _new_words(command, words, own) if command else set()
    if len(new) >= LEAST_NEW_WORDS + guided and not new <= word_list("FUNCTION_WORDS", *languages):
        return False
    sounds, own_sounds = [sound_of(word) for word in words], [sound_of(word) for word in own]
    needle, haystack = "".join(sounds), "".join(own_sounds)
    size = len(needle) + 2 * len(HAN.findall(needle))
    if size < 8:  # so few sounds turn up by chance inside other words
        return f" {' '.join(sounds)} " in f" {' '.join(own_sounds)} "
    # A follow-up question borrows the reply's words, but brings one of these that the reply lacks.
    asks = (
        (interruptions | word_list("FOLLOW_UP_QUESTION_WORDS", *languages))
        .intersection(words)
        .difference(own)
    )
    needed = 92 if asks else 80 if size < 14 else 74
    compare = fuzz.partial_ratio if len(needle) <= len(haystack) else fuzz.ratio
    return compare(needle, haystack) >= needed


def _new_words(command: "Match", words: list[str], own: list[str]) -> set[str]:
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


def _margin(heard: str, parts: list[str], paused: bool) -> float:
    """By how much `heard` is within the distance allowed from the wake word; negative if it is not."""
    whole, name = "".join(parts), parts[-1]
    # "Okay" or "hey" proves little, so the allowed distance is at most half of the name.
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
        margin = _margin(heard, parts, paused=text[end : end + 1] in _PAUSE)
        if margin > best or (margin == best and not cut):
            best, cut = margin, end
    return text[cut:].lstrip(_PAUSE + "- \t\n") if cut else text
