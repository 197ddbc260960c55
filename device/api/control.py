import errno
import fcntl
import logging
import os
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from device.actions.base import Source
from device.actions.management import Document
from device.actions.registry import actions_for
from device.messages.errors import EarshotError, UsageError
from device.runtime.speaker import Speaker
from device.system import control
from device.system.store.files import discard_drafts
from device.system.workers.threads import RestartableThread, start_thread

log = logging.getLogger(__name__)

Handler = Callable[[Document], object]
MAX_CLIENTS = 16
CLIENT_TIMEOUT_S = 5.0
_DISK_FAULTS = (errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EIO)


def _refusal(error: EarshotError) -> bytes:
    reply = {"error": error.cause[:2000], "fix": error.fix[:2000], "code": error.code}
    return control.encode(reply | {"exit_status": error.exit_status})


def handlers_for(speaker: Speaker) -> dict[str, Handler]:
    """The rows of the action table that the control socket may call."""
    names = (action.name for action in actions_for(Source.SOCKET))
    return {name: partial(speaker.perform, name, source=Source.SOCKET) for name in names}


class ControlServer:
    """Serves the control socket, with a thread for each client, so handlers may block and overlap."""

    def __init__(self, state_dir: Path, handlers: Mapping[str, Handler]) -> None:
        self._state_dir, self._handlers = state_dir, handlers
        self._slots = threading.BoundedSemaphore(MAX_CLIENTS)
        self._closing = threading.Event()
        self._held = ExitStack()
        self._abstract = False

    def start(self) -> None:
        """Makes the state directory and holds it until `close`."""
        try:
            with ExitStack() as held:
                try:
                    self._claim(held)
                    listener = self._listen(held)
                except OSError as error:
                    if error.errno not in _DISK_FAULTS:
                        raise
                    log.warning("Nothing can be saved in %s: %s", self._state_dir, error.strerror)
                    listener = self._listen_abstract(held)
                self._held = held.pop_all()
        except BlockingIOError:
            cause = f"Another Earshot is running with the state directory {self._state_dir}."
            raise EarshotError(cause, "Stop it, or give this one its own device.state_dir.") from None
        except OSError as error:
            cause = f"Cannot use the state directory {self._state_dir}: {error.strerror}."
            fix = "Set device.state_dir to a folder that this user may write to."
            raise EarshotError(cause, fix) from None
        acceptor = RestartableThread("control", lambda: self._accept(listener))
        acceptor.start()
        self._held.callback(acceptor.join, 1)
        self._held.callback(listener.shutdown, socket.SHUT_RDWR)  # wakes accept()

    def close(self) -> None:
        """Does not wait for handlers. May be called twice, or without `start`."""
        self._closing.set()
        with suppress(OSError):
            self._held.close()

    def _claim(self, held: ExitStack) -> None:
        # The kernel drops the lock when its owner dies, so whoever gets it knows that a socket is stale.
        self._state_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        folder = os.open(self._state_dir, os.O_RDONLY | os.O_DIRECTORY)
        held.callback(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        discard_drafts(self._state_dir)

    def _listen(self, held: ExitStack) -> socket.socket:
        path = self._state_dir / control.SOCKET_NAME
        path.unlink(missing_ok=True)
        listener = held.enter_context(socket.socket(socket.AF_UNIX))
        with control.address(self._state_dir) as name:
            listener.bind(name)
        held.callback(path.unlink, missing_ok=True)
        path.chmod(0o660)  # before listen(), so nobody gets in under the umask's mode
        listener.listen(4 * MAX_CLIENTS)
        return listener

    def _listen_abstract(self, held: ExitStack) -> socket.socket:
        listener = held.enter_context(socket.socket(socket.AF_UNIX))
        try:
            listener.bind(control.abstract_address(self._state_dir))
        except OSError as error:  # with no folder to lock, the name is the lock
            raise BlockingIOError if error.errno == errno.EADDRINUSE else error from None
        listener.listen(4 * MAX_CLIENTS)
        self._abstract = True
        return listener

    def _accept(self, listener: socket.socket) -> None:
        while not self._closing.is_set():
            try:
                peer, _ = listener.accept()
            except OSError:  # closing, or out of descriptors for now
                self._closing.wait(0.5)
                continue
            if self._slots.acquire(blocking=False):
                start_thread("control-client", self._serve, peer, critical=False)
                continue
            with peer, suppress(OSError):
                peer.setblocking(False)
                busy = EarshotError(f"Earshot is busy with {MAX_CLIENTS} requests.", "Try again.")
                peer.send(_refusal(busy))

    def _serve(self, peer: socket.socket) -> None:
        try:
            with peer, suppress(OSError):
                try:
                    if self._abstract and control.peer_user(peer) not in (0, os.geteuid()):
                        cause = "You may not use the control socket."
                        raise EarshotError(cause, "Use sudo.", "no_permission")
                    reply = self._answer(control.receive(peer, CLIENT_TIMEOUT_S))
                except EarshotError as error:
                    reply = _refusal(error)
                peer.settimeout(CLIENT_TIMEOUT_S)
                peer.sendall(reply)
        finally:
            self._slots.release()

    def _answer(self, message: Document) -> bytes:
        action, args = message.get("action"), message.get("args", {})
        if not isinstance(action, str) or not isinstance(args, dict):
            raise UsageError("A request needs a text `action` and an object `args`.")
        if action not in self._handlers:
            cause = f"The running Earshot has no action {action[:40]!r}."
            raise UsageError(cause, "Restart it if it is an older release.")
        try:
            return control.encode({"result": self._handlers[action](args)})
        except EarshotError:
            raise
        except Exception:
            log.exception("The control action %s failed", action)
            raise EarshotError(f"Earshot failed to carry out {action}.", "Its log has the details.") from None
