"""One reply, from its first request to its last sample: what it may do, and how long it may take.

SPECULATIVE --commit--> THINKING --Sounded--> SPEAKING --Played--> OVER
any but OVER --Failed, or a deadline--> APOLOGISING --Played, or a deadline--> OVER
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf

from device.core.policy import Policy
from device.messages.base import Command
from device.messages.errors import Fault
from device.messages.listening import Heard, Phrase
from device.messages.replying import (
    Acknowledge,
    Announced,
    Apologise,
    Failed,
    Finished,
    Outcome,
    Part,
    Permit,
    Played,
    Progress,
    Reached,
    Release,
    Report,
    Sounded,
    Stage,
    Starved,
    WantsToAct,
)

APOLOGY_TIMEOUT_S = 6.0
FALLBACK_TIMEOUTS = 2  # of the first audio: one to load a model, and one to use it
IMMINENT_S = 1.0  # once tokens flow, an acknowledgement would only delay the answer
PHRASES = {Part.ASR: Phrase.CANNOT_HEAR, Part.LLM: Phrase.CANNOT_THINK, Part.TTS: Phrase.CANNOT_SPEAK}


class ReplyState(Enum):
    """Where a reply stands."""

    SPECULATIVE = auto()
    THINKING = auto()
    SPEAKING = auto()
    APOLOGISING = auto()
    OVER = auto()


@dataclass
class Reply:
    """An answer, an announcement or one ring of a bell, with its deadlines and its timings."""

    id: int
    policy: Policy
    began_at: float
    turn: int | None = None  # None for an announcement
    urgent: bool = False
    rings: bool = False
    local_only: bool = False  # asked for without the wake word, so it opens no conversation
    background_talk: bool = False  # most speech over it will be other talk
    text: int = 0
    heard: Heard | None = None
    joins: int | None = None
    end_at: float = 0.0
    text_at: float = 0.0
    wasted: int = 0
    committed_at: float | None = None
    reached: dict[Stage, float] = field(default_factory=dict)
    wants: WantsToAct | None = None
    permitted_at: float | None = None
    pauses: int = 0
    tool_s: float = 0.0
    acknowledged: bool = False
    sounded_at: float | None = None
    answered: bool = False  # what sounded was the answer, not an apology
    over_at: float = inf
    deadline: float = inf
    grace_until: float = -inf  # extra time, while a fallback provider takes over
    follow_up: bool | None = None
    failure: tuple[Part, Fault] | None = None

    @property
    def state(self) -> ReplyState:
        if self.over_at < inf:
            return ReplyState.OVER
        if self.failure:
            return ReplyState.APOLOGISING
        if self.committed_at is None:
            return ReplyState.SPECULATIVE
        return ReplyState.THINKING if self.sounded_at is None else ReplyState.SPEAKING

    @property
    def acted(self) -> bool:
        return self.permitted_at is not None

    @property
    def audible(self) -> bool:
        return self.acknowledged or self.sounded_at is not None

    def commit(self, now: float) -> list[Command]:
        self.committed_at = now
        self.deadline = max(self.began_at + self.policy.first_audio_timeout_s, now + 0.5, self.grace_until)
        return [Release(self.id)]

    def note(self, event: Progress, now: float) -> list[Command]:
        match event:
            case Reached():
                self._reach(event.stage, now)
            case Finished():
                self.follow_up = event.follow_up
            case WantsToAct() if not self.failure:
                self.wants = event
            case Failed():
                return self.fail(event.part, event.fault, now)
            case Sounded() if self.sounded_at is None:
                self.sounded_at, self.answered, self.deadline = event.at, self.failure is None, inf
                if self.turn is None and self.answered and not self.rings:
                    return [Announced(self.text)]
            case Starved():
                self._starve(event.on, now)
            case Played():
                self.over_at, self.deadline = event.at, inf
        return []

    def _reach(self, stage: Stage, now: float) -> None:
        self.reached.setdefault(stage, now)
        if stage == Stage.TOOL_DONE and self.permitted_at is not None:
            self.tool_s += now - self.permitted_at
            self._renew(now + self.policy.first_audio_timeout_s)
        elif stage == Stage.FALLBACK and not self.failure:
            self.grace_until = now + FALLBACK_TIMEOUTS * self.policy.first_audio_timeout_s
            self._renew(self.grace_until)

    def _starve(self, on: bool, now: float) -> None:
        wait_s = self.policy.chunk_timeout_s
        if self.state is ReplyState.APOLOGISING:
            wait_s = APOLOGY_TIMEOUT_S
        elif self.acted:
            wait_s = max(wait_s, self.policy.first_audio_timeout_s)
        self.deadline = max(now + wait_s, self.grace_until) if on else inf

    def wait_longer(self, seconds: float) -> None:
        """Time spent paused does not count towards the deadline."""
        self.deadline += seconds

    def fail(self, part: Part, fault: Fault, now: float) -> list[Command]:
        if self.state in (ReplyState.APOLOGISING, ReplyState.OVER):
            return []
        self.failure, self.wants = (part, fault), None
        if self.sounded_at is None or self.deadline < inf:
            self.deadline = now + APOLOGY_TIMEOUT_S
        phrase = PHRASES.get(part, Phrase.WENT_WRONG)
        if fault == Fault.KEY_REFUSED:
            phrase = Phrase.KEY_REFUSED
        elif fault == Fault.TIMEOUT and part == Part.LLM:
            phrase = Phrase.TOO_SLOW
        return [Apologise(self.id, phrase)]

    def advance(self, now: float) -> list[Command]:
        """What falls due while the reply is committed and nobody is talking over it."""
        commands: list[Command] = []
        slow = bool(self.wants and self.wants.slow)
        if self.wants:
            self.wants, self.permitted_at = None, now
            self._renew(now + self.policy.first_audio_timeout_s)
            commands.append(Permit(self.id))
        if self._may_acknowledge and (
            now >= self._acknowledge_at or (slow and Stage.CLAUSE not in self.reached)
        ):
            self.acknowledged = True
            commands.append(Acknowledge(self.id))
        if now >= self.deadline:
            if self.state is ReplyState.APOLOGISING:
                self.over_at = now
            else:
                voice = self.turn is None or Stage.CLAUSE in self.reached
                commands += self.fail(Part.TTS if voice else Part.LLM, Fault.TIMEOUT, now)
        return commands

    @property
    def due(self) -> float:
        return min(self.deadline, self.over_at, self._acknowledge_at if self._may_acknowledge else inf)

    def _renew(self, deadline: float) -> None:
        if self.deadline < inf:
            self.deadline = max(self.deadline, deadline)

    @property
    def _may_acknowledge(self) -> bool:
        waiting = not self.audible and not self.failure and Stage.CHUNK not in self.reached
        return waiting and self.turn is not None and self.policy.acknowledge_after_s > 0

    @property
    def _acknowledge_at(self) -> float:
        since = max(self.end_at + self.policy.acknowledge_after_s, (self.committed_at or 0) + 0.5)
        return max(since, self.reached.get(Stage.TOKEN, -inf) + IMMINENT_S)

    def report(self, turn: int, interrupted: bool) -> Report:
        if self.failure:
            outcome = Outcome.FAILED
        elif interrupted:
            outcome = Outcome.INTERRUPTED if self.answered else Outcome.CONTINUED
        else:
            outcome = Outcome.ANSWERED if self.answered else Outcome.IGNORED
        part, fault = self.failure or (None, None)
        return Report(
            turn, self.id, outcome, self._timings(), self.wasted, self.acted, self.pauses, part, fault
        )

    def _timings(self) -> dict[str, int]:
        text = self.text_at if self.text else None
        audio = self.sounded_at if self.answered else None
        token, clause, chunk = (self.reached.get(s) for s in (Stage.TOKEN, Stage.CLAUSE, Stage.CHUNK))
        spans = {
            "end_to_text": (self.end_at, text),
            "text_to_token": (text, token),
            "token_to_audio": (token, audio),
            "end_to_audio": (self.end_at, audio),
            "token_to_clause": (token, clause),
            "clause_to_chunk": (clause, chunk),
            "chunk_to_audio": (chunk, audio),
            "end_to_commit": (self.end_at, self.committed_at),
            "tools": (0.0, self.tool_s if self.acted else None),
        }
        return {
            k: max(0, round((b - a) * 1000)) for k, (a, b) in spans.items() if a is not None and b is not None
        }
