"""Drives the core frame by frame on a clock of its own."""

from pathlib import Path

from device.core.conversation import Conversation
from device.core.policy import Policy
from device.messages.base import RATE, Tick
from device.messages.listening import Heard, Listen, Quiet, Shape, Voiced
from device.messages.replying import Finished, Played, Reached, Release, Sounded, Stage
from device.settings.load import load

FRAME = 512


def policy(*settings, interims=True):
    return Policy.of(load(Path("/dev/null"), settings, {}).settings, 100, interims)


class Scene:
    def __init__(self, *settings, interims=True):
        self.position = self.speech_end = 100 * RATE
        self.core = Conversation(policy(*settings, interims=interims), self.now)
        self.commands = []
        self._texts = 0

    @property
    def now(self):
        return self.position / RATE

    @property
    def state(self):
        return self.core.state(self.now)

    def send(self, event):
        commands = self.core.step(event, self.now)
        self.commands += commands
        return commands

    def all(self, kind):
        return [command for command in self.commands if isinstance(command, kind)]

    def last(self, kind):
        return self.all(kind)[-1]

    def speak(self, ms, clear=True):
        start = self.position
        for _ in range(ms // 32):
            self.speech_end = self.position = self.position + FRAME
            self.send(Voiced(start, self.position, self.now, clear))

    def pause(self, ms, **facts):
        for _ in range(ms // 32):
            self.position += FRAME
            self.send(Quiet(self.position, (self.position - self.speech_end) // 16, **facts))

    def wait(self, seconds):
        """Only the ticks that the core asks for."""
        end = self.now + seconds
        while self.core.due <= end:
            self.position = max(self.position, int(self.core.due * RATE)) + 1
            self.send(Tick())
        self.position = max(self.position, round(end * RATE))

    def hear(self, shape=Shape.COMPLETE, same=False, final=True, **facts):
        self._texts += not same
        return self.send(Heard(self.last(Listen).turn, self._texts, self.position, final, shape, **facts))

    def say(self, shape=Shape.COMPLETE, ms=800, clear=True, **facts):
        self.speak(ms, clear)
        self.pause(128)
        self.hear(shape, **facts)

    def ask(self, shape=Shape.COMPLETE):
        """A whole question. Returns the reply's id."""
        self.say(shape)
        self.pause(1000 if shape != Shape.COMPLETE else 224)
        return self.last(Release).reply

    def sound(self, reply):
        for stage in (Stage.TOKEN, Stage.CLAUSE, Stage.CHUNK):
            self.send(Reached(reply, stage))
        self.send(Sounded(reply, self.now))
        return reply

    def finish(self, reply, follow_up=None):
        self.send(Finished(reply, follow_up))
        self.send(Played(reply, self.now))
