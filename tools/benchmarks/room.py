"""Barge-in and local speed, measured on the tape of the virtual room.

    python -m tools.benchmarks.room RIG SCENARIO [--turns N] [--asr local] [--set KEY=VALUE]

RIG is the folder that holds `tools/race` and `speech/`.
"""

import argparse
import json
import re
import runpy
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from device.messages.base import RATE
from device.runtime.render import render
from device.settings.load import load
from device.tts.registry import voice_for
from tests.support.reader import Reader

Figures = dict[str, Any]
EARSHOT = [sys.executable, "-m", "device"]
ECHO_DB = -10
MOST_CLOCK_ERROR_MS = 80
LONG_REPLY = "Of course you can, give me two minutes. I have written that down, and it is on the list now."

COMMANDS = (
    "Set a timer for thirty seconds.",
    "Cancel the timer.",
    "What time is it?",
    "Set a timer for twelve minutes.",
    "How much time is left?",
    "Pause the timer.",
    "Wake me up at seven tomorrow morning.",
    "What alarms do I have?",
    "Remind me to water the plants at six p.m.",
    "What are my reminders?",
    "Remind me in ten minutes to call my mother.",
    "Add milk to my shopping list.",
    "What is on my shopping list?",
    "What is twelve times seven?",
    "How many ounces are in a pound?",
    "Set the volume to sixty.",
    "Turn it up.",
    "What is the date today?",
    "Remember that I like green tea.",
    "Set an alarm for six thirty.",
)


class Rig:
    def __init__(self, args: argparse.Namespace) -> None:
        sys.path.insert(0, str(args.rig / "tools"))
        self.args, self.speech = args, args.rig / "speech"
        self.race = runpy.run_path(str(args.rig / "tools/race"))
        self.tools = self.race["rig"]
        self.cloud = self.race["ScriptedCloud"]()
        script = json.loads((self.speech / "race.json").read_text())
        self.clips = [(self.speech / name, words) for name, words in script.items()]
        short = [clip for clip in self.clips if "commands" in clip[0].parent.name]
        # A list is kept on the device, so that request would not get the scripted reply. An older
        # release, run with --earshot, has no setting that turns lists off.
        self.commands = [clip for clip in short if all(word != "list" for word, _, _ in clip[1])]

    @contextmanager
    def room(self, cloud: bool, echo: float | None) -> Iterator[Any]:
        settings = self.cloud_settings() * cloud
        if self.args.asr == "local":
            settings += ["asr.provider=local", "asr.url="]
        with (
            tempfile.TemporaryDirectory() as state,
            self.tools.Room(echo, quiet=0.9, timeout=8) as room,
            self.daemon(room, [*settings, f"device.state_dir={state}"]),
        ):
            yield room

    def cloud_settings(self) -> list[str]:
        flags = (flag.replace("{port}", str(self.cloud.port)) for flag in self.race["EARSHOT"])
        return [flag.removeprefix("--set=") for flag in flags]

    @contextmanager
    def daemon(self, room: Any, settings: list[str]) -> Iterator[None]:
        flags = [f"--set={one}" for one in (*settings, *self.args.set)]
        command = [self.args.earshot] if getattr(self.args, "earshot", None) else EARSHOT
        room.start([*command, "run", "--config=/dev/null", *flags], r"\bready\b", 6)
        try:
            yield
        finally:
            if self.args.log:
                self.args.log.write_text(room.log.read_text())

    def ask(self, room: Any, number: int, reply: str, **how: Any) -> Any:
        clip, words = self.commands[number % len(self.commands)]
        return self.race["one_turn"](room, self.cloud, clip, words, reply, **how)


def turns_of(room: Any) -> list[Figures]:
    lines = re.findall(r"Turn \S+ (\w+)(.*)", room.log.read_text())
    return [
        {"outcome": outcome} | {k: int(v) for k, v in re.findall(r"(\w+)=(\d+)", rest)}
        for outcome, rest in lines
    ]


def local(rig: Rig) -> Figures:
    """All on the device: the end of "what time is it" to sound, and the daemon's clock against the tape."""
    # The tape takes any sound for speech, so this uses the one clean recording, cut at its last word.
    recorded = rig.tools.decode(rig.speech / "commands-en/rh3-what-time-is-it.flac")
    power = np.add.reduceat(recorded**2, np.arange(0, len(recorded), 240))
    sounds = [recorded[: 240 * (np.flatnonzero(power > power.max() / 200)[-1] + 1)]]
    with closing(voice_for(load(Path("/dev/null")).settings)) as voice:
        sounds += [render(voice, "What time is it?", rig.tools.RATE) // 2 for _ in range(2)]
    with rig.room(cloud=False, echo=None) as room:
        clips = [room.dir / f"{number}.wav" for number in range(len(sounds))]
        for clip, sound in zip(clips, sounds, strict=True):
            rig.tools.save(clip, np.pad(sound, (9600, 0)))
        rows = [room.say(clips[number % len(clips)]) for number in range(rig.args.turns)]
        own = [turn.get("end_to_audio") for turn in turns_of(room)]
        memory = room.usage["peak_pss_mb"]
    tape = [row["latency_ms"] for row in rows if not row["error"]]
    errors = [a - b for a, b in zip(own, tape, strict=True) if a] if len(own) == len(tape) else []
    return {
        "latency_ms": rig.tools.summary(tape),
        "failures": [row["error"] for row in rows if row["error"]],
        "own_clock_error_ms": rig.tools.summary(np.abs(errors).tolist()),
        "peak_pss_mb": memory,
    }


def offline(rig: Rig) -> Figures:
    """Commands of all kinds, all on the device. No reply comes twice, and the phrase cache starts empty."""
    settings = load(Path("/dev/null")).settings
    reader, rows = Reader(settings), []
    sounds = [soxr.resample(reader.read(text), RATE, rig.tools.RATE) for text in COMMANDS[: rig.args.turns]]
    with rig.room(cloud=False, echo=None) as room:
        for sound in sounds:
            rig.tools.save(room.dir / "command.wav", np.pad(sound // 2, (9600, 0)))
            rows.append(room.say(room.dir / "command.wav"))
        memory = room.usage["peak_pss_mb"]
    times = {text: row["error"] or row["latency_ms"] for text, row in zip(COMMANDS, rows, strict=False)}
    return {
        "latency_ms": rig.tools.summary([row["latency_ms"] for row in rows if not row["error"]]),
        "each": times,
        "peak_pss_mb": memory,
    }


def echo(rig: Rig) -> Figures:
    """Replies with nobody talking over them. A pause or an extra turn would be the speaker's own doing."""
    with rig.room(cloud=True, echo=ECHO_DB) as room:
        rows = [rig.ask(room, number, rig.race["reply_for"](number)) for number in range(rig.args.turns)]
        turns = turns_of(room)
    # The daemon and the tape must mean the same end of speech, so this uses the tape's own.
    tape = [(row["reply_start_s"] - row["speech_end_s"]) * 1000 for row in rows if row["reply_start_s"]]
    own = [turn["end_to_audio"] for turn in turns if "end_to_audio" in turn]
    errors = np.abs(np.subtract(own, tape)).tolist() if len(own) == len(tape) else []
    return {
        "replies": len(tape),
        "interrupted": sum(turn["outcome"] != "answered" for turn in turns),
        "extra_turns": len(turns) - len(rows),
        "pauses": sum(turn["pauses"] for turn in turns),
        "own_clock_error_ms": rig.tools.summary(errors),
        "far_off": [
            {"turn": number + 1, "own_ms": own[number], "tape_ms": round(tape[number])}
            for number, error in enumerate(errors)
            if error > MOST_CLOCK_ERROR_MS
        ],
    }


def playing(rig: Rig) -> Figures:
    """The daemon's CPU over eight seconds in the middle of each long reply, as a share of one core."""
    shares = []
    with rig.room(cloud=True, echo=ECHO_DB) as room, ThreadPoolExecutor(1) as asker:
        for number in range(rig.args.turns):
            began = room.now()
            asked = asker.submit(rig.ask, room, number, " ".join([LONG_REPLY] * 3))
            rig.tools.until(lambda began=began: room.sounds(began, 1), 20)
            cpu_s, at = room.usage["cpu_s"], time.monotonic()
            time.sleep(8)
            shares.append(100 * (room.usage["cpu_s"] - cpu_s) / (time.monotonic() - at))
            asked.result()
        return {"cpu_percent": round(float(np.median(shares)), 1), "peak_pss_mb": room.usage["peak_pss_mb"]}


def interrupt(rig: Rig) -> Figures:
    """Speech over a reply, to silence."""
    stops, failures = [], []
    with rig.room(cloud=True, echo=ECHO_DB) as room:
        for number in range(rig.args.turns):
            rig.ask(room, number, LONG_REPLY, leave_after=0.3 + 0.17 * (number % 7))
            row = rig.race["one_turn"](room, rig.cloud, *rig.clips[number], "Sure.", interrupt=True)
            stops += [] if row["stop_ms"] is None else [row["stop_ms"]]
            failures += [row["error"]] if row["stop_ms"] is None else []
            rig.tools.until(lambda: not room.sounds(room.now() - 1, 1), 20)
        dropped = sum(turn["outcome"] == "interrupted" for turn in turns_of(room))
    return {"stop_ms": rig.tools.summary(stops), "failures": failures, "replies_dropped": dropped}


def events(rig: Rig) -> Figures:
    """Each noise as loud as the speech: once while the device thinks, and once while it speaks."""
    lost, paused = [], 0
    clips = sorted(rig.speech.glob("room-noise/event-*.flac"))
    with rig.room(cloud=True, echo=ECHO_DB) as room:
        for number, clip in enumerate(clips * 2):
            samples, noise, before = rig.tools.decode(clip), room.dir / "noise.wav", len(turns_of(room))
            rig.tools.save(noise, samples * 16000 / np.abs(samples).max())
            if speaking := number >= len(clips):
                rig.ask(room, 0, LONG_REPLY, leave_after=0.3)
            else:
                room.timeout = 0.6
                rig.ask(room, 0, LONG_REPLY, leave_after=0)
                room.timeout = 8
            room.play(noise)
            rig.tools.until(lambda n=before: len(turns_of(room)) > n, 30)
            time.sleep(1.5)
            rig.tools.until(lambda: not room.sounds(room.now() - 1, 1), 20)
            turns = turns_of(room)[before:]
            paused += any(turn["pauses"] for turn in turns)
            if not turns or turns[0]["outcome"] != "answered":
                lost.append(f"{clip.stem} while {'speaking' if speaking else 'thinking'}")
    return {"trials": 2 * len(clips), "lost": lost, "paused_and_resumed": paused}


SCENARIOS: dict[str, Callable[[Rig], Figures]] = {
    f.__name__: f for f in (local, offline, echo, playing, interrupt, events)
}


def add_daemon_options(parser: argparse.ArgumentParser) -> None:
    """The options that `Rig.daemon` reads."""
    parser.add_argument("--earshot", help="another release's `earshot` command, to compare with")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--log", type=Path, help="keep the daemon's log")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rig", type=Path)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--asr", choices=("scripted", "local"), default="scripted")
    add_daemon_options(parser)
    args = parser.parse_args()
    print(json.dumps(SCENARIOS[args.scenario](Rig(args))))


if __name__ == "__main__":
    main()
