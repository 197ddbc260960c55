"""Judges from the words alone whether a speaker has finished.

A false COMPLETE cuts someone off and a false DANGLING makes them wait, so whatever is in doubt is UNSURE.
"""

import re

from device.answer.intents.grammar import Match
from device.answer.text import HAN, words_of
from device.locales import locale_of_script, pattern
from device.messages.listening import Shape

MAX_CHARACTERS = 400  # only the end of an utterance is looked at

_SOUND_TAG = re.compile(r"\[[^\]]*\]|\([^)]*\)|（[^）]*）|【[^】]*】|<[^>]*>|\*[^*]*\*|[♪♫]")
_HESITATION, _FILLER, _BACKCHANNELS = pattern("HESITATION"), pattern("FILLER"), pattern("BACKCHANNEL")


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
    locale = locale_of_script(han=bool(HAN.search(spoken)))
    if match and match.open_ended:
        lacks_text = match.action == "set_reminder" and "text" not in match.args
        dangles = lacks_text and locale.shape(words, False) == Shape.DANGLING
        return Shape.DANGLING if dangles else Shape.EXTENSIBLE
    return locale.shape(words, match is not None)
