"""The conventions for public classes, from docs/contributing.md."""

import ast
from collections import Counter
from pathlib import Path

import device
from device.actions.registry import all_actions

CLASSES = [
    node
    for path in Path(device.__file__).parent.rglob("*.py")
    for node in ast.parse(path.read_text()).body
    if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
]


def test_each_has_a_docstring():
    # An action's arguments have none, since it would go to the LLM with every request.
    arguments = {kind.__name__ for action in all_actions() for kind in action.arguments.__mro__}
    bare = {node.name for node in CLASSES if not ast.get_docstring(node)}
    assert CLASSES and not bare - arguments


def test_no_two_share_a_name():
    assert [name for name, count in Counter(node.name for node in CLASSES).items() if count > 1] == []
