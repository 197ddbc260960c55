"""The health document."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from device import __version__
from device.messages import health
from device.runtime.health.restarts import RestartLog
from device.runtime.pipeline import Pipeline
from device.runtime.turn_record import TurnRecord
from device.system.board.host import figures
from device.system.board.panel import Panel

SCHEMA = 1
FULL_SCALE_DB = 90.3  # above one step of a 16-bit sample
_FLEET_FIELDS = ("reconnects", "settings", "update")


class HealthReporter:
    def __init__(self, pipeline: Pipeline, panel: Panel, runs: RestartLog) -> None:
        self._pipeline, self._panel, self._runs = pipeline, panel, runs
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._tally, self._wasted = health.Tally(), 0
        self.stalled = False
        self.sources: list[Callable[[], list[tuple[str, str]]]] = []  # of further problems
        self.fleet: Callable[[], dict[str, Any]] = dict  # gives _FLEET_FIELDS, where there is a broker

    @property
    def state(self) -> str:
        state = self._pipeline.state
        return "muted" if state in ("idle", "starting") and self._pipeline.parts.mute.on else state

    def count(self, turn: TurnRecord) -> None:
        failed = turn.report.outcome == "failed"
        with self._lock:
            self._tally.count(turn.report.timings_ms, (turn.failure or "unknown") if failed else None)
            self._wasted += turn.report.wasted_guesses

    def problems(self) -> list[tuple[str, str]]:
        """A code and a message for each."""
        pipeline, found = self._pipeline, []
        if pipeline.state == "starting":
            found.append(("starting", "The models are loading."))
        elif problem := pipeline.card.problem:
            found.append(("audio_unavailable", problem))
        elif self.stalled:
            found.append(("stalled", "Audio or events have stopped moving."))
        found += pipeline.parts.faults.problems()
        if self._panel.problem:
            found.append(("gpio_unavailable", self._panel.problem))
        if stuck := " and ".join(self._panel.stuck):
            found.append(("button_stuck", f"The {stuck} button stays down. Free it, or check gpio.pull."))
        if not pipeline.parts.household.timers.saved:
            found.append(
                ("not_saved", "The timers cannot be saved, so a restart would lose them. Check the disk.")
            )
        return found + [problem for source in self.sources for problem in source()]

    def document(self) -> dict[str, Any]:
        pipeline, parts, problems = self._pipeline, self._pipeline.parts, self.problems()
        device, tally, fleet = pipeline.settings.device, self._tally, self.fleet()
        host = msgspec.convert(figures(Path(device.state_dir)), health.Host)
        with self._lock:
            whole = health.Health(
                schema=SCHEMA,
                version=__version__,
                id=device.id,
                name=device.name,
                groups=device.groups,
                boot=self._runs.boots[-1],
                time=int(time.time()),
                interval_s=pipeline.settings.mqtt.health_interval_s,
                ok=not problems,
                problems=[health.Problem(*problem) for problem in problems],
                state=self.state,
                uptime_s=round(time.monotonic() - self._began),
                volume=parts.volume.level,
                muted=parts.mute.on,
                calling_for_help=bool(parts.household.help.calling),
                turns=tally.turns(),
                latency_ms=tally.latency_ms(),
                histograms=tally.histograms(),
                failures=tally.failures(),
                providers=parts.backend.providers(),
                wasted_guesses=self._wasted,
                vad_resets=parts.ears.detector.resets,
                underruns=parts.mixer.depth.underruns,
                card_dropouts=pipeline.card.dropouts + parts.capture.overruns,
                microphone=self._microphone(),
                host=host,
                restarts=self._runs.restarts,
                **fleet,
            )
        document: dict[str, Any] = msgspec.to_builtins(whole)
        return {name: value for name, value in document.items() if fleet or name not in _FLEET_FIELDS}

    def _microphone(self) -> health.Microphone:
        level = self._pipeline.parts.ears.detector.level
        if self._pipeline.parts.mute.on or self._pipeline.card.problem or level.floor is None:
            return health.Microphone()
        return health.Microphone(round(level.db - FULL_SCALE_DB, 1), round(level.floor - FULL_SCALE_DB, 1))
