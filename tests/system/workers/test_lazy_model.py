import threading
from types import SimpleNamespace

from device.system.workers.lazy_model import LazyModel
from tests.support.room import until


def test_warming_and_unloading_never_wait_for_a_slow_disk():
    reading, disk = threading.Event(), threading.Event()

    def build():
        reading.set()
        assert disk.wait(30)
        return SimpleNamespace(start=lambda: None, close=lambda: None)

    model = LazyModel(build)
    model.warm()
    assert reading.wait(30)
    model.warm()
    model.unload()
    assert model.cold
    disk.set()
    assert until(lambda: not model.cold, 30)
