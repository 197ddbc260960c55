"""A scene whose steps go to a real recorder, on a real disk."""

from types import SimpleNamespace

from device.audio.ring_buffer import RingBuffer
from device.backends.base import TextStore
from device.diagnose.tracing import traces
from device.messages.base import RATE, Tick
from device.messages.replying import Report
from device.runtime.trace_recorder import TraceRecorder
from device.runtime.turn_record import TurnRecord
from device.settings.schema import PrivacySettings
from tests.support.scene import Scene, policy

HEARD, REPLY = "where is my passport", "In the drawer."


class Traced(Scene):
    def __init__(self, state_dir, *settings, **privacy):
        super().__init__(*settings)
        self.state_dir, self.privacy = state_dir, PrivacySettings(**privacy)
        self.asr = SimpleNamespace(provider="deepgram", connect_ms=0)
        self.ring, texts = RingBuffer(64 * RATE), TextStore()
        for _ in range(20):
            texts.put(HEARD)
        self.recorder = TraceRecorder(state_dir, "boot", self.privacy, lambda: self.asr, texts, self.ring)
        self.recorder.start(self.core, policy(*settings))

    def send(self, event):
        self.ring.skip_to(self.position) if self.privacy.trace_audio else None
        commands, turn = super().send(event), None
        for report in (command for command in commands if isinstance(command, Report)):
            served = self.recorder.recogniser() | {"tts": "piper"}
            turn = TurnRecord(f"boot-{report.turn}", report, "chat", HEARD, REPLY, None, served)
        self.recorder.note(self.now, event, commands, turn)
        return commands

    def turn(self):
        self.finish(self.sound(self.ask()))
        self.wait(1)
        self.send(Tick())

    def listed(self, count=1000):
        self.recorder.flush(60)
        return self.recorder.store.recent(count)["turns"]

    def files(self):
        self.recorder.flush(60)
        return {path.name: path.read_bytes() for path in sorted((self.state_dir / traces.FOLDER).glob("*"))}
