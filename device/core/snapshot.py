"""The core's state as plain data, so that a trace can begin at any step.

It walks attributes, so a new one needs no line here. What a snapshot lacks keeps its default.
"""

import itertools
import sys
from collections import deque
from enum import Enum
from math import isfinite
from typing import Any

from msgspec import Struct, structs

from device.core.conversation import Conversation
from device.core.policy import Policy

_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, deque, set, frozenset)}
_OWN = ("device.core.", "device.messages.")
# The names in version 1 of the trace format, where the code's differ.
_STORED = {
    "AudioFocus": "Floor",
    "_focus": "_floor",
    "_speculative": "_guess",
    "speculated_at_ms": "guessed_at_ms",
    "local_only": "guarded",
    "was_local_only": "was_guarded",
    "background_talk": "crowded",
}
_IN_CODE = {stored: name for name, stored in _STORED.items()}


def snapshot(core: Conversation) -> Any:
    seen: dict[int, int] = {}

    def walk(value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and isfinite(value)):
            return value
        name = _STORED.get(kind.__name__, kind.__name__)
        if kind is float:
            return [name, str(value)]
        if kind is Policy:
            return [name, None]
        if isinstance(value, Enum):
            return [name, value.value]
        if name in _COLLECTIONS:
            return [name, [walk(item) for item in value], getattr(value, "maxlen", None)]
        if kind is dict:
            return [name, [[walk(key), walk(item)] for key, item in value.items()]]
        if isinstance(value, Struct):
            return [name, fields(structs.asdict(value))]
        if id(value) in seen:
            return ["same", seen[id(value)]]
        number = seen[id(value)] = len(seen)
        if kind is itertools.count:
            return [name, int(repr(value)[6:-1]), number]
        return [name, fields(vars(value)), number]

    def fields(values: dict[str, Any]) -> dict[str, Any]:
        return {_STORED.get(key, key): walk(item) for key, item in values.items()}

    return walk(core)


def restore(data: Any, policy: Policy) -> Conversation:
    """Makes only the core's own classes. What is no snapshot raises some Exception."""
    classes = {
        name: kind
        for module in [module for name, module in list(sys.modules.items()) if name.startswith(_OWN)]
        for name, kind in vars(module).items()
        if isinstance(kind, type) and kind.__module__.startswith(_OWN)
    }
    made: dict[int, Any] = {}

    def build(value: Any, fresh: Any = None) -> Any:
        if not isinstance(value, list):
            return value
        name, content = value[:2]
        match name:
            case "float":
                return float(content)
            case "Policy":
                return policy
            case "same":
                return made[content]
            case "count":
                return made.setdefault(value[2], itertools.count(content))
            case "dict":
                return {build(key): build(item) for key, item in content}
            case "deque":
                return deque(map(build, content), value[2])
        if name in _COLLECTIONS:
            return _COLLECTIONS[name](map(build, content))
        kind: Any = classes[_IN_CODE.get(name) or name]
        if issubclass(kind, Enum):
            return kind(content)
        content = {_IN_CODE.get(key, key): item for key, item in content.items()}
        if issubclass(kind, Struct):
            known = {key: build(item) for key, item in content.items() if key in kind.__struct_fields__}
            return kind(**known)
        one = made[value[2]] = fresh if type(fresh) is kind else object.__new__(kind)
        for key, item in content.items():
            vars(one)[key] = build(item, vars(one).get(key))
        return one

    core = Conversation(policy, 0.0)
    built: object = build(data, core)
    if built is not core:
        raise ValueError("not a snapshot")
    return core
