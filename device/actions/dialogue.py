"""What an action may say in place of acting: which one, whether to go ahead, what is missing, or no."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

from device.actions.matching import NEAR_ENOUGH, likeness

Args = dict[str, Any]
Option = Args | Callable[[], str]  # more arguments for the same action, or the rest of its work

_AROUND = re.compile(
    r"^(?:(?:u[mh]|oh|just|please|i mean|the|my)\b[\s,]*)+|(?:[\s,]+(?:o'?clock|one|won|reminder|please))+$"
    r"|^(?:就?是|那个)|的?(?:那一?个|提醒)?[吧啊]?$"
)
_ALL = re.compile("(?:both|all)(?: of them)?|(?:[两三]个|全)?都要?|全部")
_PLACES = {"first": 0, "second": 1, "third": 2, "last": -1}
_PLACES |= {"第一个": 0, "第二个": 1, "第三个": 2, "最后一个": -1}


class Question(str):
    """A sentence like any other, which also knows what each answer to it would do."""

    options: Mapping[str, Option]  # by name, in the order spoken

    @classmethod
    def of(cls, sentence: str, options: Mapping[str, Option]) -> Self:
        question = cls(sentence)
        question.options = options
        return question

    def meant(self, answer: str) -> list[Option]:
        """Empty unless the whole answer picks from the options."""
        said, options = _AROUND.sub("", answer.lower().strip(" .,!?。，！？")), [*self.options.values()]
        if _ALL.fullmatch(said):
            return options
        if said in _PLACES:
            return options[_PLACES[said] :][:1]
        scores = [likeness(_spaced(said), _spaced(name), alone=True) for name in self.options]
        best = max(scores, default=0)
        return [options[scores.index(best)]] if best >= NEAR_ENOUGH and scores.count(best) == 1 else []


class Confirmation(Question):
    """Asks before something that cannot be undone. Nothing has happened until `proceed` is called."""

    proceed: Callable[[], str]

    @classmethod
    def before(cls, proceed: Callable[[], str], sentence: str) -> Self:
        question = cls.of(sentence, {})
        question.proceed = proceed
        return question


class Refusal(str):
    """Says why nothing was done."""


class FinalRefusal(Refusal):
    """One that a model gets no second try at, since its next call would be for something else."""


class MissingDetail(Question):
    """Asks for a reminder's text or its time."""

    wanted: Literal["text", "time"]

    @classmethod
    def asking(cls, wanted: Literal["text", "time"], sentence: str) -> Self:
        question = cls.of(sentence, {})
        question.wanted = wanted
        return question


def _spaced(name: str) -> str:
    """So that "seven thirty" is like "7:30", and "seven oh five" like "7:05"."""
    return re.sub(":0(?=[1-9])", " oh ", name).replace(":", " ").replace("点半", "点30")
