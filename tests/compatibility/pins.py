"""What release 340e492 offered and stored, and how another release is compared with it.

An offer is a table of names and values. record.py wrote all of 340e492/, which is never edited.
"""

import hashlib
import json
from pathlib import Path

FOLDER = Path(__file__).with_name("340e492")
_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def _kept(name, old, offer):
    last, new = name.rpartition(" ")[2], offer.get(name)
    if last in _FLOORS + _CEILINGS:
        return new is None or (new <= old if last in _FLOORS else new >= old)
    if last == "choices":  # with no list, anything goes
        return new is None or set(new) >= set(old)
    if name not in offer:
        return False
    if last == "needs":
        return set(new) <= set(old)
    if last == "has":
        return set(new) >= set(old)
    if last == "order":
        return new[: len(old)] == old
    return old is None or new is None or new == old


def lost(old, offer):
    """What is gone or narrower. An offer may grow: more names and choices, wider bounds, fewer needs."""
    return [
        f"{name}: was {value!r}, is {offer.get(name, 'gone')!r}"
        for name, value in old.items()
        if not _kept(name, value, offer)
    ]


def fields(name, value):
    """Each field of a JSON value, with its type; None for a null."""
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
    found = {name: kinds.get(type(value))}
    if isinstance(value, dict):
        for key, inner in value.items():
            found |= fields(f"{name}.{key}", inner)
    for inner in value if isinstance(value, list) else ():
        found |= {key: kind or found.get(key) for key, kind in fields(f"{name}[]", inner).items()}
    return found


def schema_fields(name, schema, definitions, incoming):
    """The same for a JSON Schema. What comes in has bounds and required fields too."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    found = {}
    for option in schema.get("anyOf", ()):
        types = found.get(f"{name} type has", [])
        found |= schema_fields(name, option, definitions, incoming)
        found[f"{name} type has"] = types + found[f"{name} type has"]
    found.setdefault(f"{name} type has", [schema["type"]] if "type" in schema else [])
    if "enum" in schema:
        found[f"{name} choices"] = schema["enum"]
    if incoming:
        found |= {f"{name} {limit}": schema[limit] for limit in _FLOORS + _CEILINGS if limit in schema}
    if "properties" in schema:
        found[f"{name} {'needs' if incoming else 'always has'}"] = schema.get("required", [])
    inside = {f".{key}": inner for key, inner in schema.get("properties", {}).items()}
    inside |= {"[]": schema.get("items"), ".*": schema.get("additionalProperties")}
    for suffix, inner in inside.items():
        if isinstance(inner, dict):
            found |= schema_fields(name + suffix, inner, definitions, incoming)
    return found
