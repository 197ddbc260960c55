"""What answers a question that is not a command."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from device.answer.llm.history import Exchange
from device.settings.schema import Settings
from device.system.net.cancel import Cancel

MARGIN_S = 0.5


@dataclass(frozen=True)
class AnswerProgress:
    """The runtime allows `turn.first_audio_timeout_s` from `may_act`, and again from `acted`."""

    cancel: Cancel
    on_token: Callable[[], None]
    may_act: Callable[[bool], None]  # waits until the turn is over; True says that a long wait follows
    acted: Callable[[], None]
    on_text: Callable[[str], None] = lambda _: None  # speakable text, ahead of its clause
    start_over: Callable[[], bool] = lambda: True  # for a fallback; False if such text has reached a voice
    on_pause: Callable[[], None] = lambda: None  # no text will come for a while
    retract: Callable[[], None] = lambda: None  # drops what has not been played of the text so far


class Responder(Protocol):
    def answer(self, exchange: Exchange, progress: AnswerProgress) -> Iterator[str]:
        """Clauses. Raises ServiceError only while no action has run, so another may take over."""

    def warm(self) -> None: ...

    def close(self) -> None: ...


def longest_wait(settings: Settings) -> float:
    """Short of the runtime's own deadline, whose apology cannot say what became of an action."""
    allowed = settings.turn.first_audio_timeout_s
    return allowed - min(MARGIN_S, allowed / 5)


def tool_wait(settings: Settings) -> float:
    return min(settings.llm.tool_timeout_s, longest_wait(settings))
