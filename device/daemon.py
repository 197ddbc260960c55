"""The long-running speaker: the pipeline on the real card, with its doors and its supervision."""

import gc
import logging
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from device.api.buttons import buttons_for
from device.api.control.actions import handlers
from device.api.control.server import ControlServer
from device.audio.alsa import AlsaCard
from device.messages.errors import EarshotError
from device.runtime.health.problems import DeadMicrophone, LowDisk
from device.runtime.health.report import HealthReporter
from device.runtime.health.restarts import RestartLog
from device.runtime.health.supervisor import Supervisor
from device.runtime.pipeline import Pipeline
from device.runtime.reconfigure.reload import Load, Reloader
from device.runtime.turn_record import TurnRecord
from device.settings.load import Loaded
from device.system.board import logs
from device.system.board import process as systemd
from device.system.board.panel import Panel
from device.system.workers.threads import start_thread

if TYPE_CHECKING:
    from device.api.mqtt.service import MqttService

log = logging.getLogger(__name__)

FIRST_SOUND_S = 2.0
CRASH = "crash"


class Daemon:
    def __init__(self, loaded: Loaded, load: Load) -> None:
        self._settings = settings = loaded.settings
        self._wake = threading.Event()
        self._remote: MqttService | None = None
        if settings.mqtt.url:
            from device.api.mqtt import service as remote

            self._remote = remote.MqttService(settings, self._wake.set)
        publish = self._remote.link.publish if self._remote else lambda *_: False
        self._card = AlsaCard(settings.audio)
        self._pipeline = Pipeline(settings, self._card, self._on_turn, publish)
        self._panel = Panel(settings.gpio, buttons_for(self._pipeline))
        self._runs = RestartLog(Path(settings.device.state_dir))
        self._tuner = Reloader(self._pipeline, loaded, load)
        self._health = HealthReporter(self._pipeline, self._panel, self._runs)
        self._supervisor = Supervisor(self._pipeline, self._wake.set)
        self._microphone = DeadMicrophone(settings.audio, self._pipeline.parts.capture)
        sources = (self._supervisor, self._microphone, LowDisk(settings.device.state_dir), self._tuner)
        self._health.sources += [source.problems for source in (*sources, self._pipeline.parts.mute)]
        self._pipeline.on_state = self._show

    def run(self, hung_up: Callable[[], bool], on_restart: Callable[[], None]) -> bool:
        """Until a signal handler raises, it cannot be mended (False), or it should start again (True)."""
        sys.setswitchinterval(0.001)  # the sound card's callbacks must not queue for the interpreter
        self._supervisor.start()
        with ExitStack() as stack:
            control = ControlServer(
                Path(self._settings.device.state_dir), handlers(self._pipeline, self._health, self._tuner)
            )
            control.start()
            stack.callback(control.close)
            self._runs.begin()
            reason = "stopped"
            try:
                self._start(stack)
                if (reason := self._supervise(hung_up)) != CRASH:
                    log.info("Restarting (%s)", reason)
                    on_restart()
            except Exception:
                reason = CRASH
                raise
            finally:
                self._runs.end(reason)
        return reason != CRASH

    def _start(self, stack: ExitStack) -> None:
        pipeline, remote = self._pipeline, self._remote
        self._panel.start()
        stack.callback(self._panel.close)
        stack.callback(pipeline.close)
        pipeline.parts.mute.save()
        if remote:  # first, so that a mute is heard while the models load
            remote.start(pipeline, self._health, self._tuner, self._runs.boots)
            stack.callback(remote.close)
        pipeline.start(before_opening=remote.catch_up if remote else lambda: None)
        gc.collect()
        gc.freeze()
        deadline = time.monotonic() + FIRST_SOUND_S
        while (
            pipeline.card.problem or not pipeline.parts.ears.detector.position
        ) and time.monotonic() < deadline:
            time.sleep(0.01)
        if remote:
            remote.link.go_online()
        stack.callback(systemd.notify_stopping)

    def _supervise(self, hung_up: Callable[[], bool]) -> str:
        """Returns why it ends."""
        pipeline, remote, announced = self._pipeline, self._remote, False
        supervisor, attempts = self._supervisor, 0
        systemd.notify_ready()  # even without a card: the boot and `systemctl restart` wait for this
        while not supervisor.gave_up:
            self._wake.clear()
            # A restart may cure a card that has stopped, but it brings none that was never there.
            searching = not self._card.streams and self._card.attempts > attempts
            attempts = self._card.attempts
            if supervisor.look() or searching:
                systemd.feed_watchdog()
            self._health.stalled = supervisor.stalled
            self._microphone.look()
            if not announced and pipeline.parts.ears.detector.position and not pipeline.card.problem:
                announced = True
                logs.announce_ready()
                pipeline.parts.household.start()
                pipeline.parts.backend.prefetch(lambda: pipeline.state == "idle")
            pipeline.parts.volume.follow_clock()
            pipeline.parts.mute.save_again()
            self._show()
            if hung_up():
                start_thread("reload", self._reload)
            if remote:
                remote.tick()
            if not (remote and remote.busy()) and (reason := self._tuner.restart_now()):
                return reason
            self._wake.wait(min(supervisor.pause_s, self._settings.mqtt.health_interval_s))
        return CRASH

    def _reload(self) -> None:
        try:
            with suppress(EarshotError):  # it is in the log and in the health
                self._tuner.reload()
        except Exception:  # a thread that dies takes the daemon with it
            log.exception("The settings could not be read again")

    def _show(self) -> None:
        state = self._health.state
        self._panel.show("fault" if state in ("idle", "starting") and self._health.problems() else state)
        if self._remote:
            self._remote.show(state)

    def _on_turn(self, turn: TurnRecord) -> None:
        privacy = self._settings.privacy
        self._health.count(turn)
        counts = {"wasted_guesses": turn.report.wasted_guesses, "pauses": turn.report.pauses}
        timings = " ".join(f"{name}={value}" for name, value in (turn.report.timings_ms | counts).items())
        words = f" heard={turn.heard!r} reply={turn.reply!r}" if privacy.log_words else ""
        why = f" ({turn.error.cause})" if turn.error else ""
        log.info("Turn %s %s%s: %s%s", turn.id, turn.report.outcome, why, timings, words)
        if self._remote:
            self._remote.on_turn(turn.document(privacy.publish_words))
