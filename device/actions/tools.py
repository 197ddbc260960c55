"""An action as an LLM's tool, in OpenAI's form."""

from typing import Any

import msgspec

from device.actions.base import NO_TOOL_FIELD, Action


def _property(field: dict[str, Any]) -> dict[str, Any]:
    field = next((kind for kind in field.get("anyOf", ()) if kind.get("type") != "null"), field)
    if "enum" in field:  # some servers refuse a property that has no type, or an empty choice
        return {"type": "string", "enum": [choice for choice in field["enum"] if choice]}
    return {key: value for key, value in field.items() if key != "default"}


def _parameters(action: Action[Any, Any]) -> dict[str, Any]:
    _, components = msgspec.json.schema_components([action.arguments])
    schema = components[action.arguments.__name__]
    properties = {
        name: _property(field) for name, field in schema["properties"].items() if NO_TOOL_FIELD not in field
    }
    required = {"required": schema["required"]} if schema.get("required") else {}
    return {"type": "object", "properties": properties, **required}


def as_tool(action: Action[Any, Any]) -> dict[str, Any]:
    function = {"name": action.name, "description": action.description, "parameters": _parameters(action)}
    return {"type": "function", "function": function}
