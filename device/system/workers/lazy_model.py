"""A local model that is neither built nor loaded until it is wanted."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from device.messages.errors import EarshotError, Fault, ServiceError
from device.system.workers.threads import start_thread

log = logging.getLogger(__name__)


class Loadable(Protocol):
    def start(self) -> None: ...

    def close(self) -> None: ...


M = TypeVar("M", bound=Loadable)


class LazyModel(Generic[M]):
    def __init__(self, build: Callable[[], M]) -> None:
        self._build = build
        self._lock = threading.Lock()
        self._model: M | None = None
        self._loaded: M | None = None
        self._closed = False

    @property
    def cold(self) -> bool:
        return self._model is None or self._loaded is not self._model

    def get(self) -> M:
        """Returns at once, while it loads. Raises ServiceError if its files are not on the disk."""
        with self._lock:
            if self._closed:
                raise ServiceError(Fault.CRASHED, "The local model has been shut down.")
            if not self._model:
                try:
                    self._model = self._build()
                except EarshotError as error:
                    raise ServiceError(Fault.CRASHED, error.cause, error.fix) from None
                start_thread("load", self._load, self._model)
            return self._model

    def unload(self) -> None:
        """Never blocks."""
        with self._lock:
            model, self._model = self._model, None
        if model:
            start_thread("unload", model.close)

    def close(self) -> None:
        with self._lock:
            self._closed, model = True, self._model
        if model:
            model.close()

    def _load(self, model: M) -> None:
        try:
            model.start()
        except ServiceError as error:
            log.debug("%s", error)  # whoever uses it meets the same failure
        if model is self._model and not self._closed:
            self._loaded = model
        else:  # it was closed before it had a process to end
            model.close()
