"""The failover adapter for voices: one reply's text in, its audio out, whichever voice makes it."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from enum import Enum, auto
from typing import NamedTuple

from device.messages.errors import ServiceError
from device.system.workers.threads import Cancel
from device.tts.base import AudioChunk, ReplyText, letters, without_tags
from device.tts.phrase_cache import CachedVoice
from device.tts.router import RoutedSession

MOST_CLAUSES_AHEAD = 64

LONGEST_WHOLE_TEXT = 1000  # with `tts.streaming` off, a longer reply still goes in pieces

Speech = ReplyText | AudioChunk


class _Clause(NamedTuple):
    text: str
    written: str  # the same as its fragments had it, with whatever lay between it and the one before
    since: float


class TextQueue:
    """A bounded queue of clauses. A voice that `streams` can also read the fragments ahead of them."""

    def __init__(self, cancel: Cancel) -> None:
        self._cancel = cancel
        self._changed = threading.Condition()
        self._clauses: deque[_Clause | None] = deque()  # None is a pause
        self._draft = ""  # fragments that are in no clause yet
        self._unheard: deque[_Clause] = deque()  # taken by the voice, and not yet made into sound
        self._heard = 0  # letters of those that have been
        self._voice = 0  # rises at each failover
        self._ended = False
        self.retractions = 0
        self.stale = False  # what the voice is making has been retracted
        self.longest_wait_s = 0.0  # of a clause, for the voice to be free

    def feed(self, fragment: str) -> None:
        with self._changed:
            self._draft += fragment
            self._changed.notify_all()

    def add(self, clause: str) -> None:
        """Blocks while the voice is far behind. Raises Cancelled."""
        with self._changed:
            self._wait(lambda: len(self._clauses) < MOST_CLAUSES_AHEAD)
            if clause not in self._draft:  # only its start came as fragments, or none of it
                begun = next(n for n in range(len(clause), -1, -1) if self._draft.endswith(clause[:n]))
                self._draft += clause[begun:] if begun else f" {clause}"
            end = self._draft.index(clause) + len(clause)
            self._clauses.append(_Clause(clause, self._draft[:end], time.monotonic()))
            self._draft = self._draft[end:]
            self._changed.notify_all()

    def pause(self) -> None:
        """No text will come for a while, so a voice must not hold words back for it."""
        with self._changed:
            self._draft = ""
            self._clauses.append(None)
            self._changed.notify_all()

    def retract(self) -> None:
        """Drop all the text so far. `stale` holds until the voice comes back for more."""
        with self._changed:
            self._clauses.clear()
            self._unheard.clear()
            self._draft, self.stale = "", True
            self.retractions += 1
            self._changed.notify_all()

    def end(self) -> None:
        with self._changed:
            self._ended, self._draft = True, ""
            self._changed.notify_all()

    def wake(self) -> None:
        """Call it after cancelling."""
        with self._changed:
            self._changed.notify_all()

    def clauses(self, until: Callable[[str, bool], bool] = lambda text, whole: False) -> Iterator[str]:
        """Whole clauses. It stops short at a clause, or the draft of one, for which `until` holds."""

        def drafted() -> bool:
            return letters(self._draft) > 0 and until(self._draft.strip(), False)

        while True:
            with self._changed:
                self._wait(lambda: self._clauses or self._ended or drafted())
                if self.stale:
                    self.stale, self._heard = False, 0
                if not self._clauses or ((first := self._clauses[0]) and until(first.text, True)):
                    return
                clause = self._take()
            if clause:
                yield clause.text

    def fragments(self) -> Iterator[str]:
        """All the text up to the next pause, each character once and as soon as it is known."""
        return self._fragments(self._voice)

    def _fragments(self, voice: int) -> Iterator[str]:
        sent = 0  # characters beyond the last clause that was taken

        def news() -> bool:
            return bool(self._clauses) or self._ended or len(self._draft) > sent or over()

        def over() -> bool:
            return voice != self._voice or self.stale

        while True:
            with self._changed:
                self._wait(news)
                if over():
                    return
                if not self._clauses and not self._ended:
                    text, sent = self._draft[sent:], len(self._draft)
                elif self._clauses and (clause := self._take()):
                    text, sent = clause.written[sent:], max(0, sent - len(clause.written))
                else:
                    return
            if text:
                yield text

    def made(self, words: str) -> None:
        """The voice has finished these, the next of the words that it took."""
        with self._changed:
            self._heard += letters(without_tags(words))
            while self._unheard and (size := letters(without_tags(self._unheard[0].text))) <= self._heard:
                self._heard -= size
                self._unheard.popleft()

    def made_all(self) -> None:
        with self._changed:
            self._unheard.clear()
            self._heard = 0

    def rewind(self) -> None:
        """Back to the first clause that the voice did not finish. That voice gets no more."""
        with self._changed:
            self._clauses.extendleft(reversed(self._unheard))
            self._unheard.clear()
            self._heard, self._voice = 0, self._voice + 1
            self._changed.notify_all()

    @property
    def done(self) -> bool:
        return self._ended and not any(self._clauses)

    def _take(self) -> _Clause | None:
        if clause := self._clauses.popleft():
            self._unheard.append(clause)
            self.longest_wait_s = max(self.longest_wait_s, time.monotonic() - clause.since)
        self._changed.notify_all()
        return clause

    def _wait(self, condition: Callable[[], object]) -> None:
        self._changed.wait_for(lambda: self._cancel.fired or condition())
        self._cancel.check()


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
