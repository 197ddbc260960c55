"""An LLM's answer: its words, its tool calls, and handing over to the strong model."""

import json
import re
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

from device.actions.base import Source
from device.actions.dialogue import Question, Refusal
from device.actions.matching import bare
from device.actions.registry import ActionRegistry
from device.answer.llm.chat_reply import ToolCall
from device.answer.llm.history import LONGEST_QUESTION, Exchange, ToolRound, well_formed
from device.answer.llm.model import CompletionEnd, LanguageModel, Signal, Tools
from device.answer.llm.prompt import Prompt
from device.answer.responder import AnswerProgress, longest_wait
from device.answer.speech.clauses import ClauseSplitter, split
from device.answer.speech.filters import LatexFilter, LineFilter
from device.answer.speech.speakable import Speakable
from device.answer.text import normalise, words_of
from device.answer.tools.arguments import read_arguments, tool_named
from device.answer.tools.checks import with_days_said, without_false_claim
from device.answer.tools.home_assistant import HomeAssistantAgent
from device.answer.tools.runner import ActionResult, ActionRunner
from device.messages.errors import Fault, ServiceError
from device.settings.schema import Settings

EARLY_S = 0.05  # before the turn's own deadline, which would not say who had failed
MOST_TOOL_ROUNDS = 3
MOST_CALLS = 8  # in one round
FEWEST_WORDS = 3  # of a sentence that is spoken unfinished, when the model stalls
_ENDS_CLAUSE = re.compile(r"""[.!?…,;:。！？，；：]["'”’)）」*_]*\s*\Z""")
HAND_OVER, HOME, MUTE = "ask_strong_model", "home_assistant", "mute"


def _tool(name: str, description: str, **properties: dict[str, str]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


_HAND_OVER_TOOL = _tool(
    HAND_OVER,
    "Hand the question to a stronger model, which sees the conversation and answers in your place. "
    "Call it at once, saying nothing, for reasoning, calculation or specialist knowledge.",
)
_HOME_TOOL = _tool(
    HOME,
    "Control the home or ask about it: lights, switches, heating, locks, media, sensors, lists. "
    "Its reply is read to the user and ends your turn, so make every call that is needed at once.",
    command={"type": "string", "description": "One short command or question, in the user's language"},
)


def tools_for(actions: Tools, home: bool, hand_over: bool) -> Tools:
    return [*actions, *[_HOME_TOOL] * home, *[_HAND_OVER_TOOL] * hand_over]


class Dialogue:
    """Answers with one LLM, and runs the tools that it calls."""

    def __init__(
        self,
        settings: Settings,
        model: LanguageModel,
        prompt: Prompt,
        performer: ActionRunner,
        home: HomeAssistantAgent | None,
        give_up_s: float,
    ) -> None:
        self._model, self._prompt, self._performer, self._home = model, prompt, performer, home
        self._later_wait_s = longest_wait(settings)
        self._first_wait_s = min(give_up_s, settings.turn.first_audio_timeout_s - EARLY_S)
        self._actions = performer.actions.tools()
        functions = (tool["function"] for tool in tools_for(self._actions, bool(home), hand_over=True))
        self._schemas = {function["name"]: function["parameters"] for function in functions}

    def warm(self) -> None:
        self._model.warm()

    def close(self) -> None:
        self._model.close()

    def answer(self, exchange: Exchange, progress: AnswerProgress) -> Iterator[str]:
        untold: list[ActionResult] = []  # what the tools have done since the model last spoke
        effects, spoke, strong, looping = _Effects(self._performer.actions), False, False, False
        for number in range(MOST_TOOL_ROUNDS + 1):
            last = looping or number == MOST_TOOL_ROUNDS
            may_hand_over = bool(self._model.chat.strong_model) and not strong
            tools = tools_for(self._actions, bool(self._home), may_hand_over)
            wait_s = self._later_wait_s if number else self._first_wait_s
            items = self._model.reply(exchange, tools, not last, strong, progress.cancel, wait_s)
            if any(outcome.unmet for outcome in untold):
                items = without_false_claim(items)
            try:
                words, ending = yield from _speak(items, exchange, progress, renew=strong)
            except ServiceError as error:
                if not exchange.rounds:
                    raise
                # An apology would hide that the deed is done.
                exchange.problem, exchange.cut_short = error, True
                progress.may_act(False)
                break
            if words:
                spoke, untold = True, []
            reply = ToolRound(ending.recipient, words, ending.extra)
            calls = [(call, tool_named(call.name, self._schemas)) for call in ending.calls]
            if not calls or last:
                exchange.closing = None if calls else reply
                if any(self._is_left_undone(call, name, effects) for call, name in calls):
                    untold.append(self._performer.failure("too many rounds."))
                break
            if may_hand_over and any(name == HAND_OVER for _, name in calls):
                strong, calls = True, [(call, name) for call, name in calls if name != HAND_OVER]
                reply = replace(reply, recipient=None)  # it is no longer what the server sent
            outcomes = self._run(calls[:MOST_CALLS], reply, effects, exchange, progress)
            looping = bool(calls) and not outcomes
            # A call that failed earlier has now had its second try.
            untold = [one for one in untold if not ((one.error or one.unmet) and outcomes)] + outcomes
            if any(outcome.final for outcome in outcomes) or self._prompt.history.forgot(exchange):
                break
            if strong:
                progress.may_act(True)
        if not spoke and not untold:
            cause = "The LLM's reply had nothing to say in it."
            raise ServiceError(Fault.BAD_REPLY, cause, "If the model thinks first, raise llm.max_tokens.")
        yield from split(" ".join(dict.fromkeys(outcome.sentence for outcome in untold)))

    def _arguments(self, call: ToolCall, name: str) -> dict[str, Any] | None:
        return read_arguments(call.arguments, name, self._schemas.get(name, {})) if call.name else None

    def _is_left_undone(self, call: ToolCall, name: str, effects: "_Effects") -> bool:
        if name not in self._schemas or not self._performer.actions.has_effect(name):
            return False
        return not effects.earlier(name, self._arguments(call, name) or {})

    def _run(
        self,
        calls: list[tuple[ToolCall, str]],
        reply: ToolRound,
        effects: "_Effects",
        exchange: Exchange,
        progress: AnswerProgress,
    ) -> list[ActionResult]:
        """The outcomes of those calls that are not repeats."""
        outcomes: list[ActionResult] = []
        taken = self._prompt.history.call_ids() | {c.id for one in exchange.rounds for c, _ in one.calls}
        done: list[tuple[ToolCall, str]] = []
        effects.next_round()
        try:
            for call, name in calls:
                progress.may_act(name != HOME)  # Home Assistant's words need no second request
                exchange.kind, exchange.closes = "tool", exchange.closes or name == MUTE
                args = self._arguments(call, name)
                if args is not None and (earlier := effects.earlier(name, args)):
                    result = (
                        f"This call was already made, so it was not run again. Its result: {earlier.result}"
                    )
                else:
                    outcome = self._call(name, args, exchange, progress)
                    did_nothing = bool(outcome.error) or isinstance(outcome.sentence, Refusal | Question)
                    changes = args is None or (
                        name in self._schemas and self._performer.actions.has_effect(name)
                    )
                    outcomes.append(replace(outcome, unmet=did_nothing and changes))
                    result = outcome.result + self._ignored(name, args or {})
                    if args is not None:
                        effects.add(name, args, outcome)
                done.append((well_formed(call, name, args, taken), result))
                progress.acted()
        finally:  # if it is interrupted, the history still shows what was done
            if done:
                exchange.rounds.append(replace(reply, calls=tuple(done)))
        return outcomes

    def _call(
        self, name: str, args: dict[str, Any] | None, exchange: Exchange, progress: AnswerProgress
    ) -> ActionResult:
        if args is None:
            return self._performer.failure("the call cannot be read. Give a name and a JSON object.")
        if name == HOME and self._home:
            command = args.get("command")
            if not isinstance(command, str) or not normalise(command):
                return self._performer.failure("command must be a sentence.")
            return self._home.tell(command[:LONGEST_QUESTION], exchange, progress)
        if self._performer.actions.has_effect(name):
            args = with_days_said(name, args, exchange.question, exchange.earlier)
            return self._performer.run(name, args, Source.LLM)
        # A question can do no harm, so made-up arguments are only pointed out.
        known = self._schemas.get(name, {}).get("properties", {})
        return self._performer.run(name, {key: args[key] for key in args if key in known}, Source.LLM)

    def _ignored(self, name: str, args: dict[str, Any]) -> str:
        made_up = sorted(args.keys() - self._schemas.get(name, {}).get("properties", {}).keys())
        if not made_up or self._performer.actions.has_effect(name):
            return ""
        return f" Ignored arguments: {json.dumps(made_up)[:100]}"


class _Effects:
    """What the tools have changed in one reply. Small models repeat a call whose result they have."""

    def __init__(self, actions: ActionRegistry) -> None:
        self._actions = actions
        self._done: list[tuple[int, str, dict[str, Any], ActionResult]] = []
        self._round = 0

    def next_round(self) -> None:
        self._round += 1

    def add(self, name: str, args: dict[str, Any], outcome: ActionResult) -> None:
        """A call that was refused changed nothing, and may be tried again."""
        if self._actions.has_effect(name) and (outcome.final or not outcome.error):
            self._done.append((self._round, name, self._comparable(name, args), outcome))

    def earlier(self, name: str, args: dict[str, Any]) -> ActionResult | None:
        """In a later round, a call that only adds or leaves out a name is a repeat too."""
        new = self._comparable(name, args)
        for number, old_name, old, outcome in self._done:
            differing = {key for key in old.keys() | new.keys() if old.get(key) != new.get(key)}
            relabelled = differing == {"name"} and not (old.get("name") and new.get("name"))
            if isinstance(outcome.sentence, Question):  # it asked which one, and the name says
                relabelled = False
            if old_name == name and (not differing or (relabelled and number < self._round)):
                return outcome
        return None

    def _comparable(self, name: str, args: dict[str, Any]) -> dict[str, Any]:
        whole = self._actions.defaults(name) | args
        if isinstance(whole.get("name"), str):
            whole["name"] = bare(whole["name"])  # "Tea timer" is "tea"
        return {key: normalise(value) if isinstance(value, str) else value for key, value in whole.items()}


def _speak(
    items: Iterator[str | Signal | CompletionEnd], exchange: Exchange, progress: AnswerProgress, renew: bool
) -> Generator[str, None, tuple[str, CompletionEnd]]:
    """Yields one reply's clauses. Returns its words, and how it ended."""
    speakable, clauses, words, written = Speakable(), ClauseSplitter(), list[str](), ""
    lines, formulas = LineFilter(), LatexFilter()

    def give(text: str, flush: bool = False) -> Iterator[str]:
        text = formulas.feed(lines.feed(text, flush), flush)
        if text := speakable.feed(text) + (speakable.flush() if flush else ""):
            progress.on_token()
            progress.on_text(text)
        for clause in (*clauses.feed(text), *(clauses.flush() if flush else ())):
            words.append(clause)
            yield clause

    try:
        for item in items:
            if renew:  # the wait may have used up the voice's time
                renew = False
                progress.acted()
            if isinstance(item, CompletionEnd):
                if item.calls:
                    progress.on_token()
                yield from give("", flush=True)
                return " ".join(words), item
            if isinstance(item, str):
                written = (written + item)[-200:]
                yield from give(item)
            elif item is Signal.RETRACT:
                progress.retract()
                del exchange.clauses[max(0, len(exchange.clauses) - len(words)) :]
                speakable, clauses, words, written = Speakable(), ClauseSplitter(), [], ""
                lines, formulas = LineFilter(), LatexFilter()
            elif _ENDS_CLAUSE.search(written) or (
                item is Signal.STALL and len(words_of(written)) >= FEWEST_WORDS
            ):
                written = ""
                yield from give("", flush=True)
                progress.on_pause()
    except ServiceError:
        if _ENDS_CLAUSE.search(written):
            yield from give("", flush=True)
        raise
    raise AssertionError("a reply ends with an Ending")
