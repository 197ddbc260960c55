"""Files that earlier releases wrote, never edited: see docs/reference/formats.md. Their keys are dummies."""

import shutil
from pathlib import Path

TESTS = Path(__file__).parents[1]
SAMPLES = TESTS / "formats/samples"


def lay_out(root):
    """A copy of them all, with `state` as a whole state directory."""
    shutil.copytree(SAMPLES, root, dirs_exist_ok=True)
    for more in ("actions", "diagnose/tracing"):
        shutil.copytree(TESTS / more / "samples", root / "state", dirs_exist_ok=True)
    return root


def contents(root):
    return {
        path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }
