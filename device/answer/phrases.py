"""The fixed things that the device says, and the first words of replies to commands."""

from collections.abc import Callable, Iterator
from enum import Enum, auto

from device.answer.speech.clauses import split
from device.messages.listening import Phrase
from device.settings.schema import Language

_PHRASES: dict[Language, dict[Phrase, str]] = {
    "en": {
        Phrase.ACKNOWLEDGE: "One moment.",
        Phrase.CANNOT_HEAR: "Sorry, speech recognition isn't working right now.",
        Phrase.CANNOT_THINK: "Sorry, I can't get an answer right now.",
        Phrase.CANNOT_SPEAK: "Sorry, my voice isn't working right now.",
        Phrase.TOO_SLOW: "Sorry, that took too long. Please try again.",
        Phrase.KEY_REFUSED: "Sorry, the service refused my key. Please check my settings.",
        Phrase.WENT_WRONG: "Sorry, something went wrong. Please try again.",
    },
    "zh": {
        Phrase.ACKNOWLEDGE: "稍等。",
        Phrase.CANNOT_HEAR: "抱歉，语音识别暂时用不了。",
        Phrase.CANNOT_THINK: "抱歉，我现在没法回答。",
        Phrase.CANNOT_SPEAK: "抱歉，语音合成暂时用不了。",
        Phrase.TOO_SLOW: "抱歉，等得太久了，请再试一次。",
        Phrase.KEY_REFUSED: "抱歉，服务拒绝了我的密钥，请检查设置。",
        Phrase.WENT_WRONG: "抱歉，出了点问题，请再试一次。",
    },
}


class Line(Enum):
    """What an answer may say of itself."""

    DONE = auto()
    FAILED = auto()
    TOO_SLOW = auto()
    UNSURE = auto()
    NO_HOME = auto()
    NOTHING_SAID = auto()
    RECALLED = auto()
    UNKNOWN = auto()
    DECLINED = auto()


_LINES: dict[Language, dict[Line, str]] = {
    "en": {
        Line.DONE: "Done.",
        Line.FAILED: "Sorry, I couldn't do that.",
        Line.TOO_SLOW: "Sorry, I couldn't find out in time.",
        Line.UNSURE: "Sorry, I got no confirmation. It may have happened anyway.",
        Line.NO_HOME: "Sorry, I can't get through to Home Assistant.",
        Line.NOTHING_SAID: "I haven't said anything lately.",
        Line.RECALLED: "You told me: {}",
        Line.UNKNOWN: "Sorry, I don't know that one.",
        Line.DECLINED: "Okay, I've changed nothing.",
    },
    "zh": {
        Line.DONE: "好了。",
        Line.FAILED: "抱歉，这件事没办成。",
        Line.TOO_SLOW: "抱歉，没能及时查到。",
        Line.UNSURE: "抱歉，我没有收到确认，不过可能已经执行了。",
        Line.NO_HOME: "抱歉，我连不上智能家居。",
        Line.NOTHING_SAID: "我刚才没有说话。",
        Line.RECALLED: "你告诉过我：{}",
        Line.UNKNOWN: "抱歉，这个我还不会。",
        Line.DECLINED: "好的，没有改动。",
    },
}

# No clause of a hint may be a command, or the device could obey its own echo.
_HINTS: dict[Language, str] = {
    "en": "Sorry, I can only help with the time, my volume, timers and alarms, reminders and keeping notes.",
    "zh": "抱歉，我目前只会报时和控制音量，管理计时器和闹钟，以及帮你记事和到点提醒。",
}

_OPENERS = [
    *(
        w + mark
        for w in ["Sure", "OK", "Okay", "Yes", "No", "Sorry", "Well", "Of course", "Got it", "Done"]
        for mark in ",.!"
    ),
    *(w + mark for w in ["好的", "好", "当然", "是的", "抱歉", "没问题"] for mark in "，。！"),
]


def phrase(which: Phrase, language: Language) -> str:
    return _PHRASES[language][which]


def line(which: Line, language: Language) -> str:
    return _LINES[language][which]


def hint(language: Language) -> str:
    """What the device can do with no LLM."""
    return _HINTS[language]


def fixed_texts(language: Language) -> frozenset[str]:
    """What is worth keeping as sound: the phrases, and the clauses that replies often open with."""
    return frozenset([*_PHRASES[language].values(), *split(hint(language)), *_OPENERS])


OPENERS = ("It's", "现在是")
LONGEST_FIRST = 16  # characters; the rest of a longer clause is not made in time, and the reply would stutter


def with_opener(clauses: Iterator[str], is_command: Callable[[], bool]) -> Iterator[str]:
    for first in clauses:
        opener = next((o for o in OPENERS if first.startswith(o + " " * o.isascii())), None)
        if opener and len(first) <= LONGEST_FIRST and is_command():  # an LLM's sentence keeps its own melody
            yield opener
            first = first.removeprefix(opener).lstrip()
        yield first
        break
    yield from clauses
