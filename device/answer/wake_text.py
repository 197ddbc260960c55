"""Taking the wake word off the front of a transcript."""

import re
from itertools import islice
from pathlib import PurePath

from device.answer.sounds import distance, sound_of

_WORD = re.compile(r"[A-Za-z]+(?:['’][A-Za-z]+)*")
_PAUSE = ",.!?;:…—，。！？；：、"
_GREETINGS = ("hey", "hi", "ok", "okay", "oh", "um", "uh")  # put before a bare name
SHORTEST_TAIL = 4  # fewer sounds than this are as likely to be a word of the command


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
