import errno
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from device.diagnose.tracing import traces
from device.diagnose.tracing.traces import Summary
from device.messages.errors import EarshotError, UsageError
from device.settings.schema import PrivacySettings
from device.system.store.document import PrivateFolder
from device.system.store.files import write_atomically

log = logging.getLogger(__name__)

MOST_UNSAVED = 10
MOST_UNANSWERED = 50  # a quota of their own, so that false triggers cannot evict real turns
LEFT_FREE_BYTES = 16 << 20  # for timers and memories, which matter more
MOST_LISTED_BYTES = 700_000  # what fits an answer on the control socket
BLOCK = 4096


class TraceStore:
    """Keeps traces on disk within a quota, or the last few in memory if they cannot be saved."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir, self._folder = state_dir, PrivateFolder(state_dir / traces.FOLDER)
        self._unsaved: deque[tuple[Path, bytes]] = deque(maxlen=MOST_UNSAVED)
        self._lock = threading.Lock()
        self._number = 0
        self.problem = ""  # why the last trace was not saved

    def put(
        self, summary: Summary, rest: bytes, wav: bytes, privacy: PrivacySettings, wanted: Callable[[], bool]
    ) -> None:
        """Blocks on the disk. `wanted` is checked under the lock, so nothing is written after an erase."""
        with self._lock, self._folder.locked(create=privacy.traces):
            if not wanted():
                return
            files: list[Path] = []
            with suppress(EarshotError):
                files = traces.trace_files(self._state_dir)
            self._number = max(self._number, traces.name_parts(files[-1])[0] if files else 0) + 1
            path = self._folder.path / traces.file_name(self._number, summary)
            if privacy.traces:
                data = traces.encode([msgspec.structs.replace(summary, audio=bool(wav))]) + rest
                try:
                    self._make_room(files, path, _on_disk(len(data)) + _on_disk(len(wav)), privacy)
                    self._write(path, data, wav)
                    self.problem = ""
                    return
                except OSError as error:
                    if not self.problem:
                        log.warning("Cannot save traces in %s: %s", path.parent, error.strerror)
                    self.problem = error.strerror or "The disk failed"
            self._unsaved.append((path, traces.encode([summary]) + rest))

    def erase(self) -> None:
        """Raises OSError."""
        with self._lock, self._folder.locked(create=False):
            self._unsaved.clear()
            self._folder.wipe()

    def recent(self, count: int) -> dict[str, Any]:
        """The latest summaries, oldest first, and how many files on the way could not be read."""
        found: list[Any] = []
        damaged = size = 0
        for path, data in self._newest_first():
            if len(found) >= count or size > MOST_LISTED_BYTES:
                break
            try:
                summary = traces.summary_of(data or traces.read(path, only_summary=True), path.name)
            except EarshotError:
                damaged += path.exists()
                continue
            found.append(listed(summary))
            size += 2 * len(msgspec.json.encode(found[-1]))  # the socket escapes what is not ASCII
        return {"turns": found[::-1], "unreadable": damaged, "not_saved": self.problem}

    def find(self, turn: str) -> bytes:
        """By the id or its end. With none, the latest turn that has steps."""
        for path, data in self._newest_first():
            _, outcome, name = traces.name_parts(path)
            if (turn in (name, name.rpartition("-")[2])) if turn else outcome != traces.NEAR_MISS:
                return data or traces.read(path)
        if turn:
            raise UsageError(f"No trace of a turn {turn[:60]!r} is kept.", "`earshot turns` lists them.")
        raise EarshotError("No turn has been recorded.", "Speak to Earshot, then try again.")

    def _newest_first(self) -> Iterator[tuple[Path, bytes]]:
        found = dict.fromkeys(traces.trace_files(self._state_dir), b"") | dict(self._unsaved.copy())
        return ((path, found[path]) for path in sorted(found, key=traces.name_parts, reverse=True))

    def _make_room(self, files: list[Path], new: Path, size: int, privacy: PrivacySettings) -> None:
        counts = {False: privacy.trace_turns, True: MOST_UNANSWERED}
        counts[_unanswered(new)] -= 1
        left, kept = (privacy.trace_mib << 20) - size, set()
        sizes = {entry.name: _on_disk(entry.stat().st_size) for entry in os.scandir(new.parent)}
        for path in sorted(files, key=lambda path: (_unanswered(path), -traces.name_parts(path)[0])):
            names = {path.name, path.with_suffix(".wav").name}
            counts[_unanswered(path)] -= 1
            if counts[_unanswered(path)] >= 0 and (left := left - sum(sizes.get(n, 0) for n in names)) >= 0:
                kept |= names
        for name in sizes.keys() - kept:  # with the drafts that a power cut left
            if name.endswith((".jsonl", ".wav", ".part")) and (name[0].isdigit() or name[0] == "."):
                (new.parent / name).unlink(missing_ok=True)
        disk = os.statvfs(new.parent)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize < LEFT_FREE_BYTES + size:
            raise OSError(errno.ENOSPC, "The disk is nearly full")

    def _write(self, path: Path, data: bytes, wav: bytes) -> None:
        for place, content in ((path.with_suffix(".wav"), wav), (path, data)):
            if content:
                write_atomically(place, content, 0o600)
                self._folder.hand_over(place)


def listed(summary: Summary) -> dict[str, Any]:
    """As `earshot turns --json` gives it."""
    document: dict[str, Any] = msgspec.to_builtins(msgspec.structs.replace(summary, words=None))
    del document["words"]
    words = summary.words
    return document | ({"heard": words.heard, "reply": words.reply} if words else {})


def _unanswered(path: Path) -> bool:
    return traces.name_parts(path)[1] in traces.UNANSWERED


def _on_disk(size: int) -> int:
    return -(-size // BLOCK) * BLOCK
