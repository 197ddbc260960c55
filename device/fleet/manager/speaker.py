"""What is known of one speaker, and how badly it is doing."""

from collections.abc import Iterator
from dataclasses import dataclass

from device.messages.health import Health

# Worst first.
CONDITIONS = ("help", "duplicate", "offline", "silent", "unreadable", "problem", "unseen", "warning", "ok")
MISSED_REPORTS, CLOCK_SLACK_S = 3, 60
HOT_C, LOW_DISK_MIB, WEAK_WIFI_DBM = 75, 500, -78
FAILING_SHARE, FAILING_TURNS, SLOW_P95_MS = 0.1, 3, 3000
CRASHES, CRASH_SHOWN_S = ("crash", "watchdog", "out_of_memory", "killed"), 3600
_UNDER_VOLTAGE, _THROTTLED = 0x1, 0xE  # the bits of get_throttled that mean "now"


def span(seconds: float) -> str:
    units = ((86400, "d"), (3600, "h"), (60, "min"))
    return next((f"{seconds // n:.0f} {unit}" for n, unit in units if seconds >= 2 * n), f"{seconds:.0f} s")


@dataclass(slots=True)
class Speaker:
    id: str
    name: str = ""
    groups: tuple[str, ...] = ()
    enrolled: bool = False
    wanted: int = 0  # the revision that the manager has sent
    online: bool | None = None
    health: Health | None = None
    heard_at: float = 0.0  # by our clock if we saw it arrive, else by the speaker's
    unreadable: str = ""
    earlier_boots: tuple[str, ...] = ()
    twin_until: float = 0.0

    def reachable(self, now: float) -> bool:
        return bool(self.online) and not self._silent(now)

    def failed_share(self) -> float:
        turns = self.health and self.health.turns
        return min(turns.failed, turns.total) / turns.total if turns and turns.total else 0.0

    def p95_ms(self) -> int | None:
        return self.health.latency_ms.p95 if self.health else None

    def condition(self, now: float) -> tuple[str, str]:
        """One of CONDITIONS, and why. A mute or a volume of 0 is someone's choice, and is only noted."""
        condition, why = self._condition(now)
        if (health := self.health) and self.reachable(now) and (health.muted or not health.volume):
            notes = ("Microphone muted." * health.muted, "Volume 0." * (not health.volume))
            why = " ".join(filter(None, (why, *notes) if condition == "help" else (*notes, why)))
        return condition, why

    def _condition(self, now: float) -> tuple[str, str]:
        health = self.health
        if health and health.calling_for_help:
            return "help", "Someone has called for help." + " It is now offline." * (self.online is False)
        if now < self.twin_until:
            return "duplicate", "Two speakers use this id. Give one of them another device file."
        if self.online is False:
            ago = f"Last report {span(max(now - self.heard_at, 0))} ago." if self.heard_at else ""
            return "offline", ago
        if self.unreadable:
            return "unreadable", self.unreadable
        if not health:
            if self.online:
                return "silent", "Connected, but it has sent no health."
            return "unseen", "Enrolled, but the broker has nothing from it."
        if self._silent(now):
            return "silent", f"No report for {span(now - self.heard_at)}, or its clock is behind."
        if not health.ok:
            return "problem", " ".join(f"{one.code}: {one.message}" for one in health.problems)
        warnings = ", ".join(self._warnings(health))
        return "warning" if warnings else "ok", warnings

    def _silent(self, now: float) -> bool:
        """A broker that crashed sends no wills, and then still says `online`."""
        if not self.health or not self.heard_at:
            return False
        return now - self.heard_at > MISSED_REPORTS * self.health.interval_s + CLOCK_SLACK_S

    def _warnings(self, health: Health) -> Iterator[str]:
        host, pushed, update = health.host, health.settings, health.update
        if health.turns.failed >= FAILING_TURNS and self.failed_share() >= FAILING_SHARE:
            cause = max(health.failures, key=health.failures.__getitem__, default="")
            yield f"{self.failed_share():.0%} of turns fail" + f" ({cause})" * bool(cause)
        if (self.p95_ms() or 0) > SLOW_P95_MS:
            yield "slow"
        if health.restarts.last in CRASHES and health.uptime_s < CRASH_SHOWN_S:
            yield f"restarted ({health.restarts.last})"
        if pushed.state in ("rolled_back", "refused"):
            yield f"settings {pushed.state.replace('_', ' ')}: {pushed.error}"
        elif pushed.revision < self.wanted:
            yield "settings on trial" if pushed.state == "trial" else "wanted settings not in force"
        if update.state in ("failed", "rolled_back") and update.version != health.version:
            yield f"update {update.state.replace('_', ' ')}: {update.error}"
        if (host.throttled or 0) & (_UNDER_VOLTAGE | _THROTTLED):
            yield "under-voltage" if (host.throttled or 0) & _UNDER_VOLTAGE else "throttled"
        if (host.temperature_c or 0) >= HOT_C:
            yield f"{host.temperature_c:.0f} C"
        if host.disk_free_mib is not None and host.disk_free_mib < LOW_DISK_MIB:
            yield f"{host.disk_free_mib} MiB of disk left"
        if (host.wifi_dbm or 0) <= WEAK_WIFI_DBM:
            yield f"Wi-Fi {host.wifi_dbm} dBm"
