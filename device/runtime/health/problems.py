"""What is wrong now: a failed stage, a dead microphone or a full disk."""

import logging
import os
import time
from collections.abc import Iterable
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from device.audio.capture import Capture
from device.backends.base import ReplySummary
from device.messages.base import RATE
from device.messages.errors import Fault, ServiceError
from device.messages.replying import Outcome, Part, Report
from device.settings.schema import AudioSettings
from device.system.net.fallback_chain import FallbackChain, Provider
from device.system.store.files import lacks_inodes, nearest_existing

log = logging.getLogger(__name__)


class Faults:
    def __init__(self) -> None:
        self._errors: dict[Part, ServiceError] = {}  # those that no fallback made up for
        self._rosters: list[tuple[Part, FallbackChain[Any]]] = []
        self._providers: dict[Provider[Any], Part] = {}

    def watch(self, part: Part, rosters: Iterable[FallbackChain[Any]]) -> None:
        for roster in rosters:
            self._rosters.append((part, roster))
            self._providers |= dict.fromkeys(roster.all, part)
            for provider in roster.all:
                provider.watch(partial(self._on_change, part, provider))

    def note(self, part: Part, error: ServiceError | None) -> None:
        old = self._errors.get(part)
        if error:
            self._errors[part] = error
            if (not old or old.fault != error.fault) and not self._known(part, error):
                log.warning("%s: %s", part, error)
        else:
            self._errors.pop(part, None)

    def settle(self, report: Report, reply: ReplySummary) -> ServiceError | None:
        """Learn from a finished turn. Returns why it failed, if it did."""
        if report.part and report.fault:
            error = self._errors.get(report.part)
            if not error or error.fault != report.fault:
                how = "missed its deadline" if report.fault == Fault.TIMEOUT else "failed"
                cause = f"The {report.part.upper()} stage {how}."
                error = ServiceError(report.fault, cause, "Run `earshot doctor`.")
            if report.part in (Part.ASR, Part.LLM, Part.TTS):
                self.note(report.part, error)
            return error
        if report.outcome == Outcome.ANSWERED:
            self.note(Part.TTS, None)
            if reply.kind in ("chat", "tool"):
                self.note(Part.LLM, reply.problem)
        return None

    def problems(self) -> list[tuple[str, str]]:
        """A code and a message for each, as health gives them."""
        found = [
            (f"{part}_{'slow' if provider.slow else error.fault}", f"{provider}: {error}")
            for provider, part in self._providers.items()
            if (error := provider.error)
        ]
        found += [
            (f"{part}_{error.fault}", str(error))
            for part, error in self.current().items()
            if not self._known(part, error)
        ]
        stand_ins: dict[Part, dict[str, None]] = {}  # the voices have a roster for each language
        for part, roster in self._rosters:
            if (best := roster.best) is not roster.first and not best.broken:
                stand_ins.setdefault(part, {})[f"{best} in place of {roster.first}"] = None
        return found + [(f"{part}_fallback", f"Running on {'; '.join(s)}.") for part, s in stand_ins.items()]

    def current(self) -> dict[Part, ServiceError]:
        return dict(self._errors)

    def _known(self, part: Part, error: ServiceError) -> bool:
        """Whether a provider's own standing tells of it."""
        errors = (provider.error for provider, own in self._providers.items() if own == part)
        return any(known and known.fault == error.fault for known in errors)

    def _on_change(self, part: Part, provider: Provider[Any]) -> None:
        if not provider.error:
            self.note(part, None)


LIVELY = 0.5  # a moment with this share of changing samples proves it alive
DEAD = 0.1  # and so does a whole span with this share
FIX = "Plug it in again, and check its mute switch. If it gates noise, set audio.dead_after_s to 0."


class DeadMicrophone:
    def __init__(self, settings: AudioSettings, capture: Capture) -> None:
        self._settings, self._capture = settings, capture
        self._seen = self._span_from = (0, 0.0)
        self._problem = ""

    def problems(self) -> list[tuple[str, str]]:
        problem = self._problem
        return [("microphone_dead", problem)] if problem and not self._capture.muted else []

    def look(self) -> None:
        """Time is counted in samples, so a card that is away adds none."""
        capture, after_s = self._capture, self._settings.dead_after_s
        before, now = self._seen, (capture.ring.end, capture.stirring)
        if now[0] - before[0] < RATE // 5:
            return
        self._seen = now
        if capture.muted or not after_s or _share(before, now) > LIVELY:
            self._span_from, self._problem = now, ""
        elif now[0] - self._span_from[0] >= after_s * RATE:
            share, self._span_from, known = _share(self._span_from, now), now, self._problem
            cause = f"The microphone is dead: {1 - share:.0%} of its samples are zero or never change."
            self._problem = f"{cause} {FIX}" if share < DEAD else ""
            if self._problem and not known:
                log.warning("%s", self._problem)


def _share(first: tuple[int, float], last: tuple[int, float]) -> float:
    return (last[1] - first[1]) / (last[0] - first[0])


LOOK_EVERY_S = 5.0
LOW_BYTES, LOW_SHARE = 200 << 20, 0.1  # it takes both, since a small partition may be all that is needed


class LowDisk:
    def __init__(self, state_dir: str) -> None:
        self._state_dir = state_dir
        self._looked_at = -inf
        self._found: list[tuple[str, str]] = []

    def problems(self) -> list[tuple[str, str]]:
        if (now := time.monotonic()) >= self._looked_at + LOOK_EVERY_S:
            self._looked_at, self._found = now, self._look()
        return self._found

    def _look(self) -> list[tuple[str, str]]:
        disk, fix = f"The disk that holds {self._state_dir}", "Run `earshot doctor`."
        try:
            figures = os.statvfs(nearest_existing(Path(self._state_dir)))
        except OSError as error:
            return [("disk_unwritable", f"{disk} cannot be read ({error.strerror}). {fix}")]
        if figures.f_flag & os.ST_RDONLY:
            return [("disk_unwritable", f"{disk} is read-only, so nothing is saved. {fix}")]
        if lacks_inodes(figures):
            return [("disk_low", f"{disk} is running out of inodes. {fix}")]
        free = figures.f_bavail * figures.f_frsize
        if free < LOW_BYTES and figures.f_bavail < LOW_SHARE * figures.f_blocks:
            return [("disk_low", f"{disk} has only {free >> 20} MiB free. {fix}")]
        if not os.path.isdir(self._state_dir):
            return [("disk_unwritable", f"There is no folder {self._state_dir}, so nothing is saved. {fix}")]
        return []
