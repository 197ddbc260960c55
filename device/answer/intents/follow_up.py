"""What a person's answer to an action's question means."""

import re
from dataclasses import replace

from device.answer.intents.free_text import suits_reminder
from device.answer.intents.grammar import Grammar, Match
from device.answer.text import HAN, words_of
from device.answer.transcript import shape_of
from device.locales import definitions, locale_of_script, regex, rewrite, word_list
from device.locales.numbers import read_duration
from device.locales.times import read_clock
from device.messages.listening import Shape

_SOUNDS = f"(?:{regex('BEFORE_AN_ANSWER')} )*"
_YES = re.compile(f"{_SOUNDS}(?:{regex('YES')} )+(?:{regex('YES_VERB')} )?(?:{regex('AFTER_YES')} )*")
_NO = re.compile(f"{_SOUNDS}(?:{regex('NO')} )+(?:{regex('NO_VERB')} )?(?:{regex('AFTER_NO_ANSWER')} )*")


def _spaced(answer: str) -> str:
    return "".join(f"{word} " for word in words_of(answer))


def is_yes(answer: str) -> bool:
    """The whole answer must agree: "yes, but not the alarms" does not."""
    return bool(_YES.fullmatch(_spaced(answer)))


def is_no(answer: str) -> bool:
    return bool(_NO.fullmatch(_spaced(answer)))


def with_text(reminder: Match, answer: str, grammar: Grammar) -> Match | None:
    """The reminder with the answer as its text, if that is all that the answer is."""
    text = rewrite("BEFORE_REMINDER_TEXT", answer).strip()
    words = words_of(text)
    if not words or is_yes(answer) or shape_of(text) == Shape.FILLER:
        return None
    has_time = bool(reminder.args.keys() & {"hour", "seconds"})
    whole = grammar.match(locale_of_script(han=bool(HAN.search(text))).words.REMIND_ME.format(text))
    if whole and whole.action == reminder.action:
        return None if has_time else whole
    fits = suits_reminder(words, reminder.args, before_time=False)
    return replace(reminder, args=reminder.args | {"text": text}) if fits else None


def with_time(reminder: Match, answer: str) -> Match | None:
    before = _SOUNDS + "".join(definitions("BEFORE_REMINDER_TIME"))
    after = f"{regex('AFTER_A_DURATION')}?{regex('AFTER_REMINDER_TIME')}?"
    said = re.sub(f"^{before}|{after}$", "", _spaced(answer))
    if not (words := said.split()):
        return None
    seconds = read_duration(words[words[0] in word_list("BEFORE_A_DURATION") :])
    time = {"seconds": seconds} if seconds else read_clock(words)
    if not time or "repeat" in time:
        return None
    return replace(reminder, args=reminder.args | time)
