"""Settings meant for speakers, checked as far as the manager's machine can."""

from collections.abc import Iterable, Iterator

from device.messages.errors import UsageError
from device.settings.convert import Converter, as_settings, nested
from device.settings.rules import violations
from device.settings.walk import Tables, dotted, merged


def checked(tables: Tables, source: str) -> Tables:
    """Names, types and bounds. Rules between keys depend on the device's other settings: it checks those."""
    return Converter(source).convert(tables)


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
        tables = merged(tables, checked(nested(key.strip(), text), source))
    return tables


def split_pairs(words: Iterable[str], example: str) -> Iterator[tuple[str, str]]:
    for word in words:
        key, equals, value = word.partition("=")
        if not equals or not key.strip():  # not quoted back: it may be a key that lost its name
            raise UsageError("A word is not of the form NAME=VALUE.", f"For example: {example}")
        yield key.strip(), value


def vet(tables: Tables) -> None:
    """A rule counts only if all its keys are given here: the speaker's own file may set the others."""
    given = dotted(tables)
    for breach in violations(as_settings(tables)):
        if all(".".join(key.split(".")[:2]) in given for key in breach.keys):
            raise UsageError(breach.cause, breach.fix)
