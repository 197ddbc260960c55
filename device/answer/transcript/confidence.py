"""Removes sound labels and known hallucinations from a transcript, and rates what is left."""

import re

from device.answer.text import words_of
from device.locales import all_locales, pattern, regex, word_list
from device.messages.listening import Trust

# Small recognisers write words for any noise, but seldom with much confidence.
LEAST_CONFIDENCE, LEAST_CONFIDENCE_OVER_A_REPLY = 0.3, 0.45
WEAK, SURE = 0.6, 0.8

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
_HALLUCINATIONS = [(one.space, re.compile(one.module("words").HALLUCINATION)) for one in all_locales()]


def _without_hallucination(sentence: str) -> str:
    words = words_of(sentence)
    if any(known.fullmatch(space.join(words)) for space, known in _HALLUCINATIONS):
        return ""
    parts = re.split("(?<=[,，])", sentence)  # it may follow real speech after only a comma
    kept = "".join(p for p in parts if not pattern("THANKS_FOR_WATCHING").fullmatch(" ".join(words_of(p))))
    return sentence if kept == sentence else kept.rstrip(" ,，") + " "


def spoken_part(transcript: str) -> str:
    """The transcript without labels and hallucinations. It is empty if nothing else was in it."""

    def aside(found: re.Match[str]) -> str:
        leads = not words_of(found.string[: found.start()])
        return " " if leads or _SOUND.search(found[0]) else found[0]

    text = _SPEAKER.sub("", _ASIDE.sub(aside, _LABEL.sub(" ", transcript)))
    text = "".join(map(_without_hallucination, _SENTENCE.findall(text)))
    if text == transcript:
        return text
    return " ".join(text.split()).lstrip(" ,.，。") if words_of(text) else ""


def trust_in(text: str, confidence: float | None, over_a_reply: bool, command: bool, guided: bool) -> Trust:
    # Noise is seldom written down as a whole command, unless the recogniser was biased to it.
    is_credible = command and not (guided and over_a_reply)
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


def continues(text: str) -> bool:
    return any(word in word_list("CONNECTIVES") for word in words_of(text)[:1])
