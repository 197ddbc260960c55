"""What `monitor`, `turns` and `replay` may ask of a running speaker.

A monitor asks several times a second. Its first question hooks a `Watch` into the pipeline, and the hooks
come out again soon after its last.
"""

import secrets
import threading
import time
from collections import deque
from collections.abc import Sequence
from math import log10
from typing import Any

import numpy as np

from device.api.control.server import Handler
from device.audio.card import CardFormat
from device.audio.jitter_buffer import JitterBuffer
from device.diagnose.tracing.format import Summary
from device.diagnose.tracing.store import listed
from device.messages.attention import Pressed, Woke
from device.messages.base import Command, Event
from device.messages.errors import EarshotError, UsageError
from device.messages.listening import Heard
from device.messages.replying import Drop, Release
from device.runtime.pipeline import Pipeline
from device.runtime.turn_record import TurnRecord

LEASE_S = 3.0
WINDOW_S = 0.15  # what the meters cover
MOST_HAPPENINGS = 100
LONGEST_TEXT = 400
FULL_SCALE, SILENCE_DB = 32768, -96.0

Document = dict[str, Any]


class Watch:
    """The hooks only append. The sums are done on the asker's thread."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._parts = pipeline, pipeline.parts
        self._lock = threading.Lock()
        self._until = 0.0
        self._blocks: deque[tuple[float, bytes, CardFormat]] = deque(maxlen=16)
        self._frames: deque[tuple[float, float, float]] = deque(maxlen=8)
        self._happenings: deque[tuple[int, Document]] = deque(maxlen=MOST_HAPPENINGS)
        self._count = 0
        self._run = secrets.token_hex(4)  # a count from before a restart means nothing
        self._state, self._heard = "", ("", False)
        self._track: JitterBuffer | None = None  # of the reply that has the floor

    def look(self, args: Document) -> Document:
        """`cursor` is that of the last answer; what has happened since comes with the meters."""
        parts, settings, now = self._parts, self._pipeline.settings, time.monotonic()
        run, _, seen = str(args.get("cursor")).partition(":")
        with self._lock:
            self._until = now + LEASE_S
            if not self._pipeline.on_step:
                self._state = self._present_state()
                self._hook(True)
            after = int(seen) if run == self._run and seen.isdecimal() and len(seen) < 19 else self._count
            happened = [one for number, one in self._happenings if number > after]
            cursor = f"{self._run}:{self._count}"
        frames = [frame for frame in self._frames.copy() if frame[0] > now - WINDOW_S]
        wake_word, state, track = parts.ears.wake_word, self._present_state(), self._track
        wake = {"wake": round(max((frame[2] for frame in frames), default=0.0), 2)}
        return {
            "cursor": cursor,
            "happened": happened,
            "id": settings.device.id,
            "state": state,
            "problem": self._pipeline.card.problem or "",
            "channels": self._levels(now - WINDOW_S),
            "channel": parts.capture.channel,
            "speech": round(max((frame[1] for frame in frames), default=0.0), 2),
            "speech_from": settings.vad.enter,
            **(wake | {"wake_from": round(wake_word.cutoff, 2)} if wake_word else {}),
            "saying": track.said()[-LONGEST_TEXT:] if track and state == "speaking" else "",
            "buffered_ms": round(parts.mixer.buffered_s * 1000),
            "cushion_ms": round(parts.mixer.depth.seconds * 1000),
            "underruns": parts.mixer.depth.underruns,
        }

    def _present_state(self) -> str:
        state = self._pipeline.state
        return "muted" if state in ("idle", "starting") and self._parts.mute.on else state

    def _levels(self, since: float) -> list[Document]:
        blocks = [block for block in self._blocks.copy() if block[0] > since]
        if not blocks:
            return []
        form = blocks[-1][2]
        data = b"".join(data for _, data, own in blocks if own == form)
        channels = np.frombuffer(data, np.int16).reshape(-1, form.channels).T.astype(np.float32)
        return [
            {"rms_db": _db(float(np.sqrt(np.mean(one**2)))), "peak_db": _db(float(np.abs(one).max()))}
            for one in channels
            if one.size
        ]

    def _hook(self, on: bool) -> None:
        pipeline, parts = self._pipeline, self._parts
        pipeline.on_step = self._on_step if on else None
        pipeline.recorder.on_summary = self._on_summary if on else None
        parts.capture.on_block = self._on_block if on else None
        parts.ears.on_frame = self._on_frame if on else None
        self._heard, self._track = ("", False), None
        for kept in (self._blocks, self._frames, self._happenings):
            kept.clear()

    def _on_block(self, data: bytes, form: CardFormat) -> None:
        self._blocks.append((time.monotonic(), data, form))

    def _on_frame(self, speech: float, wake: float) -> None:
        self._frames.append((time.monotonic(), speech, wake))

    def _on_summary(self, summary: Summary) -> None:
        turn = {key: value for key, value in listed(summary).items() if key not in ("heard", "reply")}
        with self._lock:
            self._add("turn", turn=turn)

    def _on_step(self, event: Event, commands: Sequence[Command], turn: TurnRecord | None) -> None:
        with self._lock:
            if time.monotonic() > self._until:
                self._hook(False)
                return
            if isinstance(event, Woke | Pressed):
                self._add("woke" if isinstance(event, Woke) else "pressed")
            elif isinstance(event, Heard):
                heard = (self._parts.texts.get(event.text)[-LONGEST_TEXT:], event.final)
                if heard[0] and heard != self._heard:
                    self._add("heard", text=heard[0], final=event.final)
                self._heard = heard
            dropped = {command.reply for command in commands if isinstance(command, Drop)}
            for command in commands:
                if isinstance(command, Release) and command.reply not in dropped:
                    self._track = self._parts.backend.track(command.reply)
            if turn and turn.reply:
                self._add("said", text=turn.reply[:LONGEST_TEXT])
            if (state := self._present_state()) != self._state:
                self._state, self._heard = state, self._heard if state == "thinking" else ("", False)
                self._add("state", state=state)

    def _add(self, what: str, **details: Any) -> None:
        self._count += 1
        self._happenings.append((self._count, {"what": what, "at": round(time.time(), 3)} | details))


def _db(amplitude: float) -> float:
    return max(SILENCE_DB, round(20 * log10(amplitude / FULL_SCALE), 1)) if amplitude else SILENCE_DB


def handlers(pipeline: Pipeline) -> dict[str, Handler]:
    recorder = pipeline.recorder

    def turns(args: Document) -> Document:
        if not isinstance(count := args.get("count"), int):
            raise UsageError("turns needs `count`, a whole number.")
        return recorder.shelf.recent(count)

    def trace(args: Document) -> Document:
        return {"trace": recorder.shelf.find(str(args.get("id") or "")).decode(errors="replace")}

    def erase(_: Document) -> Document:
        try:
            recorder.erase()
        except OSError as error:
            raise EarshotError(f"Cannot erase the traces: {error.strerror}.", "Check the disk.") from None
        return {}

    return {"watch": Watch(pipeline).look, "turns": turns, "trace": trace, "erase_traces": erase}
