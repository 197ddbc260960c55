"""What Home Assistant needs to find a speaker: one retained message for the device and its entities."""

from typing import Any

from device import __version__
from device.settings.schema import DeviceSettings
from device.system.mqtt.messages import node_id, topic


def _command(action: str, name: str, value: str) -> str:
    """`to_json` escapes the value. The time is the id, since a repeated id would not run."""
    fields = f"'id': 'ha-' ~ now().timestamp(), 'action': '{action}', 'args': {{'{name}': {value}}}"
    return f"{{{{ {{{fields} }} | to_json }}}}"


def discovery(device: DeviceSettings) -> dict[str, Any]:
    health, cmd, node = topic(device.id, "health"), topic(device.id, "cmd"), node_id(device.id)
    entities: dict[str, dict[str, Any]] = {
        "volume": {
            "platform": "number",
            "icon": "mdi:volume-high",
            "min": 0,
            "max": 100,
            "unit_of_measurement": "%",
            "state_topic": health,
            "value_template": "{{ value_json.volume }}",
            "command_topic": cmd,
            "command_template": _command("set_volume", "level", "value | int"),
        },
        "mute": {
            "platform": "switch",
            "icon": "mdi:microphone-off",
            "state_topic": health,
            "value_template": "{{ 'ON' if value_json.muted else 'OFF' }}",
            "command_topic": cmd,
            "command_template": _command("mute", "on", "value == 'ON'"),
            "qos": 1,  # so that the broker holds it while the speaker restarts
        },
        "say": {
            "platform": "notify",
            "command_topic": cmd,
            "command_template": _command("say", "text", "value | string"),
        },
        "state": {"platform": "sensor", "icon": "mdi:speaker", "state_topic": topic(device.id, "state")},
        "latency": {
            "platform": "sensor",
            "entity_category": "diagnostic",
            "device_class": "duration",
            "state_class": "measurement",
            "unit_of_measurement": "ms",
            "state_topic": health,
            "value_template": "{{ value_json.latency_ms.p95 }}",
        },
        "problems": {
            "platform": "binary_sensor",
            "entity_category": "diagnostic",
            "device_class": "problem",
            "state_topic": health,
            "value_template": "{{ 'OFF' if value_json.ok else 'ON' }}",
            "json_attributes_topic": health,
            "json_attributes_template": "{{ {'problems': value_json.problems} | to_json }}",
        },
    }
    return {
        "device": {
            "identifiers": [f"earshot-{node}"],
            "name": device.name or device.id,
            "model": "Earshot",
            "sw_version": __version__,
        },
        "origin": {"name": "Earshot", "sw_version": __version__},
        "availability_topic": topic(device.id, "status"),
        "components": {
            name: {"name": name.capitalize(), "unique_id": f"earshot-{node}-{name}", **entity}
            for name, entity in entities.items()
        },
    }
