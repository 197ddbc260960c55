"""Gives a change to a few speakers, watches them, and then gives it to more."""

import time
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, inf

import msgspec

from device.fleet.desired_state import DesiredEntry, DesiredState
from device.fleet.inventory import CRASHES, FleetSpeaker
from device.fleet.requests import RequestedChange
from device.fleet.rollout.regression import (
    FEWEST_BEFORE,
    HealthDelta,
    failures_rose,
    growth,
    latency_rose,
    quantile,
)
from device.fleet.survey import Survey
from device.messages.errors import EarshotError, UsageError
from device.messages.health import Health
from device.settings.versions import newer
from device.system.mqtt.messages import UpdateArguments

WAITING, DONE, FAILED = "waiting", "done", "failed"

LATER_WAVES = (0.1, 0.5, 1.0)  # the share of the speakers that have it after each
BROKER_WAIT_S = 600.0


class RolloutTarget:
    """One speaker's progress in a rollout."""

    def __init__(
        self, speaker: FleetSpeaker, revision: int, release: UpdateArguments | None, deadline: float
    ) -> None:
        self.speaker, self.revision, self._release = speaker, revision, release
        self._deadline = deadline
        health = speaker.health
        self._old_problems = {problem.code for problem in health.problems} if health else set()
        self._old_update = health.update if health else None  # may tell of an earlier attempt
        self.trouble_since: float | None = None
        self.before, self.after = growth(None, health) if health else HealthDelta(), HealthDelta()
        self.state, self.why, self.has_arrived = WAITING, "", False

    def on_report(self, old: Health | None, new: Health) -> None:
        if new.update != self._old_update:
            self._old_update = None
        if old and (not self._release or new.version == self._release.version):
            self.after.add(growth(old, new))

    def judge(self, now: float, wall: float, grace_s: float) -> None:
        """A transient fault, such as the restart that the change needs, counts only after `grace_s`."""
        if self.state == FAILED:
            return
        if failure := self._failure():
            self.state, self.why = FAILED, failure
        elif trouble := self._trouble(wall):
            self.trouble_since = now if self.trouble_since is None else self.trouble_since
            self.state, self.why = FAILED if now - self.trouble_since > grace_s else WAITING, trouble
        else:
            self.trouble_since, self.why = None, self._outstanding()
            self.state = WAITING if self.why else DONE
            self.has_arrived |= not self.why
            if self.why and now > self._deadline:
                self.state, self.why = FAILED, f"Not done in time. {self.why}"

    def holds_up(self, until: float) -> bool:
        """A large fleet always has some transient fault, so only those that began by `until` count."""
        return self.state == WAITING and (self.trouble_since is None or self.trouble_since <= until)

    def _failure(self) -> str:
        if not (health := self.speaker.health):
            return ""
        if health.settings.rolled_back == self.revision:
            how = "Refused" if health.settings.state == "refused" else "Rolled back"
            return f"{how}: {health.settings.error or 'no reason is given.'}"
        if crashes := [reason for reason in self.after.restarts if reason in CRASHES]:
            return f"It restarted ({crashes[0]})."
        return "" if self._old_update else self._update_failure(health)

    def _update_failure(self, health: Health) -> str:
        update, ours = health.update, self._release and self._release.version
        if ours and update.version == ours != health.version and update.state in ("failed", "rolled_back"):
            return f"Update {update.state.replace('_', ' ')}: {update.error}"
        return ""

    def _trouble(self, wall: float) -> str:
        health = self.speaker.health
        if not health or not self.speaker.reachable(wall):
            return "It went offline."
        new = [f"{one.code}: {one.message}" for one in health.problems if one.code not in self._old_problems]
        return self.speaker.unreadable or self._update_failure(health) or " ".join(new)

    def _outstanding(self) -> str:
        health = self.speaker.health
        if not health or health.settings.revision < self.revision:
            on_trial = health and health.settings.state == "trial"
            return "On trial." if on_trial else "It has not applied the change."
        if self._release and (health.version != self._release.version or health.update.state == "trial"):
            return f"The update is {health.update.state}."
        return ""


@dataclass
class RolloutRules:
    """The canary, the waits, and the limits at which a rollout halts."""

    canary: str = "1%"  # a number, a share, or a target
    soak_s: float = 600.0
    timeout_s: float = 900.0
    grace_s: float = 120.0
    min_turns: int = 0
    failed_speakers: float = 0.05
    failure_rise: float = 0.05
    latency_rise: float = 0.25


class RolloutProgress(msgspec.Struct):
    """Where the current wave stands."""

    wave: int
    waves: int
    done: int
    waiting: int
    failed: int
    turns: int
    failed_turns: int
    p95_ms: float | None
    p95_before_ms: float | None
    note: str


class RolloutReport(msgspec.Struct):
    """How a rollout ended."""

    ok: bool = False
    halted: str | None = None
    waves: list[list[str]] = []
    done: list[str] = []
    failed: dict[str, str] = {}
    undone: list[str] = []  # their earlier desired state is restored
    offline: list[str] = []  # they get it when they return, unless the rollout has halted
    skipped: list[str] = []  # they have this release or a later one
    turns: int = 0


def _sum(parts: Sequence[HealthDelta]) -> HealthDelta:
    total = HealthDelta()
    for part in parts:
        total.add(part)
    return total


def _fitness(speaker: FleetSpeaker) -> tuple[bool, float, int]:
    """A canary should be healthy, so that a fault is due to the change, and busy, so that it shows soon."""
    health = speaker.health
    assert health
    return not health.ok, -health.turns.total / (health.uptime_s + 3600), zlib.crc32(speaker.id.encode())


class Rollout:
    """Applies a change in waves, and undoes it on a regression."""

    def __init__(self, survey: Survey, target: str, change: RequestedChange, rules: RolloutRules) -> None:
        self._survey, self._change, self._rules = survey, change, rules
        self._lock, self._desired = survey.connection.changed, DesiredState(survey.folder)
        self._members: dict[str, RolloutTarget] = {}
        self._sent: dict[str, DesiredEntry] = {}
        self._clock = 0.0  # it stops while the broker is unreachable
        self.report = RolloutReport()
        with self._lock:
            self._speakers = survey.inventory.select(target)
            ready = sorted((one for one in self._speakers if self._ready(one)), key=_fitness)
            self._history = _sum([growth(None, one.health) for one in ready if one.health])
            self.waves = self._plan(ready)
            survey.inventory.listener = self._on_report
        self.report.waves = [[speaker.id for speaker in wave] for wave in self.waves]
        self.report.skipped = [one.id for one in self._speakers if self._has_it(one)]
        self._note_offline({name for wave in self.report.waves for name in wave})
        self._desired.change(self._speakers, change, save=False)  # a mistake shows now, not in the last wave

    def run(self, show: Callable[[RolloutProgress], None]) -> RolloutReport:
        report = self.report
        for number, wave in enumerate(self.waves, 1):
            report.halted = self._watch(number, self._begin(wave), show)
            if report.halted:
                break
        with self._lock:
            self._survey.inventory.listener = None
        members = self._members.items()
        report.done = sorted(name for name, one in members if one.state == DONE)
        report.failed = {name: one.why for name, one in sorted(members) if one.state == FAILED}
        report.turns = sum(one.after.turns for _, one in members)
        back = {name: one.revision for name, one in members if report.halted or one.state == FAILED}
        last = self._desired.undo(self._change, back)
        report.undone = sorted(last)
        if not report.halted:
            self._note_offline(set(self._members))
            rest = [speaker for speaker in self._speakers if speaker.id not in self._members]
            last |= self._desired.change(rest, self._change)
        self._publish(last)
        report.ok = not report.halted and not report.failed
        return report

    def _note_offline(self, reached: set[str]) -> None:
        reached = reached | set(self.report.skipped)
        self.report.offline = [speaker.id for speaker in self._speakers if speaker.id not in reached]

    def _has_it(self, speaker: FleetSpeaker) -> bool:
        release, health = self._change.release, speaker.health
        if not release or not health or health.update.state == "trial":
            return False
        return health.version == release.version or newer(health.version, release.version)

    def _ready(self, speaker: FleetSpeaker) -> bool:
        return bool(speaker.health) and speaker.reachable(time.time()) and not self._has_it(speaker)

    def _plan(self, ready: list[FleetSpeaker]) -> list[list[FleetSpeaker]]:
        if not ready:
            if any(map(self._has_it, self._speakers)):  # those that have it were the canaries
                return []
            raise EarshotError(
                "None of these speakers is online, so none can be the canary.",
                "Wait for one, or use `earshot fleet send --wanted`, which has no canary.",
            )
        canary = self._rules.canary.strip()
        if canary.removesuffix("%").replace(".", "", 1).isdecimal():
            size = float(canary.removesuffix("%")) * (len(ready) / 100 if canary.endswith("%") else 1)
            first = ready[: max(ceil(size), 1)]
        else:
            named = {speaker.id for speaker in self._survey.inventory.select(canary)}
            if not (first := [speaker for speaker in ready if speaker.id in named]):
                raise UsageError(f"No speaker of {canary} is online and due for this.", "Change --canary.")
        taken = {speaker.id for speaker in first}
        ordered, waves = first + [speaker for speaker in ready if speaker.id not in taken], [first]
        for share in LATER_WAVES:
            if wave := ordered[sum(map(len, waves)) : ceil(share * len(ordered))]:
                waves.append(wave)
        return waves

    def _on_report(self, speaker: FleetSpeaker, old: Health | None, new: Health) -> None:
        if member := self._members.get(speaker.id):
            member.on_report(old, new)

    def _begin(self, wave: list[FleetSpeaker]) -> list[RolloutTarget]:
        wave = [speaker for speaker in wave if speaker.reachable(time.time())]
        entries, release = self._desired.change(wave, self._change), self._change.release
        deadline = self._clock + self._rules.timeout_s
        with self._lock:
            members = {
                one.id: RolloutTarget(one, entries[one.id].revision, release, deadline) for one in wave
            }
            self._members |= members
        self._publish(entries)
        return list(members.values())

    def _publish(self, entries: dict[str, DesiredEntry]) -> None:
        self._sent |= entries
        try:
            self._desired.publish(self._survey.connection, entries)
        except EarshotError:
            if self._survey.current:
                raise
            self._await_broker()

    def _await_broker(self) -> None:
        """It may have lost what was retained, so all is sent again."""
        deadline, connection = time.monotonic() + BROKER_WAIT_S, self._survey.connection
        while time.monotonic() < deadline:
            if connection.wait(lambda: connection.connected, 1) and self._survey.refresh():
                return self._publish(self._sent)
        raise EarshotError(
            f"{connection.name} has been unreachable for {BROKER_WAIT_S / 60:g} minutes.",
            "When it is back, run `earshot fleet resend`, and look at `earshot fleet list`.",
        )

    def _watch(
        self, number: int, wave: list[RolloutTarget], show: Callable[[RolloutProgress], None]
    ) -> str | None:
        """Why the rollout must halt, or None once this wave has passed."""
        rules, ends = self._rules, inf
        if not wave:
            return "The canaries went offline before they got it." if number == 1 else None
        while True:
            began = time.monotonic()
            with self._lock:
                progress, halt = self._judge(number, wave)
            if ends == inf and all(one.has_arrived or one.state == FAILED for one in wave):
                ends = self._clock + rules.soak_s
            few = number == 1 and progress.turns < rules.min_turns
            if ends != inf and not halt:
                progress.note = f"waiting for {rules.min_turns} turns" if few else "watching"
            show(progress)
            if few and not halt and self._clock > ends + rules.timeout_s:
                return f"The canaries had {progress.turns} turns, and --min-turns is {rules.min_turns}."
            busy = few or self._clock < ends or any(one.holds_up(ends) for one in self._members.values())
            if halt or not busy:
                return halt
            time.sleep(min(0.05 + len(self._members) / 2000, 2))
            self._clock += time.monotonic() - began
            if not self._survey.current:
                show(msgspec.structs.replace(progress, note="waiting for the broker"))
                self._await_broker()

    def _judge(self, number: int, wave: list[RolloutTarget]) -> tuple[RolloutProgress, str | None]:
        rules, everyone, wall = self._rules, list(self._members.values()), time.time()
        for member in everyone:
            member.judge(self._clock, wall, rules.grace_s)
        halt = None
        # Each wave is also judged by itself, so that a bad one cannot hide behind good ones.
        for group in [wave] if number == 1 else [wave, everyone]:
            before, after = _sum([one.before for one in group]), _sum([one.after for one in group])
            before = before if before.turns >= FEWEST_BEFORE else self._history
            failed = [one for one in group if one.state == FAILED]
            if len(failed) > rules.failed_speakers * len(group):
                halt = halt or f"It failed on {len(failed)} of {len(group)} speakers."
            halt = halt or failures_rose(before, after, rules.failure_rise)
            halt = halt or latency_rose(before, after, rules.latency_rise)
        states = Counter(member.state for member in everyone)
        counts = (states[DONE], states[WAITING], states[FAILED], after.turns, after.failed)
        p95 = (quantile(after.latency, 0.95), quantile(before.latency, 0.95))
        return RolloutProgress(number, len(self.waves), *counts, *p95, ""), halt
