"""Runs in Home Assistant's own environment: finds the speaker, uses its entities, and prints their states."""

import asyncio
import json
import sys
from pathlib import Path

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.setup import async_setup_component

TEXT = 'Say "hi" {{ 1 }} \\ to 小明'


async def main(folder, port):
    Path(folder, "configuration.yaml").touch()
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.config.components.update({"http", "file_upload", "websocket_api", "repairs"})  # no web server
    await hass.async_start()
    assert await async_setup_component(hass, "mqtt", {})
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    await hass.config_entries.flow.async_configure(flow["flow_id"], {"broker": "127.0.0.1", "port": port})

    async def until(entity, state):
        async with asyncio.timeout(60):
            while getattr(hass.states.get(entity), "state", None) != state:
                await asyncio.sleep(0.05)

    async def call(entity, service, **data):
        await hass.services.async_call(entity.split(".")[0], service, {"entity_id": entity, **data}, True)

    await until("number.snug_volume", "80")
    await call("number.snug_volume", "set_value", value=35)
    await until("number.snug_volume", "35")
    for state in ("on", "off"):
        await call("switch.snug_mute", f"turn_{state}")
        await until("switch.snug_mute", state)
    await call("notify.snug_say", "send_message", message=TEXT)
    await until("sensor.snug_state", "speaking")
    states = {one.entity_id: [one.state, dict(one.attributes)] for one in hass.states.async_all()}
    print(json.dumps({"states": states, "text": TEXT}, default=str), flush=True)
    await hass.async_stop(force=True)


asyncio.run(main(sys.argv[1], int(sys.argv[2])))
