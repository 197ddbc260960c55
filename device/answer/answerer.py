"""From a question to clauses: a command if the grammar knows it, else whatever is set to answer."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf

from device.actions.base import Door
from device.actions.question import Question
from device.actions.table import Actions
from device.answer.clauses import split
from device.answer.dialogue import MUTE
from device.answer.failover import Responders
from device.answer.grammar import NEVER_MIND, REPEAT, STOP, Grammar, Match
from device.answer.history import Exchange
from device.answer.performer import Performer
from device.answer.phrases import Line, hint, line
from device.answer.prompt import Prompt
from device.answer.responder import Progress
from device.answer.shape import shape_of
from device.answer.transcripts import spoken_part
from device.messages.words import Shape
from device.settings.schema import Settings

HINT_EVERY_S = 120.0
SET_TIMER, STOP_RINGING, CALL_FOR_HELP = "set_timer", "stop_ringing", "call_for_help"
_CLOSING = (STOP, NEVER_MIND, MUTE)
_ALWAYS_OURS = (*_CLOSING, CALL_FOR_HELP)  # even while Home Assistant waits for a reply


class Answerer:
    def __init__(
        self,
        settings: Settings,
        grammar: Grammar,
        actions: Actions,
        prompt: Prompt,
        performer: Performer,
        responders: Responders | None,
    ) -> None:
        self._language, self._grammar, self._actions = settings.device.language, grammar, actions
        self._performer, self.responders = performer, responders
        self._history, self._memory = prompt.history, prompt.memory
        self._can_ring = any(tool["function"]["name"] == STOP_RINGING for tool in actions.tools())
        self._listen, self._hinted_at = settings.listen, -inf

    def warm(self) -> None:
        if self.responders:
            self.responders.warm()

    def close(self) -> None:
        if self.responders:
            self.responders.close()

    def begin(self, reply: int, question: str, joins: int | None) -> Exchange:
        return self._history.begin(reply, spoken_part(question), joins)

    def remember(self, exchange: Exchange, said: str) -> None:
        exchange.said = said
        self._history.add(exchange)
        if exchange.kind == "hint" and said:
            self._hinted_at = time.monotonic()

    def forget(self) -> None:
        """Drop the conversation, with any exchange under way. Any thread may call it."""
        self._history.forget()
        if self.responders:
            self.responders.forget()

    def answer(self, exchange: Exchange, progress: Progress) -> Iterator[str]:
        """The question may be a guess: nothing has an effect before `progress.may_act` returns."""
        for clause in self._clauses(exchange, progress):
            progress.on_token()
            exchange.clauses.append(clause)
            asks = clause.rstrip("\"'”’」) ").endswith(("?", "？"))
            exchange.expects_reply = bool(asks or exchange.home_asks or exchange.asks) and not exchange.closes
            yield clause

    def _clauses(self, exchange: Exchange, progress: Progress) -> Iterable[str]:
        if not exchange.question:  # it held only a recogniser's labels
            exchange.kind = "command"
            return ()
        match = self._grammar.match(exchange.question)
        home = self.responders and self.responders.home
        if home and exchange.answers_home and not (match and match.action in _ALWAYS_OURS):
            return home.answer(exchange, progress)
        # Here "the five minute timer" names one, and asks for no new one.
        if exchange.answers and (not match or match.action == SET_TIMER):
            command, question = exchange.answers
            if meant := question.meant(exchange.question):
                commands = (replace(command, args=command.args | args) for args in meant)
                return [clause for one in commands for clause in self._obey(one, exchange, progress)]
        if match:
            return self._obey(match, exchange, progress)
        if self.responders:
            return self.responders.answer(exchange, progress)
        return split(self._alone(exchange))

    def _obey(self, match: Match, exchange: Exchange, progress: Progress) -> Iterable[str]:
        exchange.kind, exchange.closes = "command", match.action in _CLOSING
        if match.action == REPEAT:
            exchange.asks = exchange.answers
            return self._history.last_reply or split(line(Line.NOTHING_SAID, self._language))
        action = STOP_RINGING if match.action == STOP else match.action
        if action == NEVER_MIND or (action == STOP_RINGING and not self._can_ring):
            return ()
        if effect := self._actions.has_effect(action):
            progress.may_act(False)
        outcome = self._performer.run(action, match.args, Door.SPEECH)
        if not effect and outcome.error:
            progress.may_act(False)  # for the time that it gives the voice
        if effect:
            progress.acted()
        if isinstance(outcome.sentence, Question):
            exchange.asks = match, outcome.sentence
        return split(outcome.sentence)

    def _alone(self, exchange: Exchange) -> str:
        murmur = shape_of(exchange.question, False) == Shape.FILLER
        if self._memory and not murmur and (facts := self._memory.recall(exchange.question)):
            exchange.kind = "command"
            return line(Line.RECALLED, self._language).format(facts[0])
        exchange.kind = "hint"
        if murmur:
            return ""
        if time.monotonic() - self._hinted_at >= HINT_EVERY_S:
            return hint(self._language)
        # An open microphone also hears talk that is not meant for it.
        return "" if self._listen.mode == "open" else line(Line.UNKNOWN, self._language)
