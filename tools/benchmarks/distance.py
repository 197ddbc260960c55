"""Hearing across a ringing room, in the real daemon and in real time.

    python -m tools.benchmarks.distance RIG SCENARIO [--room NAME] [--noise] [--no-echo] [--cloud] [--tuning]

The person is at -35 dBFS, and a distorting loudspeaker's echo is 10 dB over them. Of each sorted set of
recordings, the second, fourth and so on are used. The others, which `--tuning` uses, are for development.
"""

import argparse
import ast
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import Mock

import numpy as np
from rapidfuzz.distance import Levenshtein

from device.actions.base import Source
from device.actions.household import Household
from device.answer.intents.grammar import Grammar
from device.audio.mixer import gain_of
from device.runtime.render import render
from device.settings.load import load
from device.tts.registry import voice_for
from tools.benchmarks.commands import rows
from tools.benchmarks.room import EARSHOT, Figures, Rig, add_daemon_options, turns_of
from tools.benchmarks.wake import word_end

T = TypeVar("T")
PERSON_DB, ECHO_OVER_DB = -35, 10
QUESTION = "Please tell me a long story about the sea."
REPLIES = (
    "The harbour was quiet that morning, and the boats lay still on the water while the gulls circled over "
    "the market, waiting for the first catch of the day to be carried up the steps.",
    "Take the number nine bus to the last stop, and walk on past the bakery. You can say stop at any time. "
    "If you want me again, just say Alexa, and I will be listening.",
    "Stop. That was all the sign said. Alexa read it twice, and then she turned the bicycle round. Nothing "
    "could stop her now, not even the rain that was setting in from the west.",
    "First heat the oil, then add the onions, and stir until they are soft. Stop stirring when the rice goes "
    "in, pour on the stock, and let it simmer for about twenty minutes.",
)
NUMBERS = {"3": "three", "5": "five", "8": "eight", "10": "ten", "12": "twelve", "16": "sixteen"}
NUMBERS |= {"20": "twenty", "50": "fifty", "%": "percent", "mr": "mister", "oz": "ounce"}


class Scene:
    """The daemon in the room, with a scripted LLM behind it."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.rig = args, Rig(args)
        self.tools, self.speech = self.rig.tools, self.rig.speech
        with closing(voice_for(load(Path("/dev/null")).settings)) as voice:
            self._question = np.pad(render(voice, QUESTION, self.tools.RATE), (9600, 0))
            played = render(voice, REPLIES[0], self.tools.RATE) * gain_of(load().settings.audio.volume)
        self._echo_db = PERSON_DB + ECHO_OVER_DB - self.tools.loudness(played)

    def half(self, items: list[T]) -> list[T]:
        return items[0 if self.args.tuning else 1 :: 2]

    def clips(self, pattern: str) -> list[Path]:
        return self.half(sorted(self.speech.glob(pattern)))

    @contextmanager
    def open(self, *settings: str) -> Iterator[None]:
        args, stages = self.args, ("llm", "asr") if self.args.cloud else ("llm",)
        cloud = [setting for setting in self.rig.cloud_settings() if setting.startswith(stages)]
        acoustics = {
            "reverb": self.speech / f"rooms/{args.room}.flac",
            "speech_db": PERSON_DB,
            "distort": True,
        }
        acoustics["noise"] = str(self.speech / "room-noise/kitchen.flac") if args.noise else None
        with (
            tempfile.TemporaryDirectory() as self.state,
            self.tools.Room(
                None if args.no_echo else self._echo_db, quiet=0.9, timeout=8, **acoustics
            ) as self.room,
        ):
            own = (f"device.state_dir={self.state}", "privacy.log_words=true", "log.level=debug")
            with self.rig.daemon(self.room, [*cloud, *own, *settings]):
                yield

    def play(self, samples: Any) -> tuple[float, float]:
        self.tools.save(path := self.room.dir / "said.wav", samples / np.abs(samples).max() * 16000)
        span: tuple[float, float] = self.room.play(path)
        return span

    def spoken(self, clip: Path) -> Any:
        """Without the silence around it, so that it starts when it is meant to."""
        samples = self.tools.decode(clip)
        power = np.add.reduceat(samples**2, np.arange(0, len(samples), 480))
        loud = np.flatnonzero(power > power.max() / 1000)
        return samples[480 * max(0, loud[0] - 5) : 480 * (loud[-1] + 5)]

    def sounding(self, within_s: float) -> bool:
        return bool(self.room.sounds(self.room.now() - within_s, 1))

    def script(self, reply: str, words: str = "") -> None:
        """With `--cloud`, the scripted recogniser hears `words` now, and then nothing at all."""
        race, now = self.rig.race, time.monotonic()
        heard = _words(words) if self.args.cloud else []
        self.rig.cloud.turn = race["Turn"]([race["Word"](word, now + 0.5, now + 1) for word in heard], reply)

    def start_reply(self, number: int) -> None:
        """Returns between 0.5 and 1.7 s into a long reply."""
        for _ in range(3):
            self.settle()
            self.script(REPLIES[number % len(REPLIES)], QUESTION)
            self.play(self._question)
            if self.tools.until(lambda: self.sounding(0.2), 6):
                time.sleep(0.5 + 0.2 * (number % 7))
                self.script("Sure.")
                return
        raise RuntimeError(f"The question got no reply:\n{self.room.log.read_text()[-2000:]}")

    def settle(self) -> None:
        self.tools.until(lambda: not self.sounding(1.0), 40)

    def heard(self) -> list[str]:
        found = re.findall(r"Turn \S+ (?!continued).* heard=(.*) reply=", self.room.log.read_text())
        return [ast.literal_eval(text) for text in found]

    def hear(self, clip: Path) -> list[str]:
        """What each turn that it caused was taken for."""
        before = len(self.heard())
        self.script("Sure.")
        self.play(self.spoken(clip))
        self.tools.until(self._has_all_text, 15)
        self.tools.until(lambda: len(self.heard()) > before, 4)
        self.settle()
        return self.heard()[before:]

    def _has_all_text(self) -> bool:
        log: str = self.room.log.read_text()
        return log.count("StopListening(") >= log.count("Listen(")

    def act(self, action: str, **args: Any) -> None:
        settings = load(Path("/dev/null"), [f"device.state_dir={self.state}"]).settings
        with closing(Household(settings, Mock(), Mock())) as household:
            household.actions.run(action, args, Source.BUTTON if action == "stop_ringing" else Source.SPEECH)

    def commands(self) -> list[tuple[Path, str]]:
        """All recordings of offline commands. They are too few to halve."""
        folder, grammar = self.speech / "commands-en", Grammar("en")
        return [
            (folder / name, said) for name, said in rows(folder / "transcripts.tsv") if grammar.match(said)
        ]


def _tally(results: dict[str, bool]) -> Figures:
    return {
        "right": sum(results.values()),
        "of": len(results),
        "missed": [k for k in results if not results[k]],
    }


def _means(texts: list[str], said: str) -> bool:
    matches = map(Grammar("en").match, map(str.lower, [*texts, said]))  # the transcripts have no capitals
    *got, wanted = (match and (match.action, match.args) for match in matches)
    return wanted in got


def stop(scene: Scene) -> Figures:
    """A lone "stop" over a reply. It counts if the reply is dropped and nothing else is said."""
    results = {}
    with scene.open():
        for number, clip in enumerate(scene.clips("words-en/stop-*.flac")):
            scene.start_reply(number)
            before = len(turns_of(scene.room))
            _, end = scene.play(scene.spoken(clip))
            scene.tools.until(lambda end=end: scene.room.now() > end + 2.8, 5)
            dropped = any(turn["outcome"] == "interrupted" for turn in turns_of(scene.room)[before:])
            results[clip.stem] = dropped and not scene.sounding(1.8)
    return _tally(results)


def bell(scene: Scene) -> Figures:
    """A lone "stop" that starts with a timer's bell, with no wake word. It counts if it rings no more."""
    results = {}
    with scene.open("listen.mode=wake"):
        for clip in scene.clips("words-en/stop-*.flac"):
            word = scene.spoken(clip)
            scene.act("set_timer", seconds=1)
            if not scene.tools.until(lambda: scene.sounding(0.1), 15):
                raise RuntimeError("The timer did not ring.")
            _, end = scene.play(word)
            scene.tools.until(lambda end=end: scene.room.now() > end + 2, 5)
            results[clip.stem] = not scene.tools.until(lambda: scene.sounding(0.5), 3.5)
            scene.act("stop_ringing")
            scene.settle()
    return _tally(results)


def over(scene: Scene) -> Figures:
    """An offline command over a reply, each at two places in it. It counts if that command is understood."""
    results = {}
    with scene.open():
        for number, (clip, said) in enumerate(2 * scene.commands()):
            scene.start_reply(number)
            before = len(scene.heard())
            scene.play(scene.spoken(clip))
            scene.tools.until(lambda before=before: len(scene.heard()) > before + 1, 6)
            scene.settle()
            results[f"{number} {clip.stem} {scene.heard()[before + 1 :]}"] = _means(
                scene.heard()[before:], said
            )
            scene.act("cancel_timer", all=True)
    return _tally(results)


def alone(scene: Scene) -> Figures:
    """Long replies with nobody talking. Three in four say "stop", and half say the wake word."""
    with scene.open("listen.mode=wake", "listen.wake_word=alexa", "listen.chime=false"):
        began = scene.room.usage["cpu_s"], time.monotonic()
        for number in range(scene.args.turns):
            subprocess.run(
                [*EARSHOT, "listen", f"--set=device.state_dir={scene.state}"], capture_output=True, check=True
            )
            scene.start_reply(number)
            scene.tools.until(lambda number=number: len(turns_of(scene.room)) > number, 60)
            scene.settle()
        turns, log = turns_of(scene.room), scene.room.log.read_text()
        cpu = (scene.room.usage["cpu_s"] - began[0]) / (time.monotonic() - began[1])
    return {
        "replies": scene.args.turns,
        "stopped": sum(turn["outcome"] != "answered" for turn in turns),
        "extra_turns": len(turns) - scene.args.turns,
        "woke": len(re.findall(r"Woke\(", log)),
        "pauses": sum(turn["pauses"] for turn in turns),
        "cpu_percent": round(100 * cpu, 1),
    }


def events(scene: Scene) -> Figures:
    """Each noise over a reply, as loud as a person. It counts if the reply is played to its end."""
    results = {}
    with scene.open():
        for clip in sorted(scene.speech.glob("room-noise/event-*.flac")):
            scene.start_reply(0)
            before = len(turns_of(scene.room))
            scene.play(scene.spoken(clip))
            scene.tools.until(lambda before=before: len(turns_of(scene.room)) > before, 30)
            results[clip.stem] = [turn["outcome"] for turn in turns_of(scene.room)[before:]] == ["answered"]
    return _tally(results)


def wake(scene: Scene) -> Figures:
    """The wake word, with another person's command joined on at the same loudness. It counts if it wakes."""
    results, commands, texts = {}, scene.commands(), []
    with scene.open("listen.mode=wake", "listen.wake_word=alexa", "listen.follow_up_s=0"):
        for number, clip in enumerate(scene.clips("wake-picovoice/alexa-*.flac")):
            word, (command, said) = scene.tools.decode(clip), commands[number % len(commands)]
            parts = word[: 3 * word_end(word[::3])][-scene.tools.RATE * 3 // 2 :], scene.spoken(command)
            woke, before = scene.room.log.read_text().count("Woke("), len(scene.heard())
            scene.script("Sure.")
            scene.play(np.concatenate([part / 10 ** (scene.tools.loudness(part) / 20) for part in parts]))
            scene.tools.until(lambda before=before: len(scene.heard()) > before, 2.5)
            scene.settle()
            results[clip.stem] = scene.room.log.read_text().count("Woke(") > woke
            texts.append(_means(scene.heard()[before:], said))
    return _tally(results) | {"command_right": sum(texts)}


def commands(scene: Scene) -> Figures:
    with scene.open():
        heard = [(clip, said, scene.hear(clip)) for clip, said in scene.commands()]
    return _tally({f"{clip.stem} {texts}": _means(texts, said) for clip, said, texts in heard})


def _words(text: str) -> list[str]:
    plain = re.sub("['’]", "", text.lower()).replace("nevermind", "never mind")
    return [NUMBERS.get(word, word) for word in re.findall(r"[a-z]+|\d+|%", plain)]


def words(scene: Scene) -> Figures:
    """Word errors in all recorded commands and read sentences. They are too few to halve."""
    folders = [scene.speech / name for name in ("commands-en", "read-en")]
    return _errors(scene, [(f / name, said) for f in folders for name, said in rows(f / "transcripts.tsv")])


def orders(scene: Scene) -> Figures:
    """Word errors in coffee orders, which have many speakers and rare words."""
    clips = [(c, " ".join(word for word, *_ in timed)) for c, timed in scene.rig.clips if "orders" in str(c)]
    return _errors(scene, scene.half(clips))


def _errors(scene: Scene, clips: list[tuple[Path, str]]) -> Figures:
    """What the VAD misses counts as missing words."""
    with scene.open():
        pairs = [(_words(" ".join(scene.hear(clip))), _words(said)) for clip, said in clips]
        waits = [turn["end_to_text"] for turn in turns_of(scene.room) if "end_to_text" in turn]
        cost = {"end_to_text_ms": scene.tools.summary(waits), "peak_pss_mb": scene.room.usage["peak_pss_mb"]}
    errors, count = sum(Levenshtein.distance(*pair) for pair in pairs), sum(len(said) for _, said in pairs)
    return {"words": count, "error_percent": round(100 * errors / count, 1)} | cost


SCENARIOS: dict[str, Callable[[Scene], Figures]] = {
    f.__name__: f for f in (stop, bell, over, alone, events, wake, commands, words, orders)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rig", type=Path)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--room", default="living-room")
    parser.add_argument("--noise", action="store_true", help="a kitchen, at -45 dBFS")
    parser.add_argument("--no-echo", action="store_true")
    parser.add_argument(
        "--cloud", action="store_true", help="a scripted recogniser that hears only the question"
    )
    parser.add_argument("--tuning", action="store_true", help="the other half of the speakers")
    parser.add_argument("--turns", type=int, default=40, help="for `alone`")
    add_daemon_options(parser)
    args = parser.parse_args()
    print(json.dumps(SCENARIOS[args.scenario](Scene(args))))


if __name__ == "__main__":
    main()
