"""What a check is, and how many run at once within one deadline.

A check is a function that says what it found, or raises Skip, Warn or any other EarshotError.
"""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar

from device.messages.errors import EarshotError, ServiceError
from device.system.workers.threads import in_background

log = logging.getLogger(__name__)

T = TypeVar("T")
Probe = Callable[[], str]
TIMEOUT_S = 13.0  # leaves two of the promised fifteen for starting and printing


@dataclass(frozen=True)
class Check:
    """The result of one check."""

    name: str
    status: Literal["ok", "warn", "fail", "skip"]
    detail: str
    fix: str = ""
    code: str = ""  # the kind of fault, for scripts


class Skip(Exception):
    """Raised by a check that does not apply."""


class Fail(EarshotError):
    """Raised by a check that fails."""

    def __init__(self, code: str, cause: str, fix: str) -> None:
        super().__init__(cause, fix, code)


class Warn(Fail):
    """Raised by a check that passes with a warning."""


def attempt(name: str, probe: Probe) -> Check:
    """Runs one check on this thread. Never raises."""
    try:
        return Check(name, "ok", probe())
    except Skip as skip:
        return Check(name, "skip", str(skip))
    except Fail as error:
        return Check(name, "warn" if isinstance(error, Warn) else "fail", error.cause, error.fix, error.code)
    except EarshotError as error:
        fix = error.fix or "Check this part's settings with `earshot config show`."
        code = error.fault.value if isinstance(error, ServiceError) else "error"
        return Check(name, "fail", error.cause, fix, code)
    except Exception as error:  # one broken check must not hide the others
        log.debug("The check %s broke", name, exc_info=True)
        cause = f"The check itself broke ({type(error).__name__}: {str(error)[:200]})."
        return Check(name, "fail", cause, "Send the archive from `earshot bundle` to support.", "broken")


def once(work: Callable[[], T]) -> Callable[[], T]:
    """Caches a result that several checks share. The first caller starts the work."""
    lock, started = threading.Lock(), list[Future[T]]()

    def result() -> T:
        with lock:
            if not started:
                started.append(in_background(work))
        return started[0].result()

    return result


def run_all(probes: Mapping[str, Probe], deadline: float) -> list[Check]:
    """In the order given. A check that is still running at `deadline` fails, and is left behind."""
    began = time.monotonic()
    futures = {name: in_background(partial(attempt, name, probe)) for name, probe in probes.items()}
    wait(futures.values(), deadline - began)
    late = f"No answer in {time.monotonic() - began:.1f} s."
    fix = "If it is a service, check its address and the network. If not, look for a busy process in `top`."
    if deadline <= began:
        late = f"Not tried: the doctor was {began - deadline:.0f} s past its time limit when it came to this."
        fix = "The machine is very slow. Look for a busy process in `top`, and for swapping in `free -m`."
    return [
        future.result() if future.done() else Check(name, "fail", late, fix, "timeout")
        for name, future in futures.items()
    ]
