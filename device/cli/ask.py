"""`earshot ask`: one turn through the real pipeline, with no daemon or sound card."""

import argparse
from contextlib import ExitStack
from pathlib import Path

from device.cli.output import print_result, table
from device.messages.errors import UsageError
from device.settings.load import Loaded
from device.settings.secrets import secrets
from device.system.board import logs
from device.system.models.store import ModelStore, needed


def configure(parser: argparse.ArgumentParser) -> None:
    formats = "a WAV, FLAC, MP3 or Ogg recording"
    question = parser.add_mutually_exclusive_group(required=True)
    question.add_argument("file", nargs="?", type=Path, metavar="FILE", help=formats)
    question.add_argument("--text", help="ask in writing")
    parser.add_argument("--out", type=Path, metavar="WAV", help="save the spoken reply")


def run(args: argparse.Namespace, loaded: Loaded) -> int:
    from device.answer.llm.history import LONGEST_QUESTION
    from device.audio.files import read_clip, wav_writer
    from device.audio.virtual import OUTPUT_RATE
    from device.runtime.simulation import Simulation

    settings = loaded.settings
    logs.set_up("debug" if settings.log.level == "debug" else "error", secrets(settings))
    clip = read_clip(args.file) if args.file else None
    if clip is None and not 0 < len(args.text.strip()) <= LONGEST_QUESTION:
        raise UsageError(f"--text needs from 1 to {LONGEST_QUESTION} characters.", "Give one question.")
    if args.file and args.out and args.out.exists() and args.out.samefile(args.file):
        raise UsageError("--out would overwrite the question.", "Give it another path.")
    ModelStore(settings.models).ensure(needed(settings))
    with ExitStack() as stack:
        out = stack.enter_context(wav_writer(args.out, OUTPUT_RATE)) if args.out else None
        simulation = Simulation(settings, hear=clip is not None)
        sound: list[bytes] = []
        simulation.record(sound.append if out else None)
        with simulation:
            if clip is None:
                turn = simulation.type(args.text.encode(errors="ignore").decode())
            else:
                turn = simulation.speak(clip)
        if out:
            out.writeframes(b"".join(sound))
    error = {"error": turn.error.cause, "fix": turn.error.fix} if turn.error else {}
    if not error and (problems := simulation.speaker.faults.problems()):  # a fallback answered
        error = {"warning": " ".join(message for _, message in problems)}
    timings = [(name.replace("_", " "), f"{ms} ms") for name, ms in turn.report.timings_ms.items()]
    rows = [("heard", turn.heard), ("reply", turn.reply or "-"), *error.items(), *timings]
    print_result(args.json, turn.document(words=True) | error, table(rows))
    return 1 if turn.error else 0
