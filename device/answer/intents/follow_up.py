"""What a person's answer to an action's question means."""

import re
from dataclasses import replace

from device.answer.intents.clock_times import read_clock
from device.answer.intents.free_text import suits_reminder
from device.answer.intents.grammar import Grammar, Match
from device.answer.intents.numbers import read_duration
from device.answer.text import HAN, words_of
from device.answer.transcript.end_of_turn import shape_of
from device.messages.listening import Shape

_SOUNDS = r"(?:(?:u+[hm]+|er|oh|ah|well|嗯|呃|哦) )*"
_YES = re.compile(
    rf"{_SOUNDS}(?:(?:yes|yeah|yep|yup|sure|ok|okay|alright|all right|correct|confirm|confirmed|absolutely"
    r"|definitely|of course|go ahead|do it|please do|im sure|i am sure|thats right"
    r"|是(?: 的)?|对(?: 的)?|好(?: 的)?|行|要(?: 的)?|可 以|确 [定认]|没 错|继 续|当 然) )+"
    r"(?:(?:forget|erase|delete|cancel|turn) (?:it|them|that|everything|all)(?: all| off)? "
    r"|(?:忘 掉|删 [掉除]|清 除|取 消|关 [掉闭]) )?(?:please |thanks |thank you |[吧啊呀] |谢 谢 )*"
)
_NO = re.compile(
    rf"{_SOUNDS}(?:(?:no|nope|nah|dont|do not|not now|nothing|neither|none|wait|(?:keep|leave) (?:it|them)"
    r"|不(?: [要用是行对])?|别|没 事|没 什 么|留 着|都 不(?: 要)?) )+"
    r"(?:(?:do|forget|erase|delete|cancel) (?:it|them|that"
    r"|anything) |(?:忘 掉|删(?: [掉除])?|清 除|取 消|关) )?"
    r"(?:please |thanks |thank you |[了吧啊] |谢 谢 )*"
)
_BEFORE_TEXT = re.compile(
    r"^(?:(?:u+[hm]+|oh|please|remind me)\b[\s,.]*)*(?:(?:to|about|that|of)\s+)?(?:提醒我(?:一下)?)?",
    re.IGNORECASE,
)


def _spaced(answer: str) -> str:
    return "".join(f"{word} " for word in words_of(answer))


def is_yes(answer: str) -> bool:
    """The whole answer must agree: "yes, but not the alarms" does not."""
    return bool(_YES.fullmatch(_spaced(answer)))


def is_no(answer: str) -> bool:
    return bool(_NO.fullmatch(_spaced(answer)))


def with_text(reminder: Match, answer: str, grammar: Grammar) -> Match | None:
    """The reminder with the answer as its text, if that is all that the answer is."""
    text = _BEFORE_TEXT.sub("", answer).strip()
    words = words_of(text)
    if not words or is_yes(answer) or shape_of(text) == Shape.FILLER:
        return None
    has_time = bool(reminder.args.keys() & {"hour", "seconds"})
    whole = grammar.match(f"提醒我{text}" if HAN.search(text) else f"remind me to {text}")
    if whole and whole.action == reminder.action:
        return None if has_time else whole
    fits = suits_reminder(words, reminder.args, before_time=False)
    return replace(reminder, args=reminder.args | {"text": text}) if fits else None


def with_time(reminder: Match, answer: str) -> Match | None:
    said = re.sub(
        rf"^{_SOUNDS}(?:remind me )?(?:在 )?|(?:(?:[之以] )?后 )?(?:please |吧 )?$", "", _spaced(answer)
    )
    if not (words := said.split()):
        return None
    seconds = read_duration(words[words[0] == "in" :])
    time = {"seconds": seconds} if seconds else read_clock(words)
    if not time or "repeat" in time:
        return None
    return replace(reminder, args=reminder.args | time)
