"""Turns one turn's transcripts into the facts that the core decides by."""

from collections.abc import Callable

from device.answer.echoes import is_echo
from device.answer.grammar import NEVER_MIND, STOP, Grammar, as_a_guess
from device.answer.judge import continues, trust_in
from device.answer.shape import shape_of
from device.answer.text import normalise
from device.answer.transcripts import spoken_part
from device.answer.wake_text import strip_wake_word
from device.asr.base import Transcript
from device.asr.text import join
from device.messages.listening import Heard, Listen
from device.runtime.texts import Texts

# Understood while something rings.
WITHOUT_WAKING = (STOP, NEVER_MIND, "snooze", "extend_timer", "cancel_timer", "cancel_alarm")


class Reader:
    def __init__(self, grammar: Grammar, texts: Texts, wake_word: str, spoken: Callable[[], str]) -> None:
        self._grammar, self._texts, self._spoken = grammar, texts, spoken
        self.wake_word = wake_word

    def for_turn(self, listen: Listen) -> Callable[[Transcript], Heard]:
        last_key, number = None, None

        def read(result: Transcript) -> Heard:
            nonlocal last_key, number
            text = spoken_part(join([result.settled, result.interim]))
            if listen.woken:
                text = strip_wake_word(text, self.wake_word)
            guided = result.guided
            match = self._grammar.match(text)
            action = match.action if match else None
            text = as_a_guess(text, match) if guided else text
            if listen.guarded and action not in WITHOUT_WAKING:
                text, match = "", None
            key = normalise(text)
            number, last_key = self._texts.put(text, number if key == last_key else None), key
            return Heard(
                listen.turn,
                number,
                result.covers,
                result.final,
                shape_of(text, match is not None),
                command=match is not None,
                continues=continues(text),
                echo=listen.overlaps and is_echo(text, self._spoken(), match, guided),
                trust=trust_in(text, result.confidence, listen.overlaps, match is not None, guided),
                guided=guided,
            )

        return read
