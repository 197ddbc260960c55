"""Writes docs/schemas/ from the messages' types: python -m tools.schemas"""

import json
from pathlib import Path
from typing import Any

import msgspec

from device.system.mqtt.messages import MESSAGES

FOLDER = Path(__file__).resolve().parents[1] / "docs/schemas"


def schemas() -> dict[str, dict[str, Any]]:
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    made = {f"{name}.json": draft | msgspec.json.schema(kind) for name, kind in MESSAGES.items()}
    result: dict[str, dict[str, Any]] = json.loads(json.dumps(made))
    return result


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, schema in schemas().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=1) + "\n")
