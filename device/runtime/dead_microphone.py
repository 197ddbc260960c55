"""Tells a microphone that is stuck at one value from a quiet room, where the lowest bits still change."""

import logging

from device.audio.capture import Capture
from device.messages.base import RATE
from device.settings.schema import Audio

log = logging.getLogger(__name__)

LIVELY = 0.5  # a moment with this share of changing samples proves it alive
DEAD = 0.1  # and so does a whole span with this share
FIX = "Plug it in again, and check its mute switch. If it gates noise, set audio.dead_after_s to 0."


class DeadMicrophone:
    def __init__(self, settings: Audio, capture: Capture) -> None:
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
