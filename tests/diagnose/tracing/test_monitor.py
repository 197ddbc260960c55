"""`monitor` on a terminal and in a pipe, against a control socket that tells a fixed story."""

import json
import os
import pty
import re
import subprocess
from contextlib import closing, suppress

import pytest

from device.api.control import ControlServer
from device.cli.main import main
from device.diagnose.tracing.store import TraceStore
from device.messages.errors import EarshotError
from tests.diagnose.tracing.test_commands import SAMPLES
from tests.support.daemon import EARSHOT

TURN, NEAR_MISS, _ = TraceStore(SAMPLES).recent(3)["turns"]
LOOK = {
    "cursor": "",
    "id": "den",
    "state": "speaking",
    "problem": "",
    "channel": 2,
    "saying": "",
    "speech": 0.9,
    "speech_from": 0.5,
    "wake": 0.1,
    "wake_from": 0.97,
    "buffered_ms": 640,
    "cushion_ms": 80,
    "underruns": 1,
    "channels": [{"rms_db": -96.0, "peak_db": -96.0}, {"rms_db": -9.0, "peak_db": 0.0}],
    "happened": [
        {"what": "heard", "at": 1.0, "text": "la \x1b]0;title\x07" * 40 + "end", "final": True},
        *({"what": "turn", "at": 2.0, "turn": turn} for turn in (TURN, NEAR_MISS)),
    ],
}


@pytest.fixture
def options(tmp_path):
    asked = []

    def watch(args):
        asked.append(args)
        if len(asked) == 2:
            raise EarshotError("It has gone for now.")
        return LOOK

    with closing(ControlServer(tmp_path, {"watch": watch})) as server:
        server.start()
        yield ["monitor", "--config=/dev/null", f"--set=device.state_dir={tmp_path}"]


def until_shown(words, stream, marker, **environ):
    """What it prints up to the marker, and after it when told to stop."""
    reader, writer = stream()
    with subprocess.Popen([*EARSHOT, *words], stdout=writer, env=os.environ | environ) as monitor:
        os.close(writer)
        out = b""
        with suppress(OSError):  # a terminal whose program has ended
            while marker.encode() not in out and (more := os.read(reader, 65536)):
                out += more
            monitor.terminate()
            while more := os.read(reader, 65536):
                out += more
    os.close(reader)
    assert monitor.returncode == 0
    return out.decode()


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_terminal_gets_a_screen(options, no_colour):
    out = until_shown(options, pty.openpty, "buffering", TERM="xterm", NO_COLOR=no_colour, LINES="24")
    assert bool(re.search(r"\x1b\[\d+m", out)) != bool(no_colour)
    assert out.endswith("\x1b[?25h") and "title" not in out
    text = re.sub(r"\x1b\[[?\d]*[A-Za-z]", "", out)
    assert max(map(len, text.splitlines())) <= 80
    shown = (
        "has gone",
        "only zeros",
        "mic 2*",
        "clips",
        "0.90",
        "la end",
        "640 ms",
        "# slowest",
        "near miss",
    )
    assert [part for part in shown if part not in text] == []


@pytest.mark.parametrize(("stream", "term"), [(os.pipe, "xterm"), (pty.openpty, "dumb")])
def test_anything_else_gets_plain_lines(options, stream, term):
    out = until_shown(options, stream, "levels", TERM=term)
    assert "\x1b" not in out and max(map(len, out.splitlines())) <= 80
    assert all(part in out for part in ("has gone", "-96/-9 dBFS (clips)", "# slowest", "wake score 0.96"))


def test_json_is_a_document_on_each_line(options):
    lines = until_shown([*options, "--json"], os.pipe, "levels").splitlines()
    assert {json.loads(line)["what"] for line in lines} == {"problem", "state", "heard", "turn", "levels"}


def test_it_stops_on_time_and_needs_a_daemon(options, tmp_path):
    assert main([*options, "--seconds=0.01"]) == 0
    assert main([*options, f"--set=device.state_dir={tmp_path}/absent"]) == 1
