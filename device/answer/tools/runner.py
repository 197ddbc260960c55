"""Runs the device's own actions within a deadline, and has a sentence for every way that they end."""

import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

from device.actions.base import Source
from device.actions.dialogue import Confirmation, FinalRefusal
from device.actions.registry import ActionRegistry
from device.answer.phrases import Line, line
from device.answer.responder import tool_wait
from device.messages.errors import EarshotError
from device.settings.schema import Settings
from device.system.workers.threads import start_thread

log = logging.getLogger(__name__)

MOST_RUNNING = 4  # a thread cannot be stopped, so those that hang are counted


@dataclass(frozen=True)
class ActionResult:
    sentence: str  # for the listener
    error: str = ""  # for the LLM, which may be able to put it right
    final: bool = False  # said as it is, so that no LLM can try again or claim success
    unmet: bool = False  # a model's call was to change something, and did not

    @property
    def result(self) -> str:
        return f"Error: {self.error}" if self.error else self.sentence or "Done."


class ActionRunner:
    def __init__(self, settings: Settings, actions: ActionRegistry) -> None:
        self.actions, self._language, self._wait_s = actions, settings.device.language, tool_wait(settings)
        self._slots = threading.Semaphore(MOST_RUNNING)
        self.asked: tuple[str, Confirmation] | None = None  # the latest tool call that needs the person's yes

    def run(self, name: str, args: Mapping[str, Any], door: Source) -> ActionResult:
        outcome = self.perform(name, lambda: self.actions.run(name, args, door), door)
        if door == Source.LLM and isinstance(outcome.sentence, Confirmation):
            self.asked = name, outcome.sentence
            return ActionResult(outcome.sentence, final=True)  # only the person may answer it
        if isinstance(outcome.sentence, FinalRefusal):
            return ActionResult(outcome.sentence, final=True)
        return outcome

    def perform(self, name: str, action: Callable[[], str], door: Source) -> ActionResult:
        done: Future[str] = Future()

        def work() -> None:
            try:
                done.set_result(action())
            except Exception as error:
                done.set_exception(error)
            finally:
                self._slots.release()

        if not self._slots.acquire(blocking=False):
            log.warning("An action was not run, because %d earlier ones hang.", MOST_RUNNING)
            return ActionResult(line(Line.FAILED, self._language), "the device is busy.", final=True)
        start_thread("action", work, critical=False)
        if not wait([done], self._wait_s).done:
            log.warning("An action took over %g s. See llm.tool_timeout_s.", self._wait_s)
            which = Line.UNSURE if self.actions.has_effect(name) else Line.TOO_SLOW
            return ActionResult(
                line(which, self._language), "it timed out, and may have happened.", final=True
            )
        try:
            return ActionResult(done.result())
        except EarshotError as error:
            if door != Source.LLM:  # the cause is left out, as it may quote the user
                log.warning("The command %s failed with %s.", name, type(error).__name__)
            return self.failure(str(error))

    def failure(self, error: str) -> ActionResult:
        return ActionResult(line(Line.FAILED, self._language), error)
