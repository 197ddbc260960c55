"""`earshot line` behind the race's scripted cloud: one call, many at once, and the speaker for comparison.

    python -m tools.benchmarks.line [--recordings DIR] [--calls 20] [--turns 10] [--rounds 4] [--no-speaker]

Each caller asks the race's questions through an emulated Twilio, and asks again a second after each reply.
`added_ms` and a failed turn are as in the race. Callers and cloud run on the same machine as the line.
The exit status is 1 if a turn fails, one call is over 50 ms slower than the speaker, or many calls take
over 1.5 times as long as one.
"""

import argparse
import asyncio
import gc
import json
import os
import re
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from device.audio.convert import Floats
from device.audio.ring_buffer import Samples
from device.audio.telephony import LINE_RATE
from tests.support.line import Line, on_the_line
from tools.benchmarks import race
from tools.benchmarks.race_speech import Clip, Timed, made_up, recorded
from tools.benchmarks.scripted_cloud import BEGINNING_BYTES, Delays, ScriptedCloud, Turn, Word, least_wait_ms
from tools.benchmarks.virtual_room import RATE, Row, decode, summary
from tools.emulators.twilio import TwilioCall

LOWEST_HZ, STEP_HZ, MOST_CALLS = 400, 60, 20
LOUDEST_BACKGROUND = 50  # RMS; `background` has 16
GAP_S = 1.0
Question = tuple[Floats, Timed]


def background(caller: int) -> Floats:
    """Hiss, and a faint whistle by which the cloud knows whose audio it has."""
    whistle = 20 * np.sin(2 * np.pi * (LOWEST_HZ + STEP_HZ * caller) * np.arange(LINE_RATE) / LINE_RATE)
    return np.asarray(whistle + np.random.default_rng(caller).normal(0, 8, LINE_RATE), np.float32)


class ManyCallers(ScriptedCloud):
    """The scripted cloud, with a turn for each caller."""

    def __init__(self) -> None:
        super().__init__(Delays())
        self.turns: dict[int, Turn] = {}
        self._callers: dict[bytes, int] = {}  # by the beginning of a stream

    def heard_in(self, audio: bytes) -> Turn | None:
        if len(audio) < BEGINNING_BYTES:
            return None
        if audio not in self._callers:
            self._callers[audio] = self._caller_of(np.frombuffer(audio, np.int16))
        return self.turns.get(self._callers[audio])

    def _caller_of(self, beginning: Samples) -> int:
        waiting = [caller for caller, turn in self.turns.items() if not turn.audio]
        if waiting and beginning.std() > LOUDEST_BACKGROUND:
            # The VAD was so late that the recording covers the whistle, so this caller has waited longest.
            return min(waiting, key=lambda caller: self.turns[caller].words[0].start)
        spectrum = np.abs(np.fft.rfft(beginning))  # in steps of 10 Hz
        return int(spectrum[LOWEST_HZ // 10 :: STEP_HZ // 10][:MOST_CALLS].argmax())

    def asked_in(self, question: str) -> Turn:
        words = re.findall(r"[\w']+", question.lower())
        found = (turn for turn in self.turns.values() if [word.text for word in turn.words] == words)
        return next(found, Turn([Word("unasked", 0, 0)], ""))

    def spoken_in(self, text: str) -> Turn:
        return next((turn for turn in self.turns.values() if turn.reply.startswith(text.strip())), self.turn)


async def one_turn(call: TwilioCall, cloud: ManyCallers, caller: int, question: Question, reply: str) -> Row:
    marks, began = call.count("mark"), call.say(question[0])
    turn = cloud.turns[caller] = Turn([Word(text, began + a, began + b) for text, a, b in question[1]], reply)
    try:
        await call.replied(marks + 1, 20)
    except TimeoutError:
        return {"error": "no reply"}
    first, end = call.first_sound(began), turn.words[-1].end
    pieces = [(at, at + len(sound) / LINE_RATE) for at, sound in call.played if at >= began]
    hole_s = max((later[0] - earlier[1] for earlier, later in pairwise(pieces)), default=0)
    if first is None or first < end:
        return {"error": "cut off"}
    errors = {
        "answered half a question": not turn.asked_whole,
        "the first sound was not the answer": (turn.first_tts_byte or np.inf) > first,
        "the reply was broken or cut short": pieces[-1][1] - first < 0.038 * len(reply) or hole_s > 0.5,
    }
    added_ms = 1000 * (first - end) - least_wait_ms(cloud.delays, reply)
    return {"error": next(filter(errors.get, errors), None), "added_ms": added_ms, "hole_ms": 1000 * hole_s}


async def one_call(
    url: str, cloud: ManyCallers, caller: int, questions: list[Question], delay_s: float
) -> list[Row]:
    await asyncio.sleep(delay_s)
    rows = []
    async with TwilioCall(url, background(caller)) as call:
        await call.replied(1)
        for number, question in enumerate(questions):
            await asyncio.sleep(GAP_S)
            reply = race.reply_for(caller if delay_s else number)
            rows.append(await one_turn(call, cloud, caller, question, reply))
    cloud.turns.pop(caller, None)
    return rows


def cpu_s(line: Any) -> float:
    ticks = Path(f"/proc/{line.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


async def load(line: Any, cloud: ManyCallers, scripts: list[list[Question]]) -> Row:
    """The calls begin evenly spread over a turn's length."""
    began, used_s, private = time.monotonic(), cpu_s(line), []
    delays = (np.arange(len(scripts)) + (len(scripts) > 1)) * 7 / len(scripts)
    calls = asyncio.gather(
        *(one_call(line.url, cloud, n, script, delays[n]) for n, script in enumerate(scripts))
    )
    while not (await asyncio.wait([calls], timeout=4))[0]:
        private.append(line.figure("smaps_rollup", "Anonymous") / 1024)
    rows = [row for call in calls.result() for row in call]
    good = [row for row in rows if not row["error"]]
    return {
        "calls": len(scripts),
        "added_ms": summary([row["added_ms"] for row in good]),
        "longest_hole_ms": round(max((row["hole_ms"] for row in good), default=0)),
        "failures": [row["error"] for row in rows if row["error"]],
        "cpu_percent": round(100 * (cpu_s(line) - used_s) / (time.monotonic() - began)),
        "private_mb": round(max(private), 1),
    }


async def on_the_telephone(clips: list[Clip], scratch: Path, args: argparse.Namespace) -> Row:
    questions = []
    for path, words in clips:
        timed = race.prepare(path, words, 0, scratch / "spoken.wav")
        questions.append((on_the_line(decode(scratch / "spoken.wav"), RATE), timed))
    cloud = ManyCallers()
    await cloud.start(None)
    for number in range(MOST_CALLS):
        await cloud.prepare(race.reply_for(number))
    settings = dict(
        flag.removeprefix("--set=").format(port=cloud.port).split("=", 1) for flag in race.EARSHOT
    )
    line = await asyncio.to_thread(
        Line(settings | {"twilio.greeting": "Hello.", "twilio.max_calls": MOST_CALLS}).__enter__
    )
    try:
        await asyncio.sleep(3)  # for the phrases that it makes ahead
        gc.freeze()
        one = await load(line, cloud, [questions[: args.turns]])
        many = await load(
            line, cloud, [[questions[n % len(questions)]] * args.rounds for n in range(args.calls)]
        )
    finally:
        await asyncio.to_thread(line.__exit__)
        await cloud.stop()
    return {
        "one": one,
        "many": many,
        "mb_a_call": round((many["private_mb"] - one["private_mb"]) / (args.calls - 1), 1),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=20, choices=range(2, 21), metavar="2..20")
    parser.add_argument(
        "--turns", type=int, default=10, choices=range(1, 21), metavar="1..20", help="of one call alone"
    )
    parser.add_argument("--rounds", type=int, default=4, help="turns of each call among many")
    parser.add_argument("--recordings", type=Path, metavar="DIR", help="as for the race")
    parser.add_argument("--no-speaker", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="line-") as scratch:
        clips = recorded(args.recordings) if args.recordings else made_up(Path(scratch), MOST_CALLS)
        clips = [
            *{tuple(word for word, _, _ in clip[1]): clip for clip in clips}.values()
        ]  # each is told by its words
        result = asyncio.run(on_the_telephone(clips, Path(scratch), args))
        if not args.no_speaker:
            command = [*race.OWN_COMMAND, *race.EARSHOT, f"--set=device.state_dir={scratch}/state"]
            speaker = race.race(command, clips, args.turns, Delays())
            result["speaker"] = {name: speaker[name] for name in ("added_ms", "failures")}
    print(json.dumps(result))
    runs = [result[name] for name in ("one", "many", "speaker") if name in result]
    if any(run["failures"] for run in runs):
        return 1
    one, many, *speakers = (run["added_ms"]["median"] for run in runs)
    return int(many > 1.5 * one or any(one > other + 50 for other in speakers))


if __name__ == "__main__":
    sys.exit(main())
