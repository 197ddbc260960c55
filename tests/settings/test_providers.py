"""A provider is one file and one row."""

from importlib import import_module

import pytest
from msgspec.structs import fields

from device.settings.providers import STAGES
from device.settings.schema import Settings
from device.setup.steps import STEPS

BUILT_IN = ("local", "piper", "none", "homeassistant")
ROWS = [
    (stage, name, row)
    for stage, table in STAGES.items()
    for name, row in table.items()
    if name not in BUILT_IN
]


@pytest.mark.parametrize(("stage", "name", "row"), ROWS, ids=[f"{stage}-{name}" for stage, name, _ in ROWS])
def test_a_row_names_what_exists(stage, name, row):
    asks = set(row.asks.split())
    assert asks <= {field.name for field in fields(getattr(Settings(), stage))}
    assert {f"{stage}.{key}" for key in asks} <= {question.key for question in STEPS[stage]}
    if stage != "llm":
        assert callable(getattr(import_module(f"device.{stage}.providers.{name}"), row.maker))
