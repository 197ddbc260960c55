"""The failover adapter for voices: one reply's text in, its audio out, whichever voice makes it."""

import itertools
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from enum import Enum, auto

from device.messages.errors import ServiceError
from device.system.net.cancel import Cancel
from device.tts.base import AudioChunk, ReplyText
from device.tts.phrase_cache import CachedVoice
from device.tts.router import RoutedSession
from device.tts.text_queue import TextQueue

LONGEST_WHOLE_TEXT = 1000  # with `tts.streaming` off, a longer reply still goes in pieces

Speech = ReplyText | AudioChunk


class VoiceChange(Enum):
    """Tells the consumer of a reply's audio that a fallback is involved."""

    FAILED_OVER = auto()  # drop the audio of the unfinished clause: the next voice repeats it
    LOADING = auto()  # the voice must load its model first


class FailoverSynthesis:
    """Synthesises one reply. If a voice fails, the next continues from the unfinished clause."""

    def __init__(self, voice: CachedVoice, streaming: bool, cancel: Cancel) -> None:
        self._voice, self._streaming, self._cancel = voice, streaming, cancel
        self.text = TextQueue(cancel)
        self.takes_fragments = streaming and voice.router.streams
        self._session: RoutedSession | None = None
        self._chunks, self._first_s, self._longest_s, self._total_s = 0, 0.0, 0.0, 0.0

    @property
    def provider(self) -> str:
        return self._session.provider if self._session else ""

    def timings_ms(self) -> dict[str, int]:
        """Empty until the first chunk."""
        if not self._chunks:
            return {}
        seconds = {
            "tts_queue_wait": self.text.longest_wait_s,
            "tts_first_chunk": self._first_s,
            "tts_chunk_mean": self._total_s / self._chunks,
            "tts_chunk_max": self._longest_s,
            "tts_total": self._total_s,
        }
        return {name: round(1000 * value) for name, value in seconds.items()}

    def run(self) -> Generator[Speech | VoiceChange, None, None]:
        """Until `text` ends. Raises the first voice's error if all fail, or Cancelled."""
        errors: list[ServiceError] = []
        with closing(self._voice.router.session(self._cancel)) as session:
            self._session = session
            while True:
                if session.cold:
                    yield VoiceChange.LOADING
                try:
                    yield from self._speak(session)
                    return
                except ServiceError as error:
                    self._cancel.check()
                    errors.append(error)
                    if not session.fail_over(error):
                        raise errors[0] from None
                self.text.rewind()
                yield VoiceChange.FAILED_OVER
                if session.cold:
                    self._voice.router.warm()

    def _speak(self, session: RoutedSession) -> Iterator[Speech]:
        text = self.text
        if not (self.takes_fragments and session.streams):
            yield from self._speak_clauses(text.clauses() if self._streaming else _gathered(text), session)
            return
        while True:
            # A fixed opener is cached, and plays while the voice waits for a whole sentence.
            yield from self._speak_clauses(text.clauses(until=self._voice.is_new), session)
            if text.done:
                return
            yield from self._acknowledged(self._timed(session.stream(text.fragments())))
            text.made_all()

    def _speak_clauses(self, clauses: Iterable[str], session: RoutedSession) -> Iterator[Speech]:
        for clause in clauses:
            chunks = self._timed(self._voice.read(clause, session))
            items = itertools.chain([ReplyText(clause)], chunks if self._streaming else list(chunks))
            yield from self._acknowledged(items)

    def _acknowledged(self, items: Iterable[Speech]) -> Iterator[Speech]:
        """Tells the queue which words have become audio, so that a fallback does not repeat them."""
        words = ""
        for item in itertools.chain(items, [ReplyText("")]):
            if isinstance(item, ReplyText):
                self.text.made(words)
                words = item.text
            yield item

    def _timed(self, items: Iterable[Speech]) -> Iterator[Speech]:
        """Counts only the waits for the voice, never those for the consumer."""
        waited_s, began = 0.0, time.monotonic()
        for item in items:
            waited_s += time.monotonic() - began
            if isinstance(item, AudioChunk):
                self._first_s = self._first_s if self._chunks else waited_s
                self._longest_s = max(self._longest_s, waited_s)
                self._total_s += waited_s
                self._chunks += 1
                waited_s = 0.0
            yield item
            began = time.monotonic()


def _gathered(queue: TextQueue) -> Iterator[str]:
    text, retractions = "", queue.retractions
    for clause in queue.clauses():
        if retractions != queue.retractions:
            text, retractions = "", queue.retractions
        if len(text) + len(clause) > LONGEST_WHOLE_TEXT:
            yield text
            text = ""
        text = f"{text} {clause}".strip()
    if text and retractions == queue.retractions:
        yield text
