"""Supervised child processes."""

import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import device
from device.messages.bounds import pause_s
from device.messages.errors import Fault, ServiceError
from device.system.workers import protocol
from device.system.workers.threads import start_thread

log = logging.getLogger(__name__)

LOAD_TIMEOUT_S = 120.0
FIRST_BACKOFF_S, LONGEST_BACKOFF_S = 0.5, 60.0
SETTLED_S = 60.0  # a child that lived this long is replaced without backing off
FIX = "Run `earshot doctor`; `earshot models pull` repairs a damaged model."

_running: set["Worker"] = set()
_TICKS_PER_S = os.sysconf("SC_CLK_TCK")


class KernelTask(NamedTuple):
    """What the kernel says of a thread or process."""

    held_up: bool  # it is runnable, or waiting for the disk
    used_s: float


def task_state(pid: int | str, thread: int | None = None) -> KernelTask | None:
    """Without `thread`, for all its threads together. None once it has exited."""
    held_up, ticks = False, None
    with suppress(OSError):
        for name in [thread] if thread else os.listdir(f"/proc/{pid}/task"):
            fields = Path(f"/proc/{pid}/task/{name}/stat").read_bytes().rpartition(b")")[2].split()
            held_up |= fields[0] in b"RD"
            ticks = (ticks or 0) + int(fields[11]) + int(fields[12])
    return None if ticks is None else KernelTask(held_up, ticks / _TICKS_PER_S)


def running() -> tuple["Worker", ...]:
    """The workers that have loaded once and are not closed."""
    return tuple(_running)


def child_environment() -> dict[str, str]:
    """Without Earshot's variables, which may hold keys, and with this package on the path."""
    env = {key: value for key, value in os.environ.items() if not key.startswith("EARSHOT_")}
    paths = (str(Path(device.__file__).parents[1]), env.get("PYTHONPATH"))
    return env | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def _spawn(argv: list[str], link: socket.socket) -> subprocess.Popen[bytes]:
    """Its own process group keeps Ctrl-C for the daemon alone."""
    env = child_environment() | {"OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen(
        argv, stdin=link.fileno(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env, process_group=0
    )


class Worker:
    """A child process that answers one request at a time, and is restarted when it dies or hangs."""

    def __init__(self, name: str, module: str, *arguments: str) -> None:
        self._name = name
        self._argv = [sys.executable, "-P", "-m", module, *arguments]
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None
        self._link: socket.socket | None = None
        self._failures = 0
        self._calls, self._calling = 0, False
        self._seen: tuple[int, float] | None = None
        self._misses = 0
        self._why = ""  # the reason for killing it
        self.problem = ""  # set from its exit until its replacement has loaded

    def start(self) -> None:
        """Return once the model is loaded."""
        with self._lock:
            self._linked()

    def call(self, head: dict[str, Any], body: bytes, timeout_s: float) -> protocol.Message:
        with self._lock:
            link = self._linked()
            try:
                self._calls, self._calling = self._calls + 1, True
                link.settimeout(timeout_s)
                protocol.send(link, head, body)
                answer = protocol.receive(link)
            except TimeoutError:
                self._kill()
                raise ServiceError(Fault.TIMEOUT, f"{self._name} hung for {timeout_s:.0f} s.", FIX) from None
            except (OSError, EOFError):
                self._kill()
                raise ServiceError(Fault.CRASHED, f"{self._name} stopped working.", FIX) from None
            finally:
                self._calling = False
            self._failures = 0
            return answer

    def close(self) -> None:
        self._closed.set()
        _running.discard(self)
        self._kill()

    def check(self, most_misses: int) -> bool:
        """Kills a child found frozen that many times in a row. Returns whether it may be frozen."""
        process = self._process
        self._misses = self._misses + 1 if process and self._frozen(process.pid) else 0
        if process and self._misses >= most_misses:
            self._misses, self._why = 0, "froze"
            process.kill()
        return self._misses > 0

    def _frozen(self, pid: int) -> bool:
        """Stopped, or asleep over a request. One that computes, or waits for a processor, is only slow."""
        with suppress(ChildProcessError):
            if os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT):
                return True
        seen, task = self._seen, task_state(pid) if self._calling else None
        self._seen = (self._calls, task.used_s) if task and not task.held_up else None
        return self._seen is not None and seen in (None, self._seen)

    def _linked(self) -> socket.socket:
        if self._process and self._link and self._process.poll() is None:
            return self._link
        if self._closed.is_set():
            raise ServiceError(Fault.CRASHED, f"{self._name} has been shut down.")
        if self._link:
            self._link.close()
            self.problem = self.problem or f"{self._name} has ended, and is being started again."
        try:
            self._link, theirs = socket.socketpair()
            with theirs:
                process = self._process = _spawn(self._argv, theirs)
        except OSError as error:  # no memory, or no descriptor, is left
            raise ServiceError(
                Fault.CRASHED, f"{self._name} did not start ({error.strerror}).", FIX
            ) from None
        said: deque[str] = deque(maxlen=1)
        loaded, ended = threading.Event(), threading.Event()
        start_thread("worker", self._watch, process, said, loaded, ended)
        try:
            self._link.settimeout(LOAD_TIMEOUT_S)
            protocol.receive(self._link)
        except (OSError, EOFError):
            self._kill()
            ended.wait(1)
            why = said[0] if said else f"exit status {process.returncode}"
            raise ServiceError(Fault.CRASHED, f"{self._name} did not load ({why}).", FIX) from None
        loaded.set()
        self.problem = ""
        _running.add(self)
        if self._closed.is_set():  # while it loaded
            self.close()
        return self._link

    def _watch(
        self,
        process: subprocess.Popen[bytes],
        said: deque[str],
        loaded: threading.Event,
        ended: threading.Event,
    ) -> None:
        """Keeps the child's last line of output, and restarts it before the next turn needs it."""
        born = time.monotonic()
        assert process.stdout
        with process.stdout as output:
            while line := output.readline(300):
                said.append(line.decode(errors="replace").strip())
        process.wait()
        ended.set()
        if not loaded.is_set() or self._closed.is_set():
            return
        why, self._why = self._why or f"ended with status {process.returncode}", ""
        log.warning("%s %s; starting it again", self._name, why)
        if self._process is process:
            self.problem = f"{self._name} {why}, and is being started again."
        if time.monotonic() - born > SETTLED_S:
            self._failures = 0
        self._restart()

    def _restart(self) -> None:
        while True:
            pause = pause_s(self._failures, FIRST_BACKOFF_S, LONGEST_BACKOFF_S)
            self._failures += 1
            if self._closed.wait(pause):
                return
            began = time.monotonic()
            try:
                self.start()
            except ServiceError as error:
                if str(error) != self.problem:
                    log.error("%s", error)
                self.problem = str(error)
            else:
                log.info("%s is back after %.1f s", self._name, time.monotonic() - began)
                return

    def _kill(self) -> None:
        if process := self._process:
            process.kill()
            process.wait()
