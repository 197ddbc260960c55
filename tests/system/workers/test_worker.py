import errno
from contextlib import closing
from pathlib import Path

import pytest

from device.messages.errors import Fault, ServiceError
from device.system.workers.worker import Worker

CHILD = "tests.system.workers.echo_child"


def test_it_answers_without_seeing_keys_and_ends_when_closed(monkeypatch):
    monkeypatch.setenv("EARSHOT_LLM_API_KEY", "hidden")
    with closing(Worker("The child", CHILD)) as worker:
        head, body = worker.call({}, bytes(3_000_000), 60)
    assert len(body) == 3_000_000 and head["key"] is None
    assert not Path(f"/proc/{head['pid']}").exists()
    with pytest.raises(ServiceError, match="shut down"):
        worker.call({}, b"", 60)


@pytest.mark.parametrize(
    ("signal", "timeout_s", "fault"), [("SIGKILL", 60, Fault.CRASHED), ("SIGSTOP", 0.2, Fault.TIMEOUT)]
)
def test_a_child_that_dies_or_hangs_is_replaced(signal, timeout_s, fault):
    with closing(Worker("The child", CHILD)) as worker:
        first = worker.call({}, b"", 60)[0]["pid"]
        with pytest.raises(ServiceError) as failure:
            worker.call({"signal": signal}, b"", timeout_s)
        assert failure.value.fault == fault
        assert worker.call({}, b"", 60)[0]["pid"] != first


def test_a_child_that_cannot_load_says_why():
    with (
        closing(Worker("The child", CHILD, "bad model")) as worker,
        pytest.raises(ServiceError, match="bad model"),
    ):
        worker.start()


def test_a_board_with_no_memory_for_a_child_gives_a_fault_and_not_a_dead_thread(monkeypatch):
    def no_memory(*_, **__):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    with closing(Worker("The child", CHILD)) as worker:
        with monkeypatch.context() as patch, pytest.raises(ServiceError, match=r"did not start.*memory"):
            patch.setattr("subprocess.Popen", no_memory)
            worker.call({}, b"", 60)
        assert worker.call({}, b"a", 60)[1] == b"a"
