"""Turns transcripts into the facts that the core decides by, and keeps the words that it never sees."""

import itertools
import threading
from collections.abc import Callable

from device.answer.intents.grammar import NEVER_MIND, STOP, Grammar, as_a_guess
from device.answer.text import normalise
from device.answer.transcript.confidence import continues, spoken_part, trust_in
from device.answer.transcript.end_of_turn import shape_of
from device.answer.transcript.self_speech import is_echo, strip_wake_word
from device.asr.base import Transcript, join
from device.messages.listening import Heard, Listen

KEPT = 256


class Texts:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._texts: dict[int, str] = {}

    def put(self, text: str, number: int | None = None) -> int:
        """A new number, or a new spelling for an old one."""
        with self._lock:
            number = number or next(self._numbers)
            self._texts[number] = text
            if len(self._texts) > KEPT:
                del self._texts[next(iter(self._texts))]
            return number

    def clear(self) -> None:
        with self._lock:
            self._texts.clear()

    def get(self, number: int) -> str:
        return self._texts.get(number, "")


# Understood while something rings.
WITHOUT_WAKING = (STOP, NEVER_MIND, "snooze", "extend_timer", "cancel_timer", "cancel_alarm")


class TranscriptAnalyser:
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
            if listen.local_only and action not in WITHOUT_WAKING:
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
