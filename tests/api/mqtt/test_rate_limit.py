from types import SimpleNamespace

import pytest

from device.api.mqtt import link
from device.messages import bounds
from device.settings.schema import Settings


@pytest.mark.parametrize(("size", "seconds"), [(100, 1), (64 << 10, 33), (4 << 20, 199)])
def test_large_messages_are_read_more_slowly(monkeypatch, size, seconds):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda wait_s: setattr(clock, "now", clock.now + wait_s + 1e-6)
    monkeypatch.setattr(bounds, "time", clock)
    reader, message = link.MqttLink(Settings(), int), SimpleNamespace(topic="any", payload=bytes(size))
    for _ in range(200):
        reader._received(message, late=False)
    assert clock.now == pytest.approx(seconds, abs=0.01)
