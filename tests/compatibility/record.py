"""Wrote 340e492/. To repeat it, or to pin a later release, with that release's checkout in OLD:

    PYTHONPATH=OLD .venv/bin/python -P -m tests.compatibility.record OUT

Unlike the tests, it imports the modules of that release by their names.
"""

import contextlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from msgspec import inspect as kinds

from device.messages.errors import Fault
from device.settings.load import load
from device.settings.schema import Settings
from tests.compatibility import settings, survey, tour
from tests.compatibility.pins import digest
from tests.support.reader import Reader

# Fields that depend on the machine or on a turn's timing, or that are pinned in another way.
VARYING = re.compile(
    r"\.(host|microphone|conditions|sources|settings\.A)\.|\.(problems|left_out)\[|\.steps\[\]\.\w+(\[\])?\.(?!type$)"
)
KEY = "A" * 43 + "="
PEM = "-----BEGIN CERTIFICATE-----"
# A string that the rules accept, by the last part of a setting's name.
TEXTS = {"quiet_hours": "22:00-07:00", "keys": KEY, "device_key": KEY, "ca": PEM, "cert": PEM}
ADDRESSES = [f"{scheme}://127.0.0.1:9" for scheme in ("http", "https", "ws", "wss", "tcp", "mqtt", "mqtts")]
COMPANIONS = {
    "vad.enter": {"vad.exit": 0.0001},
    "vad.exit": {"vad.enter": 0.9999},
    "mqtt.key": {"mqtt.cert": PEM},
    "mqtt.key_file": {"mqtt.cert": PEM},
}


def _values(kind, name):
    match kind:
        case kinds.LiteralType():
            return list(kind.values)
        case kinds.BoolType():
            return [True, False]
        case kinds.IntType() | kinds.FloatType():
            low = kind.ge if kind.gt is None else kind.gt + 0.001
            high = kind.le if kind.lt is None else kind.lt - 0.001
            return [low, high]
        case kinds.VarTupleType():
            return [[value] for value in _values(kind.item_type, name)]
        case kinds.DictType():
            return [{"top_k": 1}]
    return ADDRESSES if name in ("url", "mirror", "proxy") else [TEXTS.get(name, "sample")]


def _candidates(table, prefix=""):
    """Each choice and each bound of each setting, last in a table with what it needs beside it."""
    providers = next((field.type.values for field in table.fields if field.name == "provider"), ())
    for field in table.fields:
        key, kind = prefix + field.name, field.type
        if isinstance(kind, kinds.StructType):
            yield from _candidates(kind, f"{key}.")
        elif isinstance(getattr(kind, "item_type", None), kinds.StructType):
            yield from _candidates(kind.item_type, f"{key}[].")
        else:
            beside = [COMPANIONS.get(key, {})]
            if field.name == "url" and providers:
                beside = [{f"{prefix}provider": name} for name in providers]
            elif prefix == "llm.fallback[].":
                beside = [{f"{prefix}provider": "openai"}]
            elif field.name in ("red", "green", "blue"):
                beside = [
                    {f"gpio.{c}": 5 + n for n, c in enumerate(("red", "green", "blue")) if c != field.name}
                ]
            yield from (other | {key: value} for other in beside for value in _values(kind, field.name))


def accepted_settings(folder):
    (folder / "sample").write_text("made-up")
    cases, candidates = [], list(_candidates(kinds.type_info(Settings)))
    for given in candidates:
        shown = settings.shown(given, "file", folder)
        if not (isinstance(shown, dict) and "refused" in shown):
            ways = [way for way in settings.WAYS if settings.shown(given, way, folder) == shown]
            cases.append({"given": given, "shown": shown, "ways": ways})
    missed = {list(given)[-1] for given in candidates} - {list(case["given"])[-1] for case in cases}
    assert not missed, missed
    return cases


def codes():
    """From the manual's tables of problems, refusals, restarts and outcomes, and the services' faults."""
    found = {}
    for page, title in (
        ("mqtt", "problem"),
        ("mqtt", "code"),
        ("mqtt", "reason for a restart"),
        ("fleet", "condition"),
    ):
        text = (survey.ROOT / f"docs/{page}.md").read_text()
        rows = text.partition(f"\n| {title} |")[2].partition("\n\n")[0].splitlines()[2:]
        found[title] = [code for row in rows for code in re.findall(r"`([a-z_]+)`", row.split("|")[1])]
    found["fault"] = [fault.value for fault in Fault]
    assert (
        all(found.values())
        and not {code for some in found.values() for code in some} - survey.words_in_source()
    )
    return found


def entry_points():
    """How the installed units and the installed updater call a release."""
    units = "".join(path.read_text() for path in sorted((survey.ROOT / "systemd").glob("*.service")))
    return {
        "commands": re.findall(r"ExecStart=/opt/earshot/current/bin/earshot (.*)", units),
        "updater": re.search(r'/bin/python" (-I -m [\w.]+)', units)[1].split(),
    }


def keep(folder, stored):
    for name in ("state", "fleet"):
        shutil.copytree(
            folder / name, stored / name, ignore=shutil.ignore_patterns("*.sock", "phrases-*", ".gitignore")
        )
    for name in ("config.toml", "sentences.toml", "speakers.csv"):
        shutil.copy(folder / name, stored)


def write(path, value):
    """One entry a line."""
    if isinstance(value, dict):
        lines = [
            f"{json.dumps(key)}: {json.dumps(inner, ensure_ascii=False)}" for key, inner in value.items()
        ]
    else:
        lines = list(map(json.dumps, value))
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    path.write_text(opening + "\n" + ",\n".join(lines) + "\n" + closing + "\n")


def main(out, scratch):
    out.mkdir()
    subprocess.run(["git", "-C", survey.ROOT, "describe", "--always", "--dirty"], check=True)
    for name, offer in json.loads(subprocess.check_output([sys.executable, "-Pm", survey.__name__])).items():
        write(out / f"{name}.json", offer)
    write(out / "settings.json", accepted_settings(scratch))
    write(out / "codes.json", codes())
    write(out / "entry_points.json", entry_points())
    samples = sorted(path for path in survey.ROOT.glob("tests/*/samples/**/*") if path.is_file())
    write(out / "samples.json", {str(path.relative_to(survey.ROOT)): digest(path) for path in samples})
    speech = Reader(load(Path("/dev/null")).settings).read(tour.QUESTION)
    soundfile.write(question := scratch / "question.wav", np.pad(speech, 3200), 16_000)
    (folder := scratch / "speaker").mkdir()
    offer = tour.take(folder, question, lambda: keep(folder, out / "stored"))
    write(out / "tour.json", {name: value for name, value in offer.items() if not VARYING.search(name)})


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    # From another folder, or `python -m device` would be this checkout's.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(destination, Path(scratch))
