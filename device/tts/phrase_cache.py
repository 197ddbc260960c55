"""Fixed phrases, made ahead and kept on disk, so that they need no network and no wait."""

import contextlib
import hashlib
import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from device.audio import tones
from device.audio.convert import wav
from device.messages.bounds import pause_s
from device.messages.errors import Cancelled, ServiceError
from device.system.store.files import as_service, write_atomically
from device.system.workers.threads import Cancel
from device.tts.base import AudioChunk, Voice
from device.tts.router import RoutedSession, VoiceRouter

log = logging.getLogger(__name__)

FOLDER = "phrases-v1"
MOST_BYTES = 8 << 20
LARGEST_BYTES = 1 << 20
HEAD_BYTES = 44
FIRST_RETRY_S, LONGEST_RETRY_S = 30.0, 3600.0


class PhraseCache:
    """One voice's fixed phrases as WAV files. It never holds what a user said."""

    def __init__(self, state_dir: Path, voice: str) -> None:
        self._folder, self._voice = state_dir / FOLDER, voice

    def get(self, text: str) -> AudioChunk | None:
        """None for any file but one that `put` could have written: a card can garble it."""
        with contextlib.suppress(OSError), self._path(text).open("rb") as file:
            head, pcm = file.read(HEAD_BYTES), file.read(LARGEST_BYTES)
            rate = int.from_bytes(head[24:28], "little")
            if pcm and not len(pcm) % 2 and 8000 <= rate <= 96_000 and wav(pcm, rate).startswith(head):
                return AudioChunk(pcm, rate)
        return None

    def put(self, text: str, chunks: list[AudioChunk]) -> None:
        pcm = b"".join(chunk.pcm for chunk in chunks)
        if not 0 < len(pcm) <= LARGEST_BYTES or len({chunk.rate for chunk in chunks}) > 1:
            return
        data = wav(pcm, chunks[0].rate)
        try:
            with as_service(self._folder):
                self._folder.mkdir(parents=True, exist_ok=True)
                self._make_room(len(data))
            write_atomically(self._path(text), data)
        except OSError as error:
            log.warning("Cannot keep a phrase in %s: %s", self._folder, error.strerror)

    def _path(self, text: str) -> Path:
        key = hashlib.sha256(f"{self._voice}\n{text}".encode()).hexdigest()[:32]
        return self._folder / f"{key}.wav"

    def _make_room(self, size: int) -> None:
        for path in sorted(self._folder.iterdir(), key=lambda path: path.stat().st_mtime, reverse=True):
            size += path.stat().st_size
            if size > MOST_BYTES:
                path.unlink()


class CachedVoice:
    """A voice whose fixed phrases come from the cache."""

    def __init__(
        self, router: VoiceRouter, last_resort: Voice, cache: PhraseCache, fixed: Collection[str]
    ) -> None:
        self.router = router
        self._last_resort, self._cache, self._fixed = last_resort, cache, fixed

    def speak(self, text: str, cancel: Cancel) -> Iterator[AudioChunk]:
        with closing(self.router.session(cancel)) as session:
            yield from self.read(text, session)

    def is_new(self, text: str, whole: bool) -> bool:
        """Whether a clause, or the start of one, is sure to be none of the fixed texts."""
        return text not in self._fixed if whole else not any(one.startswith(text) for one in self._fixed)

    def read(self, text: str, session: RoutedSession) -> Iterator[AudioChunk]:
        if text not in self._fixed:
            yield from session.speak(text)
            return
        session.follow(text)
        if session.uses_fallback:  # the cache is in another voice
            yield from session.speak(text)
        elif made := self._cache.get(text):
            yield made
        else:
            chunks = []
            for chunk in session.speak(text):
                chunks.append(chunk)
                yield chunk
            self._cache.put(text, chunks)

    def offline(self, text: str, voice_works: bool) -> list[AudioChunk]:
        """Never fails, and never waits for a network."""
        if made := self._cache.get(text):
            return [made]
        own = voice_works and self.router.local and not self.router.falling_back
        for voice in (self.router, self._last_resort) if own else (self._last_resort,):
            try:
                return list(voice.speak(text, Cancel()))
            except ServiceError as error:
                log.warning("%s", error)
        return [AudioChunk(tones.failure(), tones.RATE)]

    def make_ahead(self, texts: Iterable[str], idle: Callable[[], bool], cancel: Cancel) -> None:
        failures = 0
        for text in texts:
            while not cancel.fired:
                if not idle() or self.router.falling_back:
                    cancel.wait(0.5)
                    continue
                try:
                    for _ in self.speak(text, cancel):
                        pass
                    break
                except Cancelled:
                    return
                except ServiceError as error:
                    log.info("The fixed phrases must wait: %s", error.cause)
                    cancel.wait(pause_s(failures, FIRST_RETRY_S, LONGEST_RETRY_S))
                    failures += 1
