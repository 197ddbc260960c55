"""Checks settings from the fleet against what their sender may set, and applies them."""

import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from device.actions.management import CommandRefused, unsigned
from device.api.mqtt.probation import ProbationMonitor
from device.api.mqtt.pushed_settings import PushedSettings
from device.messages.errors import EarshotError, UsageError
from device.runtime.speaker import Speaker
from device.settings.convert import Converter
from device.settings.load import FLEET
from device.settings.pushed import UNSIGNED, pushable, sealable
from device.settings.schema import Settings
from device.settings.secrets import mask
from device.settings.walk import leaves
from device.system.crypto import Untrusted, unseal
from device.system.mqtt.messages import Configure, Tables, Wanted

log = logging.getLogger(__name__)

_INNER = re.compile(r"[a-z]+\.[a-z]+\.[1-9][0-9]?\.(api_key|url)")


def _normalise(section: str, name: str, value: Any) -> tuple[str, Any]:
    """The setting's own spelling, and its value in its own type."""
    if value is None or _INNER.fullmatch(f"{section}.{name}"):
        key = re.sub(r"[-\s]+", "_", f"{section.strip()}.{name.strip()}".lower())
        if key in dict(leaves(Settings())) or _INNER.fullmatch(key):
            return key, value
    tables = Converter(FLEET).convert({section: {name: value}})
    return next((f"{one}.{own}", item) for one, table in tables.items() for own, item in table.items())


def _check_sender(key: str, signed: bool) -> None:
    if not pushable(key):
        raise CommandRefused("forbidden", f"{key} cannot be set remotely.", "Change it in the settings file.")
    if not signed and key not in UNSIGNED:
        raise unsigned(key)


def changes(settings: Tables, sealed: Mapping[str, bytes], signed: bool, device_key: str) -> dict[str, Any]:
    """By dotted name. None unsets a pushed setting. Raises EarshotError, which shows no secret."""
    found = {}
    for section, table in settings.items():
        for name, written in table.items():
            key, value = _normalise(section, name, written)
            _check_sender(key, signed)
            if mask(key, value) != value:
                cause = f"{key} holds a secret, which the broker has now seen."
                raise CommandRefused("needs_sealing", cause, "Replace it, and send the new one in `sealed`.")
            if value is not None and _INNER.fullmatch(key) and not isinstance(value, str):
                raise UsageError(f"{key} must be text.", "Put it in quotes.")
            found[key] = value
    if sealed and not signed:
        raise unsigned("A sealed setting")
    for dotted, box in sealed.items():
        section, _, name = dotted.partition(".")
        key, _ = _normalise(section, name, None)
        _check_sender(key, signed)
        if not sealable(key):
            raise UsageError(f"{key} is not a secret.", "Send it in `settings`.")
        try:
            found[key] = _normalise(section, name, unseal(box, device_key).decode(errors="replace").strip())[
                1
            ]
        except Untrusted as error:
            raise CommandRefused("bad_seal", f"{key}: {error.cause}", error.fix) from None
    return found


class RemoteSettings:
    """Applies the fleet's settings on probation, then confirms them or rolls them back."""

    def __init__(self, speaker: Speaker, problems: Callable[[], list[tuple[str, str]]]) -> None:
        self._speaker, self._reloader, self._problems = speaker, speaker.reloader, problems
        self._monitor: ProbationMonitor | None = None
        self.pushes = PushedSettings(Path(speaker.settings.device.state_dir))

    def configure(self, message: Configure, signed: bool) -> dict[str, Any]:
        if not message.sealed and not any(message.settings.values()):
            raise UsageError(
                "The message holds no setting.", 'For example: {"settings": {"audio": {"volume": 60}}}'
            )
        return self._push(message, signed, None)

    def want(self, wanted: Wanted, signed: bool) -> None:
        if self.pushes.is_new(wanted, signed):
            self._push(wanted, signed, wanted.revision)

    def refuse(self, revision: int | None, error: EarshotError) -> None:
        with self._reloader.lock:
            self.pushes.refuse(revision, str(error))

    def tick(self) -> None:
        """Never waits for a change that is under way."""
        if self.pushes.trial and not self._reloader.restart and self._reloader.lock.acquire(blocking=False):
            try:
                self._follow_probation()
            finally:
                self._reloader.lock.release()

    def _push(self, message: Configure | Wanted, signed: bool, revision: int | None) -> dict[str, Any]:
        given = changes(message.settings, message.sealed, signed, self._speaker.settings.fleet.device_key)
        if given.get("mqtt.url") == "":
            cause = "Without mqtt.url the speaker could never be reached again."
            raise CommandRefused("forbidden", cause, "Change it in the settings file.")
        with self._reloader.lock:
            values = self.pushes.after(given, whole=revision is not None, signed=signed)
            plan = self._reloader.prepare(values.settings)
            # The message has just come through the broker, so losing that is never excused.
            excused = {code for code, _ in self._problems()} - {"mqtt_down"}
            self.pushes.begin(values, plan.changed, excused, revision, signed)
            self._reloader.apply(plan, "settings")
            sources = plan.loaded.sources
            lost = [key for key in given if given[key] is not None and sources.get(key, FLEET) != FLEET]
            trial_s = self._speaker.settings.fleet.trial_s if self.pushes.trial else 0
            return plan.summary() | {"overridden": lost, "trial_s": trial_s}

    def _follow_probation(self) -> None:
        if not (trial := self.pushes.trial):
            return
        if not self._monitor or self._monitor.trial is not trial:
            if self._monitor:
                self._monitor.close()
            self._monitor = ProbationMonitor(trial, self._speaker.settings)
        if (failure := self._monitor.verdict(self._problems())) is None:
            return
        self._monitor.close()
        if not failure:
            self.pushes.confirm()
            return
        saved = self.pushes.roll_back(failure)
        try:
            self._reloader.apply(
                self._reloader.prepare(None if saved else trial.good.settings, proven=True), "rollback"
            )
        except EarshotError as error:
            log.error("The earlier settings return at the next reload. %s", error)
