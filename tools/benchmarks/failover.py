"""How much later the answer comes when a service is killed or frozen just as the question ends.

python -m tools.benchmarks.failover [--repeats N]
"""

import argparse
import tempfile
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from msgspec import convert, to_builtins

from device.audio.ring_buffer import Samples
from device.messages.base import RATE
from device.runtime.render import render
from device.runtime.simulation import LEAD, Simulation
from device.settings.load import load
from device.settings.schema import Settings
from device.system.models.store import ModelStore, needed
from device.tts.registry import voice_for
from tools.emulators import Cloud
from tools.emulators.relay import Relay

QUESTION = "How far away is the moon?"
BEFORE_THE_END_S = 0.3


def measure(defaults: Settings, clip: Samples, stage: str, how: str) -> list[int]:
    """From the end of speech to the answer: while well, in the turn of the fault, and in the next."""
    with ExitStack() as stack:
        cloud = stack.enter_context(Cloud(lambda pcm: QUESTION))
        urls = {"asr": cloud.deepgram.url, "llm": cloud.chat.url, "tts": cloud.speech.url}
        relay = stack.enter_context(Relay(urls[stage]))
        urls[stage] = relay.url
        fallback = [{"provider": "openai", "url": cloud.chat.url}]
        tables = {
            "device": {"state_dir": stack.enter_context(tempfile.TemporaryDirectory())},
            "asr": {"provider": "deepgram", "url": urls["asr"]},
            "llm": {"provider": "openai", "url": urls["llm"], "fallback": fallback},
            "tts": {"provider": "openai", "url": urls["tts"]},
        }
        speaker = stack.enter_context(Simulation(convert(to_builtins(defaults) | tables, Settings)))
        start, end = speaker.span(clip)
        turns = [speaker.speak(clip)]
        threading.Timer((LEAD + end - start) / RATE - BEFORE_THE_END_S, getattr(relay, how)).start()
        turns += [speaker.speak(clip), speaker.speak(clip)]
    if error := next((turn.error for turn in turns if turn.error), None):
        raise SystemExit(f"{stage}, {how}: {error}")
    return [turn.report.timings_ms["end_to_audio"] for turn in turns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats, defaults = parser.parse_args().repeats, load(Path("/dev/null")).settings
    ModelStore(defaults.models).ensure(needed(defaults))
    with closing(voice_for(defaults)) as voice:
        clip = render(voice, QUESTION, RATE) // 2
    print("stage fault    well, ms   first answer later by (median, max)   next one later by (median, max)")
    for stage in ("asr", "llm", "tts"):
        for how in ("kill", "freeze"):
            rows = [measure(defaults, clip, stage, how) for _ in range(repeats)]
            first, later = ([row[turn] - row[0] for row in rows] for turn in (1, 2))
            print(
                f"{stage:5} {how:7} {median(row[0] for row in rows):9.0f} "
                f"{median(first):29.0f} {max(first):7} {median(later):25.0f} {max(later):7}",
                flush=True,
            )


if __name__ == "__main__":
    main()
