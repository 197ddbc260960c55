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
from device.system.net.fallback_chain import FallbackChain, Provider
from device.system.store.files import lacks_inodes, nearest_existing

log = logging.getLogger(__name__)

Problems = list[tuple[str, str]]  # each is a code and a message

ALIVE_SHARE = 0.5  # of samples that change: this share in one check proves the microphone alive
DEAD_SHARE = 0.1  # and less than this over audio.dead_after_s proves it dead
DEAD_FIX = "Plug it in again, and check its mute switch. If it gates noise, set audio.dead_after_s to 0."
DISK_CHECK_S = 5.0
LOW_BYTES, LOW_SHARE = 200 << 20, 0.1  # both must hold, since a small partition may be large enough


class Faults:
    """The current failure of each stage, and the health of its providers."""

    def __init__(self) -> None:
        self._errors: dict[Part, ServiceError] = {}  # those that no fallback made up for
        self._chains: list[tuple[Part, FallbackChain[Any]]] = []
        self._providers: dict[Provider[Any], Part] = {}

    def watch(self, part: Part, chains: Iterable[FallbackChain[Any]]) -> None:
        for chain in chains:
            self._chains.append((part, chain))
            self._providers |= dict.fromkeys(chain.all, part)
            for provider in chain.all:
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
        """Records the outcome of a finished turn. Returns why it failed, if it did."""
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

    def problems(self) -> Problems:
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
        fallbacks: dict[Part, dict[str, None]] = {}  # the voices have a chain for each language
        for part, chain in self._chains:
            if (best := chain.best) is not chain.first and not best.broken:
                fallbacks.setdefault(part, {})[f"{best} in place of {chain.first}"] = None
        return found + [(f"{part}_fallback", f"Running on {'; '.join(s)}.") for part, s in fallbacks.items()]

    def current(self) -> dict[Part, ServiceError]:
        return dict(self._errors)

    def _known(self, part: Part, error: ServiceError) -> bool:
        """Whether one of the stage's providers already reports this fault."""
        errors = (provider.error for provider, own in self._providers.items() if own == part)
        return any(known and known.fault == error.fault for known in errors)

    def _on_change(self, part: Part, provider: Provider[Any]) -> None:
        if not provider.error:
            self.note(part, None)


class DeadMicrophone:
    """Detects a microphone whose samples are zero or never change."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._seen = self._span_from = (0, 0.0)
        self._problem = ""

    def problems(self) -> Problems:
        problem = self._problem
        return [("microphone_dead", problem)] if problem and not self._capture.muted else []

    def check(self, after_s: float) -> None:
        """Time is counted in samples, so it stands still while the card is unplugged."""
        capture = self._capture
        before, now = self._seen, (capture.ring.end, capture.stirring)
        if now[0] - before[0] < RATE // 5:
            return
        self._seen = now
        if capture.muted or not after_s or _share(before, now) > ALIVE_SHARE:
            self._span_from, self._problem = now, ""
        elif now[0] - self._span_from[0] >= after_s * RATE:
            share, self._span_from, known = _share(self._span_from, now), now, self._problem
            cause = f"The microphone is dead: {1 - share:.0%} of its samples are zero or never change."
            self._problem = f"{cause} {DEAD_FIX}" if share < DEAD_SHARE else ""
            if self._problem and not known:
                log.warning("%s", self._problem)


def _share(first: tuple[int, float], last: tuple[int, float]) -> float:
    return (last[1] - first[1]) / (last[0] - first[0])


class LowDisk:
    """Detects a full or read-only disk. `problems` gives the latest result without touching the disk."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._checked_at = -inf
        self._found: Problems = []

    def problems(self) -> Problems:
        return self._found

    def check(self) -> None:
        if (now := time.monotonic()) >= self._checked_at + DISK_CHECK_S:
            self._checked_at, self._found = now, self._inspect()

    def _inspect(self) -> Problems:
        disk, fix = f"The disk that holds {self._state_dir}", "Run `earshot doctor`."
        try:
            figures = os.statvfs(nearest_existing(self._state_dir))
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
