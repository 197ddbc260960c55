"""The format of a trace, and reading one.

A trace is lines of JSON. The first is the `Summary`, the only place where words can be. The second is
the `Start`, and each of the rest is a `Step` of the core. A near miss has only the first.
"""

import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from device import __version__
from device.messages.bounds import check_nesting
from device.messages.errors import EarshotError, UsageError
from device.system.store.files import as_service

VERSION = 1
FOLDER = "traces"
LARGEST_BYTES, MOST_LINES = 2 << 20, 20_000
NEAR_MISS, NO_COMMAND, NO_WORDS = "near_miss", "no_command", "no_words"
UNANSWERED = (NEAR_MISS, NO_COMMAND, NO_WORDS)  # outcomes of what never became a turn
_NAME = re.compile(r"(?P<number>\d{8,})-(?P<outcome>[a-z_]+)-(?P<id>[\w-]+)\.jsonl")


class Words(Struct):
    """What was heard and said in a turn, kept only with privacy.trace_words."""

    heard: str = ""
    reply: str = ""
    texts: dict[int, str] = {}  # by the numbers that the steps use


class Summary(Struct, kw_only=True):
    """A trace's first line: the turn's outcome and timings."""

    version: int = VERSION
    earshot: str = __version__
    id: str
    time: str  # RFC 3339, by a clock that may be wrong
    outcome: str
    kind: str = ""
    failure: str = ""  # the part and its fault, as on MQTT
    providers: dict[str, str] = {}
    stages_ms: dict[str, int] = {}  # these add up to the wait
    slowest: str = ""
    gaps_ms: int = 0  # silence in mid-reply, while the next words were awaited
    timings_ms: dict[str, int] = {}
    wasted_guesses: int = 0
    pauses: int = 0
    wake: dict[str, float] = {}  # of a near miss: `score` and `cutoff`
    own_voice: bool = False  # the near miss was the speaker saying its own wake word
    audio: bool = False  # a WAV file of the same name holds the question
    words: Words | None = None


class Start(Struct):
    """A trace's second line: the core's policy and state before the first step."""

    policy: dict[str, Any]
    core: Any  # see `core.snapshot`
    first: int = 0  # the steps before this one lead up to the turn
    whole: bool = True  # false if the turn had more steps than are kept


class Step(Struct, array_like=True):
    """One event, and the commands that the core gave for it."""

    now: float
    event: dict[str, Any]
    commands: list[dict[str, Any]] = []


class Trace(Struct):
    """A whole trace, as read from its file."""

    summary: Summary
    start: Start | None = None
    steps: list[Step] = field(default_factory=list)


class _Version(Struct):
    version: int


def file_name(number: int, summary: Summary) -> str:
    """Numbered, since a board without a battery starts with the wrong date."""
    return f"{number:08}-{summary.outcome}-{summary.id}.jsonl"


def name_parts(path: Path) -> tuple[int, str, str]:
    """The number, the outcome and the turn's id."""
    number, outcome, turn = path.stem.split("-", 2)
    return int(number), outcome, turn


def trace_files(state_dir: Path) -> list[Path]:
    """Oldest first. They may hold words: see `without_words`."""
    folder = state_dir / FOLDER
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise _unreadable(folder, error) from None
    return sorted((folder / name for name in names if _NAME.fullmatch(name)), key=name_parts)


def without_words(path: Path) -> bytes:
    """The trace without transcripts, safe to share. Raises EarshotError if it cannot be read."""
    data = read(path)
    summary = msgspec.structs.replace(summary_of(data, path.name), words=None, audio=False)
    return encode([summary]) + data.partition(b"\n")[2]


def encode(lines: Iterable[object]) -> bytes:
    return msgspec.json.Encoder().encode_lines(lines)


def read(path: Path, only_summary: bool = False) -> bytes:
    try:
        with as_service(path), path.open("rb") as file:
            data = (file.readline if only_summary else file.read)(LARGEST_BYTES + 1)
    except OSError as error:
        raise _unreadable(path, error) from None
    if len(data) > LARGEST_BYTES:
        raise UsageError(f"{path} is too large to be a trace.", "Check the path.")
    return data


def summary_of(data: bytes, name: str) -> Summary:
    line = data.partition(b"\n")[0]
    if (version := _decode(line, _Version, name, 1).version) > VERSION:
        cause = f"{name} is in format version {version}, and this Earshot reads up to {VERSION}."
        raise UsageError(cause, "Update Earshot.")
    summary: Summary = _decode(line, Summary, name, 1)
    return summary


def parse(data: bytes, name: str) -> Trace:
    trace = Trace(summary_of(data, name))
    if len(lines := data.splitlines()) > MOST_LINES:
        raise UsageError(f"{name} has too many lines to be a trace.", "Check the path.")
    for number, line in islice(enumerate(lines, 1), 1, None):
        if trace.start and line.strip():
            trace.steps.append(_decode(line, Step, name, number))
        elif line.strip():
            trace.start = _decode(line, Start, name, number)
    return trace


def _decode(line: bytes, kind: type, name: str, number: int) -> Any:
    try:
        check_nesting(line)
        return msgspec.json.decode(line.removeprefix(b"\xef\xbb\xbf"), type=kind)
    except ValueError:
        cause = f"{name} is damaged at line {number}, or is not a trace."
        raise UsageError(cause, "Use a .jsonl file from the traces folder, unedited.") from None


def _unreadable(path: Path, error: OSError) -> EarshotError:
    fix = "Use sudo." if isinstance(error, PermissionError) else "Check the path."
    return EarshotError(f"Cannot read {path}: {error.strerror}.", fix)
