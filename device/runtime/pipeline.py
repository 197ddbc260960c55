"""The loop that takes events to the core, and its commands to the parts. It never blocks."""

import logging
import queue
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from device.actions import Source
from device.audio.card import Card, Ports
from device.core.conversation import Conversation
from device.core.policy import Policy
from device.messages.attention import Hush, Pressed
from device.messages.base import CardLost, Command, Event, Tick
from device.messages.listening import Refresh
from device.messages.replying import (
    Pause,
    Report,
    Typed,
)
from device.runtime.components import Components, Publish
from device.runtime.trace_recorder import TraceRecorder
from device.runtime.turn_record import TurnRecord
from device.settings.schema import Settings
from device.system.workers.threads import RestartableThread, start_thread

log = logging.getLogger(__name__)

MOST_EVENTS = 4096  # two minutes of frames; a stuck loop is replaced long before
LONGEST_SLEEP_S = 0.5
LAST_TRACE_S = 0.2  # the wait for the disk on closing

OnStep = Callable[[Event, Sequence[Command], TurnRecord | None], None]


class Pipeline:
    def __init__(
        self,
        settings: Settings,
        card: Card,
        on_turn: Callable[[TurnRecord], None],
        publish: Publish | None = None,
    ) -> None:
        self.settings, self.card, self._on_turn = settings, card, on_turn
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._boot = secrets.token_hex(4)
        self.thread = RestartableThread("loop", self._run, self._mend)
        self._todo: Iterator[Command] = iter(())
        self._first: Event = Tick()
        self._closing = self._retune = False
        self.steps, self._stepping = 0, False
        self.state = "starting"
        self.on_state: Callable[[], None] = lambda: None
        self.parts = Components(settings, self.post, publish)
        self.on_step: OnStep | None = None  # only while someone watches
        self._traced = publish is not None  # a rehearsal must not push the real turns out
        self._ended: TurnRecord | None = None
        state_dir = Path(settings.device.state_dir)
        self.recorder = TraceRecorder(self.parts, state_dir, self._boot, lambda: self.settings.privacy)
        self.parts.on_erased = self.recorder.erase
        self.parts.ears.on_near_miss = self.recorder.near_miss

    def start(self, hear: bool = True, before_opening: Callable[[], None] = lambda: None) -> None:
        """Load the models, connect, and open the card. Without `hear`, questions come only as text."""
        parts = self.parts
        parts.start(hear)
        before_opening()
        self.card.start(
            Ports(parts.mixer.open, parts.capture.put, parts.mixer.render, lambda: self.post(CardLost()))
        )
        self._policy = self._fresh_policy()
        self._core = Conversation(self._policy, time.monotonic())
        if self._traced:
            self.recorder.start(self._core, self._policy)
        self.thread.start()

    def close(self) -> None:
        self._closing = True
        self._events.put(None)
        if self.thread.is_alive():
            self.thread.join(0.3)
        self.parts.close()
        self.card.close()
        self.recorder.flush(LAST_TRACE_S)

    def post(self, event: Event) -> None:
        if self._events.qsize() < MOST_EVENTS:
            self._events.put(event)

    def ask(self, text: str) -> None:
        self.post(Typed(self.parts.texts.put(text)))

    @property
    def behind(self) -> bool:
        """Whether the loop has work: in hand, or waiting."""
        return self._stepping or not self._events.empty()

    def press(self) -> None:
        self.post(Pressed(self.parts.capture.ring.end))

    def retune(self) -> None:
        """The settings have changed in place. The core follows between turns, so traces replay exactly."""
        self._retune = True
        self.parts.backend.reconfigure(self.settings)

    def _fresh_policy(self) -> Policy:
        return Policy.of(self.settings, *self.parts.backend.capabilities)

    def _mend(self) -> None:
        """The core is kept, with its mute and its ids. One command may be lost, so the turn is ended."""
        for command in self._todo:
            self._carry_out(command)
        self.parts.mixer.clear()
        self._first = CardLost()

    def _run(self) -> None:
        core, policy = self._core, self._policy
        event: Event | None = self._first
        while event and not self._closing:
            self._stepping = True
            if self._retune and self.state == "idle":
                self._retune = False
                core.reconfigure(policy := self._fresh_policy())
                self.recorder.retune(policy)
            now = time.monotonic()
            commands = core.step(event, now)
            self._todo = iter(commands)
            for command in self._todo:
                self._carry_out(command)
            if commands:
                log.debug("%s -> %s", event, commands)
            self.steps += 1
            self.parts.ears.stoppable = core.stoppable
            if (state := core.state(now)) != self.state:
                self.state = state
                self.on_state()
                self.parts.ears.detector.focus.engaged = state != "idle"
            ended, self._ended = self._ended, None
            if on_step := self.on_step:
                on_step(event, commands, ended)
            self.recorder.note(now, event, commands, ended)
            self._stepping = False
            try:
                event = self._events.get(
                    timeout=min(LONGEST_SLEEP_S, max(0.001, core.due - time.monotonic()))
                )
            except queue.Empty:
                event = Tick()

    def _carry_out(self, command: Command) -> None:
        parts = self.parts
        parts.announcer.follow(command)
        parts.backend.handle(command)
        match command:
            case Pause():
                parts.mixer.paused = command.on
            case Hush():
                stop = partial(parts.household.actions.run, "stop_ringing", {}, Source.BUTTON)
                start_thread("hush", stop, critical=False)
            case Refresh():
                parts.ears.detector.request_reset()
            case Report():
                self._report(command)

    def _report(self, report: Report) -> None:
        reply = self.parts.backend.summary(report.reply)
        error = self.parts.faults.settle(report, reply)
        report = replace(report, timings_ms=report.timings_ms | reply.timings_ms)
        providers = self.recorder.recogniser() | reply.providers
        name = f"{self._boot}-{report.turn}"
        self._ended = TurnRecord(name, report, reply.kind, reply.question, reply.said, error, providers)
        self._on_turn(self._ended)
