"""Decides whether pushed settings work. A service's outage counts only if its address has changed."""

import threading
import time
from collections.abc import Callable, Iterable

from device.messages.errors import Fault, ServiceError
from device.settings.pushed import UNSIGNED, Probation
from device.settings.schema import Settings
from device.settings.walk import tables
from device.system.workers.threads import start_thread

PROBE_AGAIN_S = 10.0
_OWN = ("mqtt_down", "mqtt_unheard", "audio_unavailable", "stalled", "gpio_unavailable", "settings_ignored")
_BROKEN = ("thread_failed", "child_down")
_SERVICES = ("asr", "llm", "tts")
_REFUSED = (Fault.KEY_REFUSED, Fault.BAD_REQUEST)
_NOT_FOUND = (Fault.UNREACHABLE, Fault.TIMEOUT, Fault.TLS, Fault.BAD_REPLY)
_ADDRESS = ("provider", "url", "region", "fallback", "voices")


def blamed(changed: Iterable[str]) -> set[str]:
    """The codes of the problems that a change of these settings could have caused."""
    codes = {*_OWN, *_BROKEN, *(f"{service}_{Fault.CRASHED}" for service in _SERVICES)}
    for key in set(changed) - UNSIGNED:
        section, _, name = key.partition(".")
        if section == "network" and name != "keep_warm":
            codes.update(f"{service}_{fault}" for service in _SERVICES for fault in _NOT_FOUND)
        elif section in _SERVICES:
            codes.update(f"{section}_{fault}" for fault in _REFUSED + _NOT_FOUND * (name in _ADDRESS))
    return codes


def _probes(settings: Settings, changed: list[str]) -> dict[str, Callable[[], object]]:
    """Nobody may speak during the probation, so each changed remote service gets a request."""
    from device.answer import build as llm
    from device.asr import registry as asr
    from device.backends.cascade import MOONSHINE_CHILD
    from device.tts import registry as tts

    keys = set(changed) - UNSIGNED
    every = any(key.startswith("network.") for key in keys)
    remote = {
        at[:-1] for at, one in tables(settings) if getattr(one, "provider", "local") not in ("local", "piper")
    }
    touched = {key if key.endswith((".fallback", ".voices")) else key.partition(".")[0] for key in keys}
    probes = asr.probes(settings, MOONSHINE_CHILD) | llm.probes(settings) | tts.probes(settings)
    return {
        section: probe
        for section, probe in probes.items()
        if section in remote and (every or ".".join(section.split(".")[:2]) in touched)
    }


class ProbationMonitor:
    """Watches one probation, from the moment that all its settings are in force."""

    def __init__(self, trial: Probation, settings: Settings) -> None:
        self.trial, self._ends = trial, time.monotonic() + settings.fleet.trial_s
        self._blamed = blamed(trial.changed) - set(trial.excused)
        self._failures: dict[str, ServiceError] = {}
        self._over = threading.Event()
        probes = _probes(settings, trial.changed)
        self._pending = set(probes)
        for item in probes.items():
            start_thread("probation", self._probe, *item)

    def close(self) -> None:
        self._over.set()

    def verdict(self, problems: Iterable[tuple[str, str]]) -> str | None:
        """None while it lasts, then why it failed, or "" if it passed. A refusal ends it early."""
        failures = list(self._failures.values())
        if refusal := next((error for error in failures if error.fault in _REFUSED), None):
            return str(refusal)
        if time.monotonic() < self._ends or self._pending:
            return None
        found = [message for code, message in problems if code in self._blamed]
        return " ".join(found or map(str, failures))

    def _probe(self, section: str, probe: Callable[[], object]) -> None:
        while not self._over.is_set():
            try:
                probe()
            except Exception as error:  # an uncaught one would stop the daemon
                service = section.partition(".")[0]
                if isinstance(error, ServiceError) and f"{service}_{error.fault}" in self._blamed:
                    self._failures[section] = error
                    self._pending.discard(section)
                    self._over.wait(PROBE_AGAIN_S)
                    continue
            self._failures.pop(section, None)
            self._pending.discard(section)
            return
