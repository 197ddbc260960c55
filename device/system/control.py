"""The control socket's protocol and its client. One line of JSON goes each way."""

from __future__ import annotations

import json
import os
import sys
import time
import zlib
from _socket import AF_UNIX, SO_PEERCRED, SOL_SOCKET, socket  # `socket` slows `earshot status` by a tenth
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from device.messages.bounds import check_nesting
from device.messages.errors import EarshotError, UsageError
from device.settings import paths

if TYPE_CHECKING:
    from device.settings.load import Loaded

SOCKET_NAME = "control.sock"
MAX_MESSAGE_BYTES = 1024 * 1024


@contextmanager
def address(state_dir: Path) -> Iterator[str]:
    """A name for the socket that fits the kernel's 108 bytes, however long the folder's path is."""
    folder = os.open(state_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET_NAME}"
    finally:
        os.close(folder)


def abstract_address(state_dir: Path) -> str:
    """For a disk that takes no socket. It has no file and so no mode: each end checks `peer_user`."""
    return f"\0earshot-{zlib.crc32(os.fsencode(os.path.realpath(state_dir))):08x}"


def peer_user(peer: socket) -> int:
    return int.from_bytes(peer.getsockopt(SOL_SOCKET, SO_PEERCRED, 12)[4:8], sys.byteorder)


def _too_long() -> UsageError:
    return UsageError(f"The message is longer than {MAX_MESSAGE_BYTES // 1024} KiB.", "Send less at a time.")


def encode(message: dict[str, Any]) -> bytes:
    line = json.dumps(message).encode() + b"\n"
    if len(line) > MAX_MESSAGE_BYTES:
        raise _too_long()
    return line


def receive(peer: socket, timeout_s: float) -> dict[str, Any]:
    """Raises TimeoutError, ConnectionError, or EarshotError for what is no message."""
    deadline, line = time.monotonic() + timeout_s, bytearray()
    while not line.endswith(b"\n"):
        peer.settimeout(max(deadline - time.monotonic(), 0.001))
        if not (block := peer.recv(65536)):
            raise ConnectionResetError
        line += b"".join(block.partition(b"\n")[:2])
        if len(line) > MAX_MESSAGE_BYTES:
            raise _too_long()
        if time.monotonic() > deadline and not line.endswith(b"\n"):
            raise TimeoutError
    try:
        check_nesting(line)
        message = json.loads(line.decode())
    except ValueError as error:
        raise EarshotError(f"The message on the control socket cannot be read: {str(error)[:200]}.") from None
    if not isinstance(message, dict):
        raise EarshotError("The message on the control socket is not a JSON object.")
    return message


class NoDaemon(EarshotError):
    """Nothing listens in that state directory."""


def _reach(peer: socket, state_dir: Path) -> None:
    try:
        with address(state_dir) as name:
            peer.connect(name)
    except (FileNotFoundError, ConnectionRefusedError):
        peer.connect(abstract_address(state_dir))
        user = peer_user(peer)
        if user not in (0, os.geteuid()) and user != state_dir.stat().st_uid:  # anyone can take that name
            raise


def _connect(peer: socket, state_dir: Path) -> None:
    try:
        _reach(peer, state_dir)
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        raise NoDaemon(
            f"Earshot is not running (nothing listens in {state_dir}).",
            "Start it with `earshot run` or `sudo systemctl start earshot`, or give its device.state_dir.",
        ) from None
    except PermissionError:
        cause = f"You may not open the control socket in {state_dir}."
        raise EarshotError(cause, "Use sudo.", "no_permission") from None


def find_daemon(loaded: Loaded) -> Path:
    from device.settings.load import DEFAULT

    return choose(Path(loaded.settings.device.state_dir), loaded.sources["device.state_dir"] != DEFAULT)


def choose(own: Path, given: bool) -> Path:
    """The state directory to ask: the one given, else the user's own daemon, else the installed service."""
    if not given and os.path.lexists(paths.SERVICE_STATE_DIR):
        with closing(socket(AF_UNIX)) as peer, suppress(OSError):
            peer.settimeout(1)
            try:
                _connect(peer, own)
            except EarshotError:
                return paths.SERVICE_STATE_DIR
    return own


def request(
    state_dir: Path, action: str, args: dict[str, Any] | None = None, timeout_s: float = 5
) -> dict[str, Any]:
    line = encode({"action": action, "args": args or {}})
    try:
        with closing(socket(AF_UNIX)) as peer:
            peer.settimeout(timeout_s)
            _connect(peer, state_dir)
            with suppress(ConnectionError):  # a daemon that turns us away still says why
                peer.sendall(line)
            reply = receive(peer, timeout_s)
    except (TimeoutError, BlockingIOError):
        raise EarshotError(
            f"Earshot did not answer within {timeout_s:g} s.", "Read its log, and restart it if it is stuck."
        ) from None
    except OSError:
        raise EarshotError(
            "Earshot hung up before it answered.", "Read its log: it may have stopped."
        ) from None
    if isinstance(result := reply.get("result"), dict):
        return result
    status = reply.get("exit_status", 1)
    kind = UsageError if status == UsageError.exit_status else EarshotError
    cause = reply.get("error", "Earshot's answer is empty.")
    error = kind(cause, reply.get("fix", ""), reply.get("code", ""))
    error.exit_status = status
    raise error
