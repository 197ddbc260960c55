"""Loads a model in Ollama and keeps it loaded.

Ollama abandons a load when the client hangs up, and its OpenAI route ignores `keep_alive`. So the load is
a request of its own to /api/generate, which no turn can cancel.
"""

import logging
import re
import threading
import time
from contextlib import closing
from dataclasses import replace

from device.messages.errors import Cancelled, ServiceError
from device.settings.schema import NetworkSettings
from device.system.net.endpoint import Endpoint
from device.system.net.http import MAX_ERROR_BYTES, HttpPool
from device.system.workers.threads import Cancel, start_thread

log = logging.getLogger(__name__)

PORT = 11434
LOAD_S = 300.0  # Ollama's own limit on a load
RENEW_S = 240.0  # a chat request may set the time back to Ollama's five minutes
KEEP_ALIVE = "10m"  # so the memory is freed once no speaker wants the model


class OllamaLoader:
    """Asks for the model when first warmed, and again on a timer until it is closed."""

    def __init__(self, endpoint: Endpoint, model: str, network: NetworkSettings) -> None:
        self._endpoint = replace(endpoint, path=re.sub(r"/v1/*$", "", endpoint.path))
        self._model, self._network = model, network
        self._closing, self._due = Cancel(), threading.Event()
        self._starting = threading.Lock()
        self._failed = False

    def warm(self) -> None:
        if self._network.keep_warm and self._starting.acquire(blocking=False):
            start_thread("llm-load", self._keep)
        elif self._failed:
            self._due.set()

    def load(self, timeout_s: float) -> None:
        """Blocks until the model is loaded. A failure is left for the chat request to report."""
        request, deadline = {"model": self._model, "keep_alive": KEEP_ALIVE}, time.monotonic() + timeout_s
        self._failed = False
        try:
            with (
                closing(HttpPool(self._endpoint, self._network)) as pool,
                pool.post("/api/generate", request, self._closing, deadline) as reply,
            ):
                reply.read_up_to(MAX_ERROR_BYTES, deadline)
        except (ServiceError, Cancelled) as error:
            self._failed = True
            log.debug("Ollama did not load the model. %s", error)

    def close(self) -> None:
        self._closing.fire()
        self._due.set()

    def _keep(self) -> None:
        while not self._closing.fired:
            self.load(LOAD_S)
            self._due.wait(RENEW_S)
            self._due.clear()
