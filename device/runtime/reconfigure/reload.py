"""Changes the settings of a running speaker: at once where it can, else by a restart when nobody talks."""

import logging
import os
import threading
import time
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import force_setattr

from device.messages.errors import EarshotError
from device.runtime.pipeline import Pipeline
from device.settings.load import Loaded
from device.settings.schema import Settings
from device.settings.secrets import secrets
from device.system.board import logs

log = logging.getLogger(__name__)

Load = Callable[[Mapping[str, Any] | None], Loaded]  # given values stand in for the fleet's stored ones

LONGEST_WAIT_FOR_IDLE_S = 120.0
REPLY_S = 0.3  # for whoever asked to get the answer first
# The parts share the sections of the settings, and read these at each use. Any other needs a restart.
LIVE = (
    *("device.name", "device.groups", "audio.volume", "audio.quiet_*", "audio.dead_after_s"),
    *("audio.keep_awake*", "listen.chime", "listen.command_wait_s", "listen.follow_up_s"),
    *("vad.enter", "vad.exit", "vad.idle_reset_s", "vad.quiet_reset_s", "vad.energy_gate"),
    *("turn.patience", "turn.max_utterance_s", "turn.think_early", "turn.max_wasted_guesses"),
    *("turn.barge_in", "turn.acknowledge_after_s", "tts.streaming", "timers.*", "help.repeat_s"),
    *("privacy.publish_words", "privacy.log_words", "mqtt.*", "fleet.*", "update.*", "log.level"),
)
_FILES = ("commands.file", "network.ca_file", "mqtt.ca_file", "mqtt.cert_file")


class ReloadPlan(NamedTuple):
    loaded: Loaded
    state: dict[str, Any]
    changed: list[str]  # since the plan before
    live: list[str]
    later: list[str]

    def summary(self) -> dict[str, Any]:
        return {"applied": self.live, "after_restart": self.later}


def _state(settings: Settings) -> dict[str, Any]:
    """Each value by its dotted name. A file that was edited counts as another value."""
    sections = {name: getattr(settings, name) for name in settings.__struct_fields__}
    state = {
        f"{at}.{name}": getattr(one, name) for at, one in sections.items() for name in one.__struct_fields__
    }
    for key in _FILES:
        if os.path.exists(state[key]):
            state[key] = (state[key], os.stat(state[key]).st_mtime_ns)
    return state


class Reloader:
    """Hold `lock` from `prepare` to `apply`."""

    def __init__(self, pipeline: Pipeline, loaded: Loaded, load: Load) -> None:
        self._pipeline, self._load = pipeline, load
        self._running = _state(loaded.settings)
        self._latest, self._secrets = dict(self._running), set(secrets(loaded.settings))
        self._ignored, self._bad_file = loaded.ignored, ""
        self._asked, self._needed, self._since = "", "", 0.0
        self.lock = threading.RLock()
        self.on_change: Callable[[list[str]], None] = lambda _: None

    def problems(self) -> list[tuple[str, str]]:
        found = (("settings_ignored", self._ignored), ("settings_invalid", self._bad_file))
        return [(code, message) for code, message in found if message]

    def reload(self) -> dict[str, Any]:
        """Raises EarshotError, and then nothing has changed."""
        with self.lock:
            try:
                plan = self.prepare()
            except EarshotError as error:
                self._bad_file = f"The running settings are kept, but a restart may fail. {error}"
                log.error("%s", self._bad_file)
                raise
            self.apply(plan, "settings")
            return plan.summary()

    def prepare(self, pushed: Mapping[str, Any] | None = None, proven: bool = False) -> ReloadPlan:
        """Raises EarshotError. May take minutes if it has to fetch a model, but not for `proven` settings."""
        loaded = self._load(pushed)
        if loaded.ignored and not self._ignored and not proven:
            raise EarshotError(f"The file does not go with the fleet's settings. {loaded.ignored}")
        state = _state(loaded.settings)
        differing = [key for key in state if state[key] != self._running[key]]
        live = [key for key in differing if any(fnmatchcase(key, pattern) for pattern in LIVE)]
        if bool(state["mqtt.url"]) != bool(self._running["mqtt.url"]):
            live = [key for key in live if not key.startswith("mqtt.")]
        later = [key for key in differing if key not in live]
        changed = [key for key in state if state[key] != self._latest[key]]
        if set(later) & set(changed) and not proven:
            from device.runtime.reconfigure.dry_run import vet

            vet(loaded.settings)
        return ReloadPlan(loaded, state, changed, live, later)

    def apply(self, plan: ReloadPlan, reason: str) -> None:
        pipeline, new = self._pipeline, plan.loaded.settings
        self._secrets.update(secrets(new))
        logs.reconfigure(new.log.level, sorted(self._secrets))
        for key in plan.live:
            section, _, name = key.partition(".")
            force_setattr(getattr(pipeline.settings, section), name, getattr(getattr(new, section), name))
            self._running[key] = plan.state[key]
        pipeline.retune()
        if "audio.volume" in plan.live:
            pipeline.parts.volume.set(new.audio.volume)
        self._latest, self._ignored, self._bad_file = plan.state, plan.loaded.ignored, ""
        if not self.restart:
            self._since = time.monotonic()
        self._needed = reason if plan.later else ""
        self.on_change(plan.live)
        later = f" After a restart, when idle: {', '.join(plan.later)}." if plan.later else ""
        log.info("Settings changed: %s.%s", ", ".join(plan.live) or "none", later)

    def ask_restart(self, reason: str) -> None:
        """Raises EarshotError if the speaker would not come back."""
        if self._would_unmute():
            raise EarshotError("Its mute could not be saved, and would be lost.", "Check the disk.")
        with self.lock:
            self.apply(self.prepare(), "settings")
            self._asked = reason

    @property
    def restart(self) -> str:
        """Why one is waiting, if one is."""
        return self._needed or self._asked

    def restart_now(self) -> str:
        """Why, if the time has come. The lock is then kept, so that no change is cut in half."""
        quiet = self._pipeline.state in ("idle", "starting") and time.monotonic() - self._since > REPLY_S
        due = self.restart and (quiet or time.monotonic() - self._since > LONGEST_WAIT_FOR_IDLE_S)
        if due and not self._would_unmute() and self.lock.acquire(blocking=False):
            if self.restart:
                return self.restart
            self.lock.release()
        return ""

    def _would_unmute(self) -> bool:
        return self._pipeline.parts.mute.would_be_lost(Path(self._pipeline.settings.device.state_dir))
