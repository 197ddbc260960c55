"""What tells a stuck child from a slow one, and a card from its number."""

import threading
import time
from contextlib import closing

import pytest

from device.audio import devices
from device.messages.errors import Fault, ServiceError
from device.system.workers.worker import Worker, running
from tests.audio.test_capture import Cards
from tests.support.room import until


@pytest.fixture
def watched():
    with closing(Worker("The child", "tests.system.workers.echo_child")) as worker:
        worker.start()
        over = threading.Event()

        def look():
            while not over.wait(0.1):
                worker.check(5)

        threading.Thread(target=look, daemon=True).start()
        yield worker
        over.set()
    assert worker not in running()


def test_a_child_asleep_over_a_request_is_replaced(watched):
    with pytest.raises(ServiceError) as failure:
        watched.call({"sleep_s": 100}, b"", 60)
    assert failure.value.fault == Fault.CRASHED
    assert until(lambda: "froze" in watched.problem, 60) and until(lambda: not watched.problem, 60)


def test_one_that_idles_or_computes_is_left_alone(watched):
    first = watched.call({"compute_s": 1}, b"", 60)[0]["pid"]
    time.sleep(1)
    assert watched.call({}, b"", 60)[0]["pid"] == first


def test_a_whole_name_finds_its_card_under_another_number():
    card = Cards("Jabra 410: USB Audio (hw:3,0)", 1, 16_000)
    assert devices.find(card, "input", "Jabra 410: USB Audio (hw:2,0)").name.endswith("(hw:3,0)")
