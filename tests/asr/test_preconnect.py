"""The stream that waits for the next turn."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

from device.asr.preconnect import PreconnectedStream
from device.asr.providers.doubao import DoubaoRecogniser
from device.system.workers.threads import RestartableThread
from tests.system.net.support import WAIT_S


def test_a_turn_does_not_wait_for_a_handshake_whose_thread_broke(monkeypatch):
    opening = threading.Event()

    def broken():
        opening.set()
        raise MemoryError

    monkeypatch.setattr(RestartableThread, "may_restart", lambda *_: True)
    monkeypatch.setattr("device.asr.preconnect.UNUSED_S", 600)
    recogniser = SimpleNamespace(capabilities=DoubaoRecogniser.capabilities, open=broken)
    with ThreadPoolExecutor() as threads, closing(PreconnectedStream(recogniser, print)) as preconnected:
        preconnected.start(0)
        preconnected.prepare()
        assert opening.wait(WAIT_S)
        assert threads.submit(preconnected.take, 2 * WAIT_S).result(WAIT_S) is None
