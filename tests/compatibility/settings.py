"""Gives a setting to `earshot config show` in each way that a user can."""

import contextlib
import io
import json
import os
from unittest.mock import patch

import tomlkit

from device.cli.main import main

WAYS = ("file", "flag", "variable")


def _tables(settings):
    """A key like asr.fallback[].url goes into a list of one table."""
    tables = {}
    for key, value in settings.items():
        section, *inner, name = key.split(".")
        table = tables.setdefault(section, {})
        for part in inner:
            table = table.setdefault(part.removesuffix("[]"), [{}])[0]
        table[name] = value
    return tables


def shown(settings, way, folder):
    """The value in force of the last of these settings, or what is wrong with them."""
    tables, words, variables = _tables(settings), [], {}
    (file := folder / "config.toml").write_text(tomlkit.dumps(tables) if way == "file" else "")
    for section, table in tables.items():
        for name, value in table.items():
            text = value if isinstance(value, str) else json.dumps(value)
            words += [f"--set={section}.{name}={text}"] * (way == "flag")
            if way == "variable":
                variables[f"EARSHOT_{section}_{name}".upper()] = text
    out = io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(io.StringIO()),
        contextlib.chdir(folder),
        patch.dict(os.environ, variables),
    ):
        status = main(["config", "show", "--json", f"--config={file}", *words])
    document = json.loads(out.getvalue())
    if status:
        return {"refused": document["error"]}
    value = document["settings"]
    for part in list(settings)[-1].replace("[]", ".1").split("."):
        value = value[part]
    return json.loads(json.dumps(value).replace(str(folder), "FOLDER"))
