"""Turns one turn's transcripts into the facts that the core decides by."""

from collections.abc import Callable

from device.answer.echoes import is_blurred_stop, is_echo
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
        self._grammar, self._texts, self._wake_word, self._spoken = grammar, texts, wake_word, spoken

    def for_turn(self, listen: Listen) -> Callable[[Transcript], Heard]:
        last_key, number = None, None

        def read(result: Transcript) -> Heard:
            nonlocal last_key, number
            text = whole = spoken_part(join([result.settled, result.interim]))
            if listen.woken:
                text = strip_wake_word(text, self._wake_word)
            guided = result.guided
            if listen.overlaps and is_blurred_stop(text, self._spoken()):
                text, guided = "Stop.", True
            match = self._grammar.match(text)
            action = match.action if match else None
            text = as_a_guess(text, match) if guided else text
            # With no wake word before it, this is the wake word misheard; to ignore it costs only a wait.
            misheard = listen.woken and text == whole and action == NEVER_MIND and not (match and match.args)
            if misheard or (listen.guarded and action not in WITHOUT_WAKING):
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
