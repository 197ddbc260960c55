"""Each limit in docs/reference/limits.md, from just inside it and from past it."""

import subprocess
import sys
from pathlib import Path

from tests.fuzz.capped import PAST, WITHIN


def test_past_a_limit_each_parser_refuses_within_the_caps():
    command = [sys.executable, "-m", "tests.fuzz.capped"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stdout + done.stderr
    outcomes = dict(line.split("\t")[:2] for line in done.stdout.splitlines())
    assert outcomes == dict.fromkeys(PAST, "refused") | dict.fromkeys(WITHIN, "taken")
