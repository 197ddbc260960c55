from collections.abc import Callable

from device.actions.household import turned_off
from device.answer.end_of_turn import ending_of
from device.answer.intents.grammar import NEVER_MIND, STOP, Grammar, Match, with_confirmation
from device.answer.text import normalise
from device.answer.transcript import continues, is_echo, spoken_part, strip_wake_word, trust_in
from device.asr.base import Transcript, join
from device.backends.base import TextStore
from device.messages.listening import Heard, Listen
from device.settings.schema import Settings
from device.settings.sentences import sentences_file

# The commands that need no wake word while something rings.
WITHOUT_WAKING = (STOP, NEVER_MIND, "snooze", "extend_timer", "cancel_timer", "cancel_alarm")
# And during a call, when most of those could be meant for the caller.
IN_A_CALL = (STOP, "answer_call", "hang_up", "change_volume")


class _CachedGrammar(Grammar):
    """Keeps the latest match: the final transcript and the answerer usually ask about the same text."""

    _latest: tuple[str, Match | None] = ("", None)

    def match(self, text: str) -> Match | None:
        if (latest := self._latest)[0] != text:
            latest = self._latest = text, super().match(text)
        return latest[1]


def grammar_for(settings: Settings) -> Grammar:
    language, *others = settings.device.languages
    grammar = _CachedGrammar(language, sentences_file(settings.commands), turned_off(settings), others)
    grammar.warm()
    return grammar


class TranscriptAnalyser:
    """Makes a `Heard` event of each transcript, and stores its words."""

    def __init__(
        self,
        grammar: Grammar,
        texts: TextStore,
        wake_word: str,
        spoken: Callable[[], str],
        expects: Callable[[str], tuple[Match | None, bool]] = lambda _: (None, False),
    ) -> None:
        """`expects` is as `Answerer.expects`."""
        self._grammar, self._texts, self._spoken, self._expects = grammar, texts, spoken, expects
        self.wake_word, self.in_call = wake_word, False

    def for_turn(self, listen: Listen) -> Callable[[Transcript], Heard]:
        last_key, number, languages = None, None, self._grammar.languages

        def read(result: Transcript) -> Heard:
            nonlocal last_key, number
            text = spoken_part(join([result.settled, result.interim]), *languages)
            if listen.woken:
                text = strip_wake_word(text, self.wake_word)
            guided = result.guided
            match = self._grammar.match(text)
            action = match.action if match else None
            text = with_confirmation(text, match) if guided else text
            if listen.local_only and action not in (IN_A_CALL if self.in_call else WITHOUT_WAKING):
                text, match = "", None
            key = normalise(text)
            expected, is_answer = self._expects(text) if key else (None, False)
            ending = ending_of(text, expected or match, *languages, is_answer=is_answer)
            number, last_key = self._texts.put(text, number if key == last_key else None), key
            return Heard(
                listen.turn,
                number,
                result.covers,
                result.final,
                ending.shape,
                command=match is not None,
                continues=continues(text, *languages),
                echo=listen.overlaps and is_echo(text, self._spoken(), match, guided, *languages),
                trust=trust_in(text, result.confidence, listen.overlaps, match, guided),
                guided=guided,
                finished=ending.finished and round(ending.finished, 5),
            )

        return read
