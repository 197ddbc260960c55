"""`earshot demo`: a spoken conversation with itself, through the real pipeline."""

import argparse
import tempfile
from contextlib import closing

from msgspec.structs import replace

from device.cli.output import print_json, table
from device.locales import get_locale
from device.settings.load import Loaded
from device.system.models.store import ModelStore, needed

STAGES = {"end_to_text": "text", "text_to_token": "answer", "token_to_audio": "voice"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The questions are spoken by the configured voice. Nothing is saved."


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    from device.messages.base import RATE
    from device.runtime.render import render
    from device.runtime.simulation import Simulation
    from device.tts.registry import voice_for

    settings = loaded.settings
    ModelStore(settings.models).ensure(needed(settings))
    questions = get_locale(settings.device.language).messages["demo"]
    with closing(voice_for(settings)) as voice:
        clips = {text: render(voice, text, RATE) // 2 for text in questions}
    turns = []
    with tempfile.TemporaryDirectory(prefix="earshot-") as scratch:
        settings = replace(settings, device=replace(settings.device, state_dir=scratch))
        with Simulation(settings) as simulation:
            for text, clip in clips.items():
                turns.append(turn := simulation.speak(clip))
                ms = turn.report.timings_ms
                rows = [("said", text), ("heard", turn.heard), ("reply", turn.reply or "-")]
                if turn.error:
                    rows.append(("error", str(turn.error)))
                elif "end_to_audio" in ms:
                    stages = " + ".join(f"{label} {ms[name]}" for name, label in STAGES.items())
                    rows.append(("took", f"{ms['end_to_audio']} ms from the last word to sound ({stages})"))
                if not args.json:
                    print(table(rows), end="\n\n", flush=True)
    if args.json:
        print_json({"turns": [turn.document(words=True) for turn in turns]})
    return int(any(turn.error for turn in turns))
