"""A trial login at the MQTT broker, for the doctor and for `earshot setup`."""

import os
import queue

from device.messages.errors import EarshotError
from device.settings.schema import Settings
from device.system.mqtt.client import CHECK_ADDRESS, MqttClient

PROBE_TIMEOUT_S = 5.0


def probe_broker(settings: Settings) -> None:
    """Log in and leave, under an id of its own and with no will, so a running daemon notices nothing."""
    if not settings.mqtt.url:
        raise EarshotError("MQTT is off.", "Set mqtt.url.")
    outcomes: queue.SimpleQueue[EarshotError | None] = queue.SimpleQueue()
    session = MqttClient(settings.mqtt, f"earshot-probe-{os.urandom(4).hex()}", outcomes.put)
    session.start()
    try:
        failure = outcomes.get(timeout=PROBE_TIMEOUT_S)
    except queue.Empty:
        failure = EarshotError(f"{session.name} did not answer within {PROBE_TIMEOUT_S:g} s.", CHECK_ADDRESS)
    finally:
        session.close()
    if failure:
        raise failure
