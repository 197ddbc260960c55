"""The real daemon in the virtual room."""

import json
import re
import subprocess
import sys
from pathlib import Path

from device.system.control import request
from tests.support.room import until

EARSHOT = [sys.executable, "-m", "device"]
PATIENCE_S = 60
WAKE_WORD = "hey jarvis"
# Deadlines that a busy machine cannot miss.
UNHURRIED = {"turn.first_audio_timeout_s": 40, "turn.acknowledge_after_s": 0, "tts.chunk_timeout_s": 40}


def flags(settings):
    return [f"--set={key}={json.dumps(v) if isinstance(v, bool) else v}" for key, v in settings.items()]


def earshot(*words, settings=(), **options):
    argv = [*EARSHOT, *map(str, words), "--config=/dev/null", *flags(dict(settings))]
    return subprocess.run(argv, capture_output=True, text=True, timeout=150, check=False, **options)


class Daemon:
    def __init__(self, room, state_dir, settings=()):
        self.room, self.state_dir = room, Path(state_dir)
        self.settings = {"device.state_dir": state_dir, "device.id": "den", "privacy.log_words": True}
        if not room.noise:  # digital silence, as from a microphone that gates noise
            self.settings["audio.dead_after_s"] = 0
        self.settings |= UNHURRIED | dict(settings)
        self._seen = 0

    def start(self, wait_for=r"\bready\b"):
        self.room.log.write_text("")
        self._seen = 0
        self.room.start([*EARSHOT, "run", "--config=/dev/null", *flags(self.settings)], wait_for, settle=0)
        return self

    def stop(self):
        self.room.command.terminate()
        return self.room.command.wait(PATIENCE_S)

    def cli(self, *words):
        return earshot(*words, settings=self.settings, env=self.room.env)

    @property
    def log(self):
        return self.room.log.read_text(errors="replace")

    def health(self):
        return request(self.state_dir, "status", timeout_s=PATIENCE_S)

    def wait(self, test):
        assert until(test, PATIENCE_S), self.log

    def wait_for_state(self, state):
        self.wait(lambda: self.health()["state"] == state)

    def turns(self):
        found = re.findall(
            r"""Turn \S+ (\w+).*?: (.*)heard=(['"])(.*)\3 reply=(['"])(.*)\5$""", self.log, re.M
        )
        return [
            {"outcome": outcome, "heard": heard, "reply": reply}
            | {name: int(ms) for name, ms in re.findall(r"(\w+)=(\d+)", timings)}
            for outcome, timings, _, heard, _, reply in found
        ]

    def next_turn(self):
        self.wait(lambda: len(self.turns()) > self._seen)
        self._seen += 1
        return self.turns()[self._seen - 1]

    def ask(self, clip):
        """Say a clip in the room. `loud_s` is how long the speaker then sounded."""
        began = self.room.now()
        self.room.play(clip)
        turn = self.next_turn()
        return turn | {"loud_s": sum(b - a for a, b in self.room.sounds(began, 0.3))}


def through(cloud, asr="deepgram"):
    return {
        "asr.provider": asr,
        "asr.url": getattr(cloud, asr).url,
        "asr.api_key": getattr(cloud, asr).key,
        "llm.provider": "openai",
        "llm.url": cloud.chat.url,
        "llm.api_key": cloud.chat.key,
        "llm.model": "test",
        "tts.provider": "openai",
        "tts.url": cloud.speech.url,
        "tts.api_key": cloud.speech.key,
    }
