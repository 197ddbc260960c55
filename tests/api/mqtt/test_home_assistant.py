"""A real Home Assistant finds a real speaker."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.api.mqtt.support import Desk, Speaker
from tests.support.mosquitto import Mosquitto
from tests.support.room import Room

RELEASE = "2026.2.3"  # the last for Python 3.13


@pytest.fixture
def python():
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", f"earshot-tests/ha-{RELEASE}")
    if not (home / "complete").exists():
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba, to get Home Assistant's Python")
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", "python=3.13"], check=True
        )
        packages = (f"homeassistant=={RELEASE}", "paho-mqtt")
        subprocess.run([home / "bin/python", "-m", "pip", "install", "-q", *packages], check=True)
        (home / "complete").touch()
    return home / "bin/python"


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_it_finds_each_entity_and_can_use_it(python, defaults, tmp_path):
    with Mosquitto() as broker, Room() as room:
        desk = Desk(broker)
        Speaker(room, tmp_path, {"mqtt.url": broker.url, "device.name": "Snug"}).start()
        driver = Path(__file__).with_name("drive_home_assistant.py")
        done = subprocess.run(
            [python, "-I", driver, tmp_path, str(broker.port)], capture_output=True, text=True
        )
        assert done.returncode == 0 and "Error" not in done.stderr, done.stderr
    seen = json.loads(done.stdout)
    assert desk.heard.payloads("earshot/den/cmd")[-1]["args"] == {"text": seen["text"]}
    state, attributes = seen["states"]["binary_sensor.snug_problems"]
    assert (state, attributes["problems"], seen["states"]["sensor.snug_latency"][0]) == ("off", [], "unknown")
