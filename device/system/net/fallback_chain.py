"""Which of a stage's providers to use. One that fails is skipped until a probe succeeds.

While all are healthy there is no thread, timer or request here.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import inf
from typing import Generic, TypeVar

from device.messages.bounds import pause_s
from device.messages.errors import Cancelled, EarshotError, Fault, ServiceError
from device.system.workers.threads import start_thread

log = logging.getLogger(__name__)

T = TypeVar("T")

# The pause before the first probe, and the longest. Only the owner can fix a key or add credit.
USUAL_PAUSES_S = (5.0, 120.0)
PAUSES_S = {
    Fault.RATE_LIMITED: (20.0, 300.0),
    Fault.KEY_REFUSED: (60.0, 900.0),
    Fault.NO_CREDIT: (60.0, 900.0),
}
MISSES, OUT_OF = 3, 5  # of the latency budget
SETTLED_S = 600.0  # healthy for this long, and its earlier failures no longer count
BUDGET_SHARE = 0.75  # of the wait before giving up
GAP_SHARE = 0.8  # of `chunk_timeout_s`, so as to give up before the turn does


@dataclass(frozen=True)
class FallbackLimits:
    """How slow a provider may be."""

    give_up_s: float = inf  # for a first result, if another provider could take over
    budget_s: float = inf

    @classmethod
    def of(cls, budget_ms: int, share_s: float | None) -> "FallbackLimits":
        """`share_s` is its part of the turn's time. None says that it may have all of it."""
        if share_s is None:
            return cls(inf, budget_ms / 1000 or inf)
        budget_s = budget_ms / 1000 or share_s * BUDGET_SHARE
        return cls(max(share_s, budget_s / BUDGET_SHARE), budget_s)


class Provider(Generic[T]):
    """One configured service and its health. `probe` returns a latency in seconds, or raises."""

    def __init__(
        self,
        service: T,
        name: str,
        section: str,
        probe: Callable[[], float],
        limits: FallbackLimits,
        last_resort: bool = False,
    ) -> None:
        self.service, self.name, self.section, self.limits = service, name, section, limits
        self.error: ServiceError | None = None
        self.slow = False  # the error is only that it keeps missing its budget
        self.failed_at = -inf
        self._probe, self._last_resort = probe, last_resort
        self._changed = threading.Condition()
        self._misses: deque[bool] = deque(maxlen=OUT_OF)
        self._failures = 0  # since it last served a turn. A probe does not count, or it could flap
        self._due = inf
        self._watchers: list[Callable[[], None]] = []
        self._probing = self._closed = False

    def __str__(self) -> str:
        return f"{self.section} ({self.name})"

    @property
    def broken(self) -> bool:
        return self.error is not None and not self.slow

    @property
    def rank(self) -> tuple[int, int]:
        """Lower is better. The order is: healthy, slow, last resort, then broken by number of failures."""
        if self.broken:
            return 3, self._failures
        return 2 if self._last_resort else int(self.slow), 0

    def watch(self, on_change: Callable[[], None]) -> None:
        """Only a provider that is watched gets probed."""
        self._watchers.append(on_change)

    def failed(self, error: ServiceError, slow: bool = False) -> None:
        with self._changed:
            if self._closed:
                return
            old, now = self.error, time.monotonic()
            if not old and now - self.failed_at > SETTLED_S:
                self._failures = 0
            news = not old or (old.fault, self.slow) != (error.fault, slow)
            self.error, self.slow, self.failed_at = error, slow, now
            self._due = now + pause_s(self._failures, *PAUSES_S.get(error.fault, USUAL_PAUSES_S), least=0.5)
            self._failures += 1
            self._changed.notify_all()
            if self._watchers and not self._probing:
                self._probing = True
                start_thread("probe", self._probe_until_healthy)
        if news:
            log.warning("%s: %s", self, error)
        self._notify()

    def served(self, latency_s: float | None = None) -> None:
        """Record a success in a real turn."""
        if latency_s is None or not self.took(latency_s):
            self._failures = 0
            self.recover()
        elif self.broken:
            self.recover()

    def took(self, latency_s: float) -> bool:
        """Record a latency, and return whether it missed the budget."""
        with self._changed:
            self._misses.append(missed := latency_s > self.limits.budget_s)
            too_many = missed and sum(self._misses) >= MISSES
        if too_many:
            self.failed(self._too_slow(latency_s), slow=True)
        return missed

    def recover(self) -> None:
        with self._changed:
            if not self.error:
                return
            self.error, self.slow = None, False
            self._misses.clear()
            self._changed.notify_all()
        log.info("%s works again", self)
        self._notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _notify(self) -> None:
        for on_change in self._watchers:
            on_change()

    def _too_slow(self, latency_s: float) -> ServiceError:
        budget_ms = self.limits.budget_s * 1000
        cause = f"It keeps missing its budget of {budget_ms:.0f} ms, last with {latency_s * 1000:.0f} ms."
        fix = f"Check the service's load, or raise {self.section}.latency_budget_ms."
        return ServiceError(Fault.TIMEOUT, cause, fix)

    def _probe_until_healthy(self) -> None:
        while self._wait_until_due():
            try:
                latency_s = self._probe()
            except Cancelled:
                self._due = inf
            except ServiceError as error:
                self.failed(error)
            except EarshotError as error:
                self.failed(ServiceError(Fault.CRASHED, error.cause, error.fix))
            except Exception:  # an uncaught one would stop the daemon
                log.exception("The probe of %s crashed", self)
                self.failed(ServiceError(Fault.CRASHED, "Its probe crashed.", "Run `earshot doctor`."))
            else:
                if latency_s > self.limits.budget_s:
                    self.failed(self._too_slow(latency_s), slow=True)
                else:
                    self.recover()

    def _wait_until_due(self) -> bool:
        with self._changed:
            while self.error and not self._closed:
                if (left_s := self._due - time.monotonic()) <= 0:
                    return True
                self._changed.wait(min(left_s, threading.TIMEOUT_MAX))
            self._probing = False
            return False


class FallbackChain(Generic[T]):
    """A stage's providers, in the order of the settings."""

    def __init__(self, providers: Iterable[Provider[T]]) -> None:
        self.all = tuple(providers)
        self.first = self.all[0]

    @property
    def best(self) -> Provider[T]:
        return min(self.all, key=lambda provider: provider.rank) if self.first.error else self.first

    def after(self, tried: Iterable[Provider[T]]) -> Provider[T] | None:
        """The next to try. A failing one comes last, which is still better than none."""
        left = [provider for provider in self.all if provider not in tried]
        return min(left, key=lambda provider: provider.rank, default=None)

    def in_turn(self) -> Iterator[tuple[Provider[T], bool]]:
        """Each one once, and whether a working fallback remains."""
        tried: list[Provider[T]] = []
        provider: Provider[T] | None = self.best
        while provider:
            tried.append(provider)
            yield provider, any(other not in tried and not other.broken for other in self.all)
            provider = self.after(tried)

    @property
    def settled(self) -> bool:
        """Whether the first has been healthy for so long that the others may free their memory."""
        return not self.first.error and time.monotonic() - self.first.failed_at > SETTLED_S

    def close(self) -> None:
        for provider in self.all:
            provider.close()
