"""Judges from the words alone whether a speaker has finished.

A false COMPLETE cuts someone off and a false DANGLING makes them wait, so whatever is in doubt is UNSURE.
"""

import re

from device.answer.intents.grammar import Match
from device.answer.text import HAN, words_of
from device.answer.transcript.end_of_turn_en import english_shape
from device.answer.transcript.end_of_turn_zh import chinese_shape
from device.messages.listening import Shape

MAX_CHARACTERS = 400  # only the end of an utterance is looked at

_SOUND_TAG = re.compile(r"\[[^\]]*\]|\([^)]*\)|（[^）]*）|【[^】]*】|<[^>]*>|\*[^*]*\*|[♪♫]")
_HESITATION = re.compile(r"u+[hm]+|e+r+m*|[嗯呃]")
_FILLER = re.compile(
    r"u+[hm]+|e+r+m*|m+|m*h+m+|u*h+u+h*|a+h*|a+w+|o+h*|e+h+|a+h+a|(?:h+[aeo]+h*){2,}|ha+h?|heh|ugh|a+r+g+h"
    r"|yeah?|yep|yup|ok|okay|right|alright|sure|wow|whoa|oops|ouch|phew|ahem|a+h?t?c+h+o+|choo|psst"
    r"|[嗯呃哦噢喔啊哎唉诶嗳呀哟哇哈呵嘿嘻哼唔咳嚏对好额]"
)
_BACKCHANNELS = re.compile(r"\b(?:all right|i see|got it|[是好对] [的啊呀]|没 错|阿 嚏)\b")


def shape_of(text: str, match: Match | None = None) -> Shape:
    """`match` is the command that the grammar found in the text, if any."""
    text = text[-MAX_CHARACTERS:]
    spoken = _SOUND_TAG.sub(" ", text)
    words = words_of(spoken)
    if not words:
        return Shape.EMPTY if spoken == text else Shape.FILLER
    rest = _BACKCHANNELS.sub("", " ".join(words)).split()
    if words == ["you"]:  # what small recognisers make of a knock or a door
        return Shape.FILLER
    if words != ["a"] and all(_FILLER.fullmatch(word) for word in rest):
        return Shape.FILLER
    if _HESITATION.fullmatch(words[-1]):
        return Shape.DANGLING
    words = [word for word in words if not _HESITATION.fullmatch(word)]

    def by_wording(whole: bool) -> Shape:
        return chinese_shape("".join(words), whole) if HAN.search(spoken) else english_shape(words, whole)

    if match and match.open_ended:
        lacks_text = match.action == "set_reminder" and "text" not in match.args
        return Shape.DANGLING if lacks_text and by_wording(False) == Shape.DANGLING else Shape.EXTENSIBLE
    return by_wording(match is not None)
