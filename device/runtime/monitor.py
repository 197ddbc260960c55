import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from math import log10
from typing import Any

import numpy as np

from device.actions.management import Document
from device.audio.card import CardFormat
from device.audio.jitter_buffer import JitterBuffer
from device.diagnose.tracing.store import listed
from device.diagnose.tracing.traces import Summary
from device.messages.attention import Pressed, Woke
from device.messages.base import Command, Event
from device.messages.listening import Heard
from device.messages.replying import Drop, Release
from device.runtime.components import Components
from device.runtime.turn_record import TurnRecord
from device.settings.schema import Settings

LEASE_S = 3.0
WINDOW_S = 0.15  # what the meters cover
MOST_EVENTS = 100
LONGEST_TEXT = 400
FULL_SCALE, SILENCE_DB = 32768, -96.0


class Monitor:
    """The levels and events for `earshot monitor`. It costs nothing from LEASE_S after the last poll."""

    def __init__(self, components: Components, state: Callable[[], str]) -> None:
        self._components, self._present_state = components, state
        self.active = False
        self._lock = threading.Lock()
        self._until = 0.0
        self._blocks: deque[tuple[float, bytes, CardFormat]] = deque(maxlen=16)
        self._frames: deque[tuple[float, float, float]] = deque(maxlen=8)
        self._events: deque[tuple[int, Document]] = deque(maxlen=MOST_EVENTS)
        self._count = 0
        self._run = secrets.token_hex(4)  # invalidates cursors from before a restart
        self._state, self._heard = "", ("", False)
        self._track: JitterBuffer | None = None  # of the reply that is playing

    def poll(self, cursor: str, settings: Settings) -> Document:
        """The meters, and the events since the poll that returned `cursor`."""
        components, now = self._components, time.monotonic()
        run, _, seen = cursor.partition(":")
        with self._lock:
            self._until = now + LEASE_S
            if not self.active:
                self._state = self._present_state()
                self._subscribe(True)
            after = int(seen) if run == self._run and seen.isdecimal() and len(seen) < 19 else self._count
            happened = [one for number, one in self._events if number > after]
            cursor = f"{self._run}:{self._count}"
        frames = [frame for frame in self._frames.copy() if frame[0] > now - WINDOW_S]
        wake_word, state, track = components.hearing.wake_word, self._present_state(), self._track
        wake = {"wake": round(max((frame[2] for frame in frames), default=0.0), 2)}
        return {
            "cursor": cursor,
            "happened": happened,
            "id": settings.device.id,
            "state": state,
            "channels": self._levels(now - WINDOW_S),
            "channel": components.capture.channel,
            "speech": round(max((frame[1] for frame in frames), default=0.0), 2),
            "speech_from": settings.vad.enter,
            **(wake | {"wake_from": round(wake_word.cutoff, 2)} if wake_word else {}),
            "saying": track.said()[-LONGEST_TEXT:] if track and state == "speaking" else "",
            "buffered_ms": round(components.mixer.buffered_s * 1000),
            "cushion_ms": round(components.mixer.depth.seconds * 1000),
            "underruns": components.mixer.depth.underruns,
        }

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

    def _subscribe(self, on: bool) -> None:
        self.active = on
        self._components.capture.on_block = self._on_block if on else None
        self._components.hearing.on_frame = self._on_frame if on else None
        self._heard, self._track = ("", False), None
        for kept in (self._blocks, self._frames, self._events):
            kept.clear()

    def _on_block(self, data: bytes, form: CardFormat) -> None:
        self._blocks.append((time.monotonic(), data, form))

    def _on_frame(self, speech: float, wake: float) -> None:
        self._frames.append((time.monotonic(), speech, wake))

    def on_summary(self, summary: Summary) -> None:
        if not self.active:
            return
        turn = {key: value for key, value in listed(summary).items() if key not in ("heard", "reply")}
        with self._lock:
            self._add("turn", turn=turn)

    def on_step(self, event: Event, commands: Sequence[Command], turn: TurnRecord | None) -> None:
        if not self.active:
            return
        with self._lock:
            if time.monotonic() > self._until:
                self._subscribe(False)
                return
            if isinstance(event, Woke | Pressed):
                self._add("woke" if isinstance(event, Woke) else "pressed")
            elif isinstance(event, Heard):
                heard = (self._components.texts.get(event.text)[-LONGEST_TEXT:], event.final)
                if heard[0] and heard != self._heard:
                    self._add("heard", text=heard[0], final=event.final)
                self._heard = heard
            dropped = {command.reply for command in commands if isinstance(command, Drop)}
            for command in commands:
                if isinstance(command, Release) and command.reply not in dropped:
                    self._track = self._components.backend.track(command.reply)
            if turn and turn.reply:
                self._add("said", text=turn.reply[:LONGEST_TEXT])
            if (state := self._present_state()) != self._state:
                self._state, self._heard = state, self._heard if state == "thinking" else ("", False)
                self._add("state", state=state)

    def _add(self, what: str, **details: Any) -> None:
        self._count += 1
        self._events.append((self._count, {"what": what, "at": round(time.time(), 3)} | details))


def _db(amplitude: float) -> float:
    return max(SILENCE_DB, round(20 * log10(amplitude / FULL_SCALE), 1)) if amplitude else SILENCE_DB
