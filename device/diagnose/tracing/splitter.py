"""Splits the core's stream of steps into turns. It runs on the event loop, and mostly appends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from device.core.conversation import Conversation
from device.core.snapshot import snapshot
from device.diagnose.tracing.traces import NO_COMMAND, NO_WORDS
from device.messages.attention import Muted, Pressed, Ring, Woke
from device.messages.base import Command, Event
from device.messages.listening import Listen, Prepare, StopListening
from device.messages.replying import Read, Release, Report, Typed

LEAD_STEPS = 64  # between two snapshots; an idle speaker takes two steps a second
MOST_STEPS = 4096  # of one turn: two minutes of frames

Stepped = tuple[float, Event, Sequence[Command]]


@dataclass
class TurnSteps:
    """The steps of the core that belong to one turn."""

    core: Any  # the snapshot from before the first step
    steps: list[Stepped]
    first: int
    whole: bool = True
    woken: bool = False
    listen: Listen | None = None
    report: Report | None = None
    notes: dict[str, Any] = field(default_factory=dict)  # for whoever records it

    @property
    def outcome(self) -> str:
        return self.report.outcome.value if self.report else NO_COMMAND if self.woken else NO_WORDS


class TraceSplitter:
    """Groups steps by turn. Turns overlap: while one is `answering`, the next may be `asking`."""

    def __init__(self, core: Conversation) -> None:
        self._core = core
        self._base = snapshot(core)
        self._lead: list[Stepped] = []
        self._listening = False
        self.asking: TurnSteps | None = None
        self.answering: TurnSteps | None = None

    def rebase(self) -> None:
        """Takes a new snapshot, from which later traces start."""
        self._base, self._lead = snapshot(self._core), []

    def abandon(self) -> None:
        self.asking = self.answering = None

    def note(self, now: float, event: Event, commands: Sequence[Command]) -> list[TurnSteps]:
        """Called after each step of the core. Returns the turns that the step ended."""
        step = (now, event, commands)
        self._lead.append(step)
        for turn in (self.asking, self.answering):
            if turn and len(turn.steps) < MOST_STEPS:
                turn.steps.append(step)
            elif turn:
                turn.whole = False
        ended = self._follow(event, commands) if commands else []
        if (turn := self.asking) and not self._listening:
            state = self._core.state(now)
            if state != "listening":
                self.asking = None
                # A noise under a reply is in that reply's turn.
                aside = state != "idle" or (turn.listen and (turn.listen.overlaps or turn.listen.local_only))
                if not isinstance(event, Muted) and (turn.woken or not aside):
                    ended.append(turn)
        if len(self._lead) >= LEAD_STEPS:
            self.rebase()
        return ended

    def _follow(self, event: Event, commands: Sequence[Command]) -> list[TurnSteps]:
        ended, unasked = [], None
        if isinstance(event, Typed):
            self.asking = None
            self._ask()
        for command in commands:
            match command:
                case Prepare() if isinstance(event, Woke | Pressed):
                    self._ask().woken = True
                case Listen():
                    if self.asking and not self.asking.woken:
                        self.asking = None  # only a noise, while an answer was awaited
                    self._ask().listen, self._listening = command, True
                case StopListening():
                    self._listening = False
                case Read() | Ring():
                    unasked = command.reply
                case Release() if command.reply != unasked and self.asking:
                    self.asking, self.answering = None, self.asking
                case Report() if turn := self.answering:
                    turn.report, self.answering = command, None
                    ended.append(turn)
        return ended

    def _ask(self) -> TurnSteps:
        self.asking = self.asking or TurnSteps(self._base, list(self._lead), len(self._lead) - 1)
        return self.asking
