"""Find the command, load the settings, and turn failures into a message and an exit status.

Every command pays for what is imported at the top, and `status` has to be quick.
"""

import io
import os
import sys
from collections.abc import Sequence

from device import __version__
from device.cli.output import complain, print_json, table
from device.messages.errors import EarshotError, UsageError

# Each is a module here with `configure(parser)` and `run(args, loaded) -> int`.
COMMANDS = {
    "run": "start the speaker",
    "ask": "put one question through the pipeline, from a sound file or as text",
    "understand": "show which command a text would be, without running it",
    "say": "speak a text, on the running speaker or into a file",
    "play": "play or control music on the running speaker",
    "tell": "give the running speaker a request, as if it had been said",
    "call": "ring a contact, answer, hang up or test the running speaker's telephone",
    "line": "answer telephone calls that come through Twilio",
    "status": "show the running speaker's health",
    "volume": "read or set the running speaker's volume",
    "mute": "turn its microphone off or on",
    "listen": "press its talk button",
    "reload": "make it read its settings again",
    "setup": "choose the microphone, speaker, language, services and broker",
    "provision": "merge a settings file into this speaker's",
    "doctor": "find what is wrong, and say what fixes it",
    "monitor": "watch levels, words and timings as they happen",
    "turns": "list recent turns, and the slow stage of each",
    "replay": "run a recorded turn through the core again",
    "bundle": "make one archive for support",
    "config": "check or show the settings",
    "models": "fetch or list the models",
    "memory": "list what the speaker remembers, or erase all personal data",
    "bench": "time each stage of a turn, or compare two sets of settings",
    "fleet": "enrol, watch, command and update many speakers over MQTT",
    "update": "install a signed release, or show how the last one went",
    "demo": "hold a short conversation with itself, with no sound card",
    "completion": "print the script that completes commands and options in a shell",
}
# These use no key, so they work for someone who may not read the key files.
_KEYLESS = (
    "play",
    "call",
    "monitor",
    "turns",
    "replay",
    "status",
    "models",
    "volume",
    "mute",
    "listen",
    "understand",
    "tell",
)
# These write the settings file, which may be missing or wrong until then, so they have `run(args)`.
_WRITERS = ("setup", "provision")
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # as a shell reports SIGINT and SIGPIPE


def _overview() -> str:
    return (
        "usage: earshot COMMAND [--config FILE] [--set SECTION.KEY=VALUE] [--json] ...\n\n"
        + table(("", name, summary) for name, summary in COMMANDS.items())
        + "\n\n`earshot COMMAND --help` explains one; `earshot --version` names the release."
        + "\nWhen something is wrong: earshot doctor, then earshot monitor or earshot turns."
    )


def _unknown(name: str) -> UsageError:
    if name.startswith("-"):
        return UsageError("The command comes before its options.", "For example: earshot run --config FILE")
    from difflib import get_close_matches

    near = get_close_matches(name.lower(), COMMANDS, 1)
    fix = f"Did you mean {near[0]}?" if near else f"Use one of: {', '.join(COMMANDS)}."
    return UsageError(f"There is no command {name[:40]!r}.", fix)


def _dispatch(words: Sequence[str]) -> int:
    if not words:
        print(_overview(), file=sys.stderr)
        return UsageError.exit_status
    name = words[0]
    if name in ("-h", "--help", "help", "--version"):
        print(f"earshot {__version__}" if name == "--version" else _overview())
        return 0
    if name not in COMMANDS:
        raise _unknown(name)
    if name == "status":
        from device.cli.status import run_quickly

        if (answered := run_quickly(words[1:])) is not None:
            return answered
    from importlib import import_module

    from device.cli.parser import parse
    from device.settings.load import load

    command = import_module(f"device.cli.{name}")
    try:
        args = parse(name, COMMANDS[name], command, words[1:])
    except SystemExit as done:  # argparse has printed its help
        return int(done.code or 0)
    if name in _WRITERS or name == "completion":  # a wrong setting must not break every new shell
        return int(command.run(args))
    return int(command.run(args, load(args.config, args.set, read_files=name not in _KEYLESS)))


def _report(error: EarshotError, as_json: bool) -> int:
    complain(f"earshot: {error.cause}")
    if error.fix:
        complain(f"  {error.fix}")
    if as_json:
        print_json({"ok": False, "error": error.cause, "fix": error.fix})
    return error.exit_status


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # Chinese on an ASCII terminal must not be a crash
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            status = _dispatch(words)
        except EarshotError as error:
            status = _report(error, "--json" in words)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Otherwise Python's last flush prints an error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    return status


def launch() -> None:
    """Skips the interpreter's tear-down, which a thread inside a native library can turn into a crash."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the matrices are small, and more threads would only spin
    status = main()
    sys.stderr.flush()
    os._exit(status)
