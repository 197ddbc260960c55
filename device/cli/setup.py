"""`earshot setup`: ask for the main settings, test each answer, and write them."""

import argparse
import os
import sys
from contextlib import ExitStack
from pathlib import Path

from device.cli.output import plain, print_result, table
from device.messages.errors import UsageError
from device.settings import paths
from device.settings.reading import read_text
from device.settings.secrets import is_secret
from device.setup.steps import STEPS

_SOUND = ("microphone", "speaker")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [STEP ...] [--yes] [--no-test] [ANSWER ...]"
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"only these, of: {', '.join(STEPS)}")
    parser.add_argument("-y", "--yes", action="store_true", help="ask nothing; keep what no flag changes")
    parser.add_argument("--no-test", action="store_true", help="save the answers without trying them")
    answers = parser.add_argument_group("answers ('' clears a setting)")
    for question in (question for step in STEPS.values() for question in step):
        key, flag = question.key, f"--{question.flag}"
        text = ", ".join(question.choices) or question.text
        metavar = {"mqtt.ca": "FILE", "audio.input": "NAME", "audio.output": "NAME"}.get(key)
        answers.add_argument(flag, dest=key, metavar=metavar or key.split(".")[1].upper(), help=text)
        if is_secret(key):
            unseen = "read that secret from a file, so that other users cannot see it"
            answers.add_argument(f"{flag}-file", dest=f"{key}_file", type=Path, metavar="FILE", help=unseen)


def settings_file(args: argparse.Namespace) -> Path:
    """The one that the other commands would read, or else a new one of the user's."""
    return args.config or paths.config_file(os.environ) or paths.own_config_file(os.environ)


def _given(args: argparse.Namespace) -> dict[str, str]:
    given = {}
    for key in (question.key for step in STEPS.values() for question in step):
        if file := getattr(args, f"{key}_file", None):
            given[key] = read_text(file).strip()
        elif (answer := getattr(args, key)) is not None:
            given[key] = answer
    return given


def _steps(args: argparse.Namespace, given: dict[str, str], asking: bool) -> list[str]:
    named = [name.lower() for name in args.steps]
    if not set(named) <= set(STEPS):  # not quoted back: a stray word may be a key
        raise UsageError("There is no such step.", f"Use any of: {', '.join(STEPS)}.")
    if asking and not named:
        return list(STEPS)
    steps = [name for name, step in STEPS.items() if name in named or any(one.key in given for one in step)]
    if not steps:
        why = "--yes is given" if args.yes else "this is not a terminal"
        raise UsageError(f"Nothing can be asked: {why}.", "Answer with flags; see `earshot setup --help`.")
    return steps


def run(args: argparse.Namespace) -> int:
    from device.cli.prompts import EMPTY, Terminal
    from device.setup import service
    from device.setup.draft import Draft
    from device.setup.wizard import Wizard

    given, asking = _given(args), not args.yes and sys.stdin.isatty()
    steps, terminal = _steps(args, given, asking), Terminal()
    draft = Draft(path := settings_file(args), args.set)
    if asking:
        draft.check()  # before anyone has typed in vain
        terminal.tell(f"This changes {path}, at the end. Ctrl-C leaves it as it is.")
        terminal.tell(f"Enter keeps what is in [brackets], and {EMPTY} empties it.")
        terminal.tell("")
    wizard, checks = Wizard(draft, given, terminal if asking else None, not args.no_test), []
    with ExitStack() as card:
        if steps[0] in _SOUND and (asking or not args.no_test) and card.enter_context(service.paused(path)):
            terminal.tell("The service is paused while the sound card is tried.")
        for step in steps:
            if step not in _SOUND:
                card.close()
            checks.append(wizard.take(step))

    failed = any(check["status"] == "fail" for check in checks)
    saved = not failed and draft.save()
    if failed:
        notes = ["Nothing is saved. Fix that, or save it untested with --no-test."]
    elif not saved:
        notes = [f"{path} needs no change."]
    else:
        restarts = service.restart(path)
        after = "The service is restarting." if restarts else "If Earshot is running: earshot reload"
        notes = [f"Saved {path}. {after}"]
    for key, source in draft.overridden(saved=not failed).items():
        notes.append(f"{key} is overridden by {source}, so your answer is not in force.")
    document = {"ok": not failed, "file": str(path), "saved": saved, "checks": checks, "notes": notes}
    rows = [(check["status"], check["name"], f"{check['detail']} {check['fix']}") for check in checks]
    print_result(args.json, document, *([] if asking else [table(rows)]), *map(plain, notes))
    return int(failed)
