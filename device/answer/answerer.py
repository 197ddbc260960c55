"""From a question to clauses: a command if the grammar knows it, else whatever is set to answer."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf

from device.actions.base import Source
from device.actions.dialogue import Confirmation, MissingDetail, Option, Question
from device.actions.registry import ActionRegistry
from device.answer.failover import ResponderChain
from device.answer.intents.follow_up import is_no, is_yes, with_text, with_time
from device.answer.intents.grammar import NEVER_MIND, REPEAT, STOP, Grammar, Match
from device.answer.llm.dialogue import MUTE
from device.answer.llm.history import Exchange
from device.answer.llm.prompt import Prompt
from device.answer.phrases import Line, hint, line
from device.answer.responder import AnswerProgress
from device.answer.speech.clauses import split
from device.answer.text import normalise
from device.answer.tools.runner import ActionRunner
from device.answer.transcript.confidence import spoken_part
from device.answer.transcript.end_of_turn import shape_of
from device.messages.listening import Shape
from device.settings.schema import Settings

HINT_EVERY_S = 120.0
SET_TIMER, STOP_RINGING, CALL_FOR_HELP = "set_timer", "stop_ringing", "call_for_help"
UNDO = "undo"
_CLOSING = (STOP, NEVER_MIND, MUTE)
_ALWAYS_OURS = (*_CLOSING, CALL_FOR_HELP)  # even while Home Assistant waits for a reply


class Answerer:
    def __init__(
        self,
        settings: Settings,
        grammar: Grammar,
        actions: ActionRegistry,
        prompt: Prompt,
        performer: ActionRunner,
        responders: ResponderChain | None,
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
        exchange.said, repeated = said, self._history.last_reply
        if not said:
            exchange.asks = None  # a later "okay" is no answer to a question that was never heard
        self._history.add(exchange)
        self._actions.undo.end_turn(spoke=bool(said) and tuple(exchange.clauses) != repeated)
        if exchange.kind == "hint" and said:
            self._hinted_at = time.monotonic()

    def forget(self) -> None:
        """Drop the conversation, with any exchange under way. Any thread may call it."""
        self._history.forget()
        self._actions.undo.clear()
        self._performer.asked = None
        if self.responders:
            self.responders.forget()

    def answer(self, exchange: Exchange, progress: AnswerProgress) -> Iterator[str]:
        """The question may be a guess: nothing has an effect before `progress.may_act` returns."""
        for clause in self._clauses(exchange, progress):
            progress.on_token()
            exchange.clauses.append(clause)
            self._note_tool_question(exchange)
            asks = clause.rstrip("\"'”’」) ").endswith(("?", "？"))
            exchange.expects_reply = bool(asks or exchange.home_asks or exchange.asks) and not exchange.closes
            yield clause

    def _clauses(self, exchange: Exchange, progress: AnswerProgress) -> Iterable[str]:
        if not exchange.question:  # it held only a recogniser's labels
            exchange.kind = "command"
            return ()
        match = self._grammar.match(exchange.question)
        home = self.responders and self.responders.home
        if home and exchange.answers_home and not (match and match.action in _ALWAYS_OURS):
            return home.answer(exchange, progress)
        if (
            exchange.answers
            and (reply := self._settle(*exchange.answers, match, exchange, progress)) is not None
        ):
            return reply
        if match:
            return self._obey(match, exchange, progress)
        if self.responders:
            return self.responders.answer(exchange, progress)
        return split(self._alone(exchange))

    def _note_tool_question(self, exchange: Exchange) -> None:
        """A yes counts only for the question that the reply ends with."""
        if exchange.kind == "tool" and (asked := self._performer.asked):
            is_last = normalise("".join(exchange.clauses)).endswith(normalise(" ".join(split(asked[1]))))
            exchange.asks = (Match(asked[0], {}), asked[1]) if is_last else None
            exchange.closes &= not is_last

    def _settle(
        self,
        command: Match,
        question: Question,
        match: Match | None,
        exchange: Exchange,
        progress: AnswerProgress,
    ) -> Iterable[str] | None:
        """The reply, if what was said answers the question that the command asked."""
        answer = exchange.question
        if is_no(answer):
            exchange.kind = "command"
            return split(line(Line.DECLINED, self._language))
        meant: list[Option] = []
        if isinstance(question, Confirmation):
            meant = [question.proceed] if is_yes(answer) else []
        elif isinstance(question, MissingDetail):
            if question.wanted == "time":
                whole = with_time(command, answer)
            else:
                whole = None if match else with_text(command, answer, self._grammar)
            meant = [whole.args] if whole else []
        elif (
            not match or match.action == SET_TIMER
        ):  # "the five minute timer" names one, and asks for no new one
            meant = question.meant(answer)
        if not meant:
            return None
        return [clause for option in meant for clause in self._obey(command, exchange, progress, option)]

    def _obey(
        self, match: Match, exchange: Exchange, progress: AnswerProgress, option: Option | None = None
    ) -> Iterable[str]:
        if isinstance(option, dict):
            match = replace(match, args=match.args | option)
        # After a question, "cancel that" withdraws the request that was asked about.
        takes_back = match.action == NEVER_MIND and match.args and match.score == 1 and not exchange.answers
        if takes_back and self._actions.undo.is_just_done():
            match = Match(UNDO, {})
        exchange.kind, exchange.closes = "command", match.action in _CLOSING
        if match.action == REPEAT:
            exchange.asks = exchange.answers
            return self._history.last_reply or split(line(Line.NOTHING_SAID, self._language))
        action = STOP_RINGING if match.action == STOP else match.action
        if action == NEVER_MIND or (action == STOP_RINGING and not self._can_ring):
            return ()
        if effect := self._actions.has_effect(action):
            progress.may_act(False)
        if callable(option):
            outcome = self._performer.perform(action, option, Source.SPEECH)
        else:
            outcome = self._performer.run(action, match.args, Source.SPEECH)
        if not effect and outcome.error:
            progress.may_act(False)  # for the time that it gives the voice
        if effect:
            progress.acted()
        if isinstance(outcome.sentence, Question):
            exchange.asks, exchange.closes = (match, outcome.sentence), False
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
