"""Prints what the importable release offers, as far as that shows without a daemon.

It names no module of `device`, so that they may move. It is a process of its own, since it runs commands.
"""

import argparse
import ast
import dataclasses
import importlib
import inspect
import json
import re
import runpy
import subprocess
import sys
import warnings
from pathlib import Path
from unittest.mock import patch

import msgspec

import device
from tests.compatibility.pins import schema_fields

ROOT = Path(device.__file__).parents[1]
MOST_WORDS = 4
INCOMING = ("cmd", "wanted", "signed", "help-ack")


class _Parsing(BaseException):
    pass


def parser_of(module, *words):
    """Runs `python -m module` until it begins to read its arguments."""

    def stop(parser, *_):
        raise _Parsing(parser)

    with patch.object(argparse.ArgumentParser, "parse_known_args", stop):
        try:
            with (
                patch.object(sys, "argv", [module, *words, "--help"]),
                warnings.catch_warnings(action="ignore"),
            ):
                runpy.run_module(module, run_name="__main__")
        except _Parsing as stopped:
            return stopped.args[0]
    raise AssertionError(f"{module} read no arguments")


def _counts(action):
    spans = {None: (1, 1), "?": (0, 1), "*": (0, MOST_WORDS), "+": (1, MOST_WORDS)}
    return spans.get(action.nargs, (action.nargs, action.nargs))


def options(name, parser):
    found, fewest, most = {}, 0, 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, nested in action.choices.items():
                found |= options(f"{name} {word}", nested)
            continue
        low, high = _counts(action)
        for flag in sorted(set(action.option_strings) - {"-h", "--help"}):
            found[f"{name} {flag} count of values has"] = list(range(low, high + 1))
        for label in action.option_strings or [f"word {fewest + 1}"]:
            if action.choices:
                found[f"{name} {label} choices"] = sorted(action.choices)
        if not action.option_strings:
            fewest, most = fewest + low, most + high
    found[f"{name} count of words has"] = list(range(fewest, min(most, MOST_WORDS) + 1))
    found[f"{name} needs"] = [
        a.option_strings[-1] for a in parser._actions if a.required and a.option_strings
    ]
    return found


def commands():
    overview = subprocess.check_output([sys.executable, "-m", "device", "--help"], text=True)
    found = {}
    for name in re.findall(r"(?m)^ {1,4}([a-z]+)  ", overview):
        found |= options(f"earshot {name}", parser_of("device", name))
    return found


def tools():
    found = options("tools/release", parser_of("tools.releasing"))
    usage = subprocess.check_output([ROOT / "tools/install", "--help"], text=True)
    found["tools/install has"] = re.findall(r"(?m)^  (--[a-z-]+)", usage)
    found["tools has"] = sorted(path.name for path in (ROOT / "tools").iterdir() if _is_program(path))
    for path in sorted((ROOT / "tools/benchmarks").glob("*.py")):
        module, source = f"tools.benchmarks.{path.stem}", path.read_text()
        if "ArgumentParser(" in source:
            found |= options(module, parser_of(module))
        elif f"-m {module}" in source and not path.stem.endswith("_peer"):  # its docstring offers it
            found[f"{module} count of words has"] = (
                [0] if hasattr(importlib.import_module(module), "main") else []
            )
    return found


def _is_program(path):
    return path.is_file() and path.stat().st_mode & 0o100


def _signature(name, function):
    given = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    named = [one for one in given if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    return {
        f"{name}() order": [one.name for one in named if one.kind != one.KEYWORD_ONLY],
        f"{name}() has": [one.name for one in named],
        f"{name}() needs": [one.name for one in named if one.default is one.empty],
    }


def _members(name, thing):
    public = sorted(member for member in dir(thing) if not member.startswith("_"))
    found = {f"{name} has": public}
    for member in public:
        if inspect.isfunction(method := inspect.getattr_static(type(thing), member, None)):
            found |= _signature(f"{name}.{member}", method)
        elif member in vars(thing) and hasattr(service := getattr(thing, member), "faults"):
            found |= _members(f"{name}.{member}", service)
    return found


def emulators():
    package = importlib.import_module("tools.emulators")
    offered = {name: getattr(package, name) for name in package.__all__}
    offered["voices.Voices"] = importlib.import_module("tools.emulators.voices").Voices
    found = {}
    for name, thing in offered.items():
        found |= _signature(f"tools.emulators.{name}", thing)
        if inspect.isclass(thing) and not dataclasses.is_dataclass(thing):
            with thing() as running:
                found |= _members(f"tools.emulators.{name}", running)
    return found


def schemas():
    found = {}
    for path in sorted((ROOT / "docs/schemas").glob("*.json")):
        schema = json.loads(path.read_text())
        found |= schema_fields(path.stem, schema, schema["$defs"], path.stem in INCOMING)
    return found


def trace_events():
    """A trace's steps are tagged structs, which `replay` has imported by now."""
    found, kinds = {}, msgspec.Struct.__subclasses__()
    while kinds:
        kinds += (kind := kinds.pop()).__subclasses__()
        if (tag := kind.__struct_config__.tag) and not kind.__subclasses__():
            found[f"{tag} has"] = list(kind.__struct_encode_fields__)
    return dict(sorted(found.items()))


def words_in_source():
    """Every string in the code, but the updater's: it only reads codes."""
    paths = [path for path in (ROOT / "device").rglob("*.py") if ROOT / "device/update" not in path.parents]
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_bytes())))
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


if __name__ == "__main__":
    print(json.dumps({part.__name__: part() for part in (commands, tools, emulators, schemas, trace_events)}))
