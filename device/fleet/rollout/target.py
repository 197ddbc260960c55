"""One speaker in a rollout: whether the change has reached it, and whether it still works."""

from device.fleet.inventory import CRASHES, FleetSpeaker
from device.fleet.rollout.regression import HealthDelta, growth
from device.messages.health import Health
from device.system.mqtt.messages import UpdateArguments

WAITING, DONE, FAILED = "waiting", "done", "failed"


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
            return (
                "On trial."
                if health and health.settings.state == "trial"
                else "It has not applied the change."
            )
        if self._release and (health.version != self._release.version or health.update.state == "trial"):
            return f"The update is {health.update.state}."
        return ""
