"""Takes settings from the fleet that their sender may set, and rolls them back if they fail."""

import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from device.api.mqtt.envelope import CommandRefused
from device.api.mqtt.probation import ProbationMonitor
from device.api.mqtt.pushed_settings import PushedSettings
from device.messages.errors import EarshotError, UsageError
from device.runtime.reconfigure.reload import Reloader
from device.settings.convert import Converter
from device.settings.load import FLEET
from device.settings.pushed import UNSIGNED, pushable, sealable
from device.settings.schema import Settings
from device.settings.secrets import mask
from device.settings.walk import leaves
from device.system.crypto.signing import Untrusted, unseal
from device.system.mqtt.messages import Configure, Tables, Wanted

_INNER = re.compile(r"[a-z]+\.[a-z]+\.[1-9][0-9]?\.(api_key|url)")


def _one(section: str, name: str, value: Any) -> tuple[str, Any]:
    """The setting's own spelling, and its value in its own type."""
    if value is None or _INNER.fullmatch(f"{section}.{name}"):
        key = re.sub(r"[-\s]+", "_", f"{section.strip()}.{name.strip()}".lower())
        if key in dict(leaves(Settings())) or _INNER.fullmatch(key):
            return key, value
    tables = Converter(FLEET).convert({section: {name: value}})
    return next((f"{one}.{own}", item) for one, table in tables.items() for own, item in table.items())


def _check_sender(key: str, signed: bool) -> None:
    if not pushable(key):
        raise CommandRefused(
            "forbidden", f"{key} cannot be set from afar.", "Change it in the settings file."
        )
    if not signed and key not in UNSIGNED:
        raise CommandRefused("needs_signature", f"{key} needs the fleet's signature.", "Sign the message.")


def changes(settings: Tables, sealed: Mapping[str, bytes], signed: bool, device_key: str) -> dict[str, Any]:
    """By dotted name. None takes a pushed setting back. Raises EarshotError, which shows no secret."""
    found = {}
    for section, table in settings.items():
        for name, written in table.items():
            key, value = _one(section, name, written)
            _check_sender(key, signed)
            if mask(key, value) != value:
                cause = f"{key} holds a secret, which the broker has now seen."
                raise CommandRefused("needs_sealing", cause, "Replace it, and send the new one in `sealed`.")
            if value is not None and _INNER.fullmatch(key) and not isinstance(value, str):
                raise UsageError(f"{key} must be text.", "Put it in quotes.")
            found[key] = value
    if sealed and not signed:
        raise CommandRefused(
            "needs_signature", "Sealed settings need the fleet's signature.", "Sign the message."
        )
    for dotted, box in sealed.items():
        section, _, name = dotted.partition(".")
        key, _ = _one(section, name, None)
        _check_sender(key, signed)
        if not sealable(key):
            raise UsageError(f"{key} is not a secret.", "Send it in `settings`.")
        try:
            found[key] = _one(section, name, unseal(box, device_key).decode(errors="replace").strip())[1]
        except Untrusted as error:
            raise CommandRefused("bad_seal", f"{key}: {error.cause}", error.fix) from None
    return found


log = logging.getLogger(__name__)


class RemoteSettings:
    def __init__(
        self, settings: Settings, tuner: Reloader, problems: Callable[[], list[tuple[str, str]]]
    ) -> None:
        self._settings, self._tuner, self._problems = settings, tuner, problems
        self._judge: ProbationMonitor | None = None
        self.pushes = PushedSettings(Path(settings.device.state_dir))

    def configure(self, message: Configure, signed: bool) -> dict[str, Any]:
        if not message.sealed and not any(message.settings.values()):
            raise UsageError(
                "There is no setting in it.", 'For example: {"settings": {"audio": {"volume": 60}}}'
            )
        return self._push(message, signed, None)

    def want(self, wanted: Wanted, signed: bool) -> None:
        if self.pushes.is_new(wanted, signed):
            self._push(wanted, signed, wanted.revision)

    def refuse(self, revision: int | None, error: EarshotError) -> None:
        with self._tuner.lock:
            self.pushes.refuse(revision, str(error))

    def tick(self) -> None:
        """Never waits for a change that is under way."""
        if self.pushes.trial and not self._tuner.restart and self._tuner.lock.acquire(blocking=False):
            try:
                self._follow_trial()
            finally:
                self._tuner.lock.release()

    def _push(self, message: Configure | Wanted, signed: bool, revision: int | None) -> dict[str, Any]:
        given = changes(message.settings, message.sealed, signed, self._settings.fleet.device_key)
        if given.get("mqtt.url") == "":
            cause = "Without mqtt.url the speaker could never be reached again."
            raise CommandRefused("forbidden", cause, "Change it in the settings file.")
        with self._tuner.lock:
            values = self.pushes.after(given, whole=revision is not None, signed=signed)
            plan = self._tuner.prepare(values.settings)
            # The message has just come through the broker, so losing that is never excused.
            excused = {code for code, _ in self._problems()} - {"mqtt_down"}
            self.pushes.begin(values, plan.changed, excused, revision, signed)
            self._tuner.apply(plan, "settings")
            sources = plan.loaded.sources
            lost = [key for key in given if given[key] is not None and sources.get(key, FLEET) != FLEET]
            trial_s = self._settings.fleet.trial_s if self.pushes.trial else 0
            return plan.summary() | {"overridden": lost, "trial_s": trial_s}

    def _follow_trial(self) -> None:
        if not (trial := self.pushes.trial):
            return
        if not self._judge or self._judge.trial is not trial:
            if self._judge:
                self._judge.close()
            self._judge = ProbationMonitor(trial, self._settings)
        if (failure := self._judge.verdict(self._problems())) is None:
            return
        self._judge.close()
        if not failure:
            self.pushes.confirm()
            return
        saved = self.pushes.roll_back(failure)
        try:
            self._tuner.apply(
                self._tuner.prepare(None if saved else trial.good.settings, proven=True), "rollback"
            )
        except EarshotError as error:
            log.error("The earlier settings return at the next reload. %s", error)
