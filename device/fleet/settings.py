"""Settings meant for speakers, checked as far as the manager's machine can."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from device.messages.errors import UsageError
from device.settings.convert import MAX_DEPTH, Converter, Unquoted
from device.settings.rules import violations
from device.settings.schema import Settings

Tables = dict[str, Any]


def checked(tables: Tables, source: str) -> Tables:
    """Names, types and bounds. Rules between keys depend on the device's other settings: it checks those."""
    return Converter(source).convert(tables)


def merged(tables: Tables, over: Tables) -> Tables:
    both = dict(tables)
    for name, value in over.items():
        nested = isinstance(value, dict) and isinstance(both.get(name), dict)
        both[name] = merged(both[name], value) if nested else value
    return both


def without(tables: Tables, keys: Iterable[str]) -> Tables:
    """A copy that lacks these dotted keys, and any table that is then empty."""
    gone, rest = [key.partition(".") for key in keys], {}
    for name, value in tables.items():
        inner = [tail for head, _, tail in gone if head == name]
        if "" in inner:
            continue
        if not inner or not isinstance(value, dict):
            rest[name] = value
        elif left := without(value, inner):
            rest[name] = left
    return rest


def from_pairs(pairs: Iterable[tuple[str, str]], source: str) -> Tables:
    tables: Tables = {}
    for key, text in pairs:
        tree: Any = Unquoted(text)
        for name in reversed(key.strip().split(".", MAX_DEPTH)):
            tree = {name: tree}
        tables = merged(tables, checked(tree, source))
    return tables


def split_pairs(words: Iterable[str], example: str) -> Iterator[tuple[str, str]]:
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not key.strip():  # not quoted back: it may be a key that lost its name
            raise UsageError("A word is not of the form NAME=VALUE.", f"For example: {example}")
        yield key.strip(), value


def dotted(tables: Tables) -> dict[str, Any]:
    return {f"{section}.{key}": value for section, table in tables.items() for key, value in table.items()}


def by_section(values: dict[str, Any]) -> Tables:
    tables: Tables = {}
    for name, value in values.items():
        section, _, key = name.partition(".")
        tables.setdefault(section, {})[key] = value
    return tables


def vet(tables: Tables) -> None:
    """A rule counts only if all its keys are given here: the speaker's own file may set the others."""
    try:
        settings, given = msgspec.convert(tables, Settings), dotted(tables)
    except msgspec.ValidationError as error:
        raise UsageError(f"A setting is wrong: {error}.", "Correct it.") from None
    for breach in violations(settings):
        if all(".".join(key.split(".")[:2]) in given for key in breach.keys):
            raise UsageError(breach.cause, breach.fix)
