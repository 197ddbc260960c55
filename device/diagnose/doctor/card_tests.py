import os
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from device.audio.capture import Capture
from device.audio.card import Card
from device.audio.mixer import Mixer
from device.diagnose.doctor.checks import Check, Fail
from device.diagnose.doctor.loopback import loopback
from device.diagnose.doctor.recording import Recording, muted
from device.messages.base import RATE
from device.messages.errors import EarshotError, UsageError
from device.settings.schema import Settings

Document = dict[str, Any]
LOOK_S, REPLY_WAIT_S = 1.0, 3.0
LONGEST_LISTEN_S = 8.0
LISTEN = tuple(f"listen.{stage}" for stage in ("mute", "level", "channel", "wake_word", "vad", "recogniser"))

_one_test = threading.Lock()


@dataclass(frozen=True)
class CardTests:
    """The tests that need the open sound card. They return figures and findings, never audio."""

    settings: Settings
    card: Card
    capture: Capture
    mixer: Mixer
    replying: Callable[[], bool] = lambda: False

    def answer(self, what: object, args: Document) -> Document:
        if what == "look":
            return self._look()
        if what == "loopback":
            return self._test(self._loopback)
        if what == "listen":
            from device.diagnose.doctor.phrase import follow

            seconds = args.get("seconds", LONGEST_LISTEN_S)
            if not isinstance(seconds, int | float) or not 1 <= seconds <= LONGEST_LISTEN_S:
                raise UsageError(f"`seconds` must be from 1 to {LONGEST_LISTEN_S:g}.")
            return self._test(lambda: follow(self.settings, self.capture, seconds))
        raise UsageError("`what` must be look, listen, loopback or service.")

    def _look(self) -> Document:
        problem, way, channels = self.card.problem, self.card.problem_way, []
        if not problem:
            try:
                with Recording(self.capture) as recording:
                    recording.wait(LOOK_S * RATE)
                    channels = [asdict(channel) for channel in recording.channels()]
            except Fail as error:
                problem, way = None if error.code == "muted" else str(error), "input"
        listen = self.settings.listen
        return {
            "user": {"pid": os.getpid(), "uid": os.getuid(), "groups": [os.getgid(), *os.getgroups()]},
            "problem": problem,
            "problem_way": way,
            "muted": self.capture.muted,
            "silent": not self.mixer.voice.gain,
            "channels": channels,
            "channel": self.capture.channel,
            "wake_word": listen.wake_word if listen.mode == "wake" else "",
        }

    def _loopback(self) -> list[Check]:
        deadline = time.monotonic() + REPLY_WAIT_S
        while self.replying():
            if time.monotonic() > deadline:
                fix = "Run `earshot doctor --loopback` again when it is silent."
                raise Fail("replying", "The speaker is in the middle of a reply.", fix)
            time.sleep(0.05)
        return loopback(self.settings.audio, self.card, self.capture, self.mixer)

    def _test(self, work: Callable[[], list[Check]]) -> Document:
        if not _one_test.acquire(blocking=False):
            raise EarshotError("Another `earshot doctor` is using the microphone.", "Wait for it to end.")
        try:
            if self.capture.muted:
                raise muted()
            return {"checks": [asdict(check) for check in work()]}
        except Fail as error:
            return {"stopped": [error.code, error.cause, error.fix]}
        finally:
            _one_test.release()
