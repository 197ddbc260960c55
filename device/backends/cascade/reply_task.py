"""The threads that make one reply: one thinks ahead while the other speaks into the track."""

import contextlib
import itertools
import logging
import threading
from collections.abc import Callable, Iterable, Iterator

from device.answer.llm.history import Exchange
from device.answer.responder import AnswerProgress
from device.audio.jitter_buffer import JitterBuffer
from device.backends.base import FaultSink, ReplySummary
from device.messages.base import Post
from device.messages.errors import Cancelled, Fault, ServiceError
from device.messages.replying import Failed, Finished, Part, Reached, Stage, WantsToAct
from device.system.net.cancel import Cancel
from device.system.workers.threads import start_thread
from device.tts.base import AudioChunk, ReplyText, SynthesisSession, without_tags
from device.tts.phrase_cache import CachedVoice
from device.tts.text_queue import TextQueue
from device.tts.timing import SynthesisTiming

log = logging.getLogger(__name__)

LONGEST_WHOLE_TEXT = 1000  # with `tts.streaming` off, a longer reply still goes in pieces
COVER_UNDER_S = 2.0  # more sound than this in hand hides the load by itself


class ReplyTask:
    """`cover` is a fixed phrase, to fill the wait for a local voice to load."""

    def __init__(
        self,
        reply: int,
        track: JitterBuffer,
        book: CachedVoice,
        streaming: bool,
        faults: FaultSink,
        post: Post,
        cover: str = "",
    ) -> None:
        self.id, self.track = reply, track
        self.exchange: Exchange | None = None
        self.apology = ""
        self._book, self._streaming, self._faults, self._post = book, streaming, faults, post
        self._cancel = Cancel()
        self._writing = threading.Lock()
        self._permit = threading.Semaphore(0)
        self._reached: set[Stage] = set()
        self._script, self._timing = TextQueue(self._cancel), SynthesisTiming()
        self._takes_fragments = streaming and book.voice.streams
        self._cover, self._fed = cover, False
        self._broke: Exception | None = None
        self._reading: SynthesisSession | None = None

    def think(self, answer: Callable[[AnswerProgress], Iterator[str]]) -> None:
        progress = AnswerProgress(
            self._cancel,
            on_token=lambda: self._reach(Stage.TOKEN),
            may_act=self._may_act,
            acted=lambda: self._post(Reached(self.id, Stage.TOOL_DONE)),
            on_text=self.feed,
            start_over=self._start_over,
            on_pause=self._script.rest,
            retract=self._retract,
        )

        def clauses() -> Iterator[str]:
            for clause in answer(progress):
                self._reach(Stage.CLAUSE)
                yield clause
            if done := self.exchange:
                closes = done.closes or done.kind == "hint"
                self._post(Finished(self.id, False if closes else done.expects_reply or None))

        self.read(clauses())

    def read(self, clauses: Iterable[str]) -> None:
        start_thread("think", self._write, clauses, critical=False)
        start_thread("speak", self._speak, critical=False)

    def feed(self, fragment: str) -> None:
        """Speakable text as it is written, ahead of its clause and from the same thread."""
        if self._takes_fragments:
            self._fed = True
            self._script.feed(fragment)

    def synthesis_ms(self) -> dict[str, int]:
        """So far; empty until the first chunk."""
        return self._timing.ms(self._script.longest_wait_s)

    def summary(self) -> ReplySummary:
        said, timings, exchange = self.track.said(), self.synthesis_ms(), self.exchange
        names = {"llm": exchange and exchange.provider, "tts": self._reading and self._reading.provider}
        providers = {stage: name for stage, name in names.items() if name}
        if not exchange:
            return ReplySummary(said=said, providers=providers, timings_ms=timings)
        return ReplySummary(exchange.kind, exchange.question, said, exchange.problem, providers, timings)

    def permit(self) -> None:
        self._permit.release()

    def stop(self) -> None:
        self._cancel.fire()
        self._script.wake()
        self._permit.release()

    def apologise(self, text: str, voice_works: bool) -> None:
        def write() -> None:
            chunks = self._book.offline(text, voice_works)
            with self._writing, contextlib.suppress(Cancelled):
                self.track.end()
                self.track.begin(text)
                for chunk in chunks:
                    self.track.write(chunk.pcm, chunk.rate)
                self.track.end()
                self.track.finish()

        self.apology = text
        self.stop()
        start_thread("apology", write, critical=False)

    def _may_act(self, slow: bool) -> None:
        self._script.rest()
        self._post(WantsToAct(self.id, slow))
        self._permit.acquire()  # the core answers with a Permit or a Drop, within the turn's own bounds
        self._cancel.check()

    def _retract(self) -> None:
        self._script.retract()
        self.track.drop_unplayed()  # without the lock, which a writer holds while it waits for room
        self._to_track(self.track.retract)
        self.track.drop_unplayed()

    def _start_over(self) -> bool:
        if not self._fed:
            self._post(Reached(self.id, Stage.FALLBACK))
        return not self._fed

    def _reach(self, stage: Stage) -> None:
        if stage not in self._reached:
            self._reached.add(stage)
            self._post(Reached(self.id, stage))

    def _write(self, clauses: Iterable[str]) -> None:
        try:
            for clause in clauses:
                self._script.add(clause)
        except Cancelled:
            pass
        except Exception as error:
            self._broke = error  # reported once the clauses before it have been spoken
        self._script.end()

    def _speak(self) -> None:
        try:
            with contextlib.closing(self._book.voice.reading(self._cancel)) as reading:
                self._reading = reading
                self._speak_all(reading)
            if self._broke:
                self._fail(Part.LLM, self._broke)
            else:
                self._to_track(self.track.finish)
        except Cancelled:
            pass
        except Exception as error:
            self._fail(Part.TTS, error)

    def _speak_all(self, reading: SynthesisSession) -> None:
        """When a voice fails, the next goes on from the clause that was not finished."""
        errors: list[ServiceError] = []
        while True:
            if reading.cold:
                self._post(Reached(self.id, Stage.FALLBACK))
            try:
                self._speak_script(reading)
                return
            except ServiceError as error:
                self._cancel.check()
                errors.append(error)
                if not reading.give_way(error):
                    raise errors[0] from None
            self._post(Reached(self.id, Stage.FALLBACK))
            self._script.rewind()
            self._to_track(self.track.retract)
            if reading.cold:
                self._book.voice.warm()
                self._cover_the_load()

    def _cover_the_load(self) -> None:
        """Until the reply has sound of its own, the core sees to that."""
        if self._cover and Stage.CHUNK in self._reached and self.track.buffered_s < COVER_UNDER_S:
            self._play(
                [ReplyText(self._cover), *self._book.offline(self._cover, voice_works=False)], own=False
            )

    def _speak_script(self, reading: SynthesisSession) -> None:
        script = self._script
        if not (self._takes_fragments and reading.streams):
            for clause in script.clauses() if self._streaming else _gathered(script):
                self._speak_clause(clause, reading)
            return
        while True:
            # A fixed opener is on disk, and plays while the voice waits for a whole sentence.
            for clause in script.clauses(until=self._book.is_new):
                self._speak_clause(clause, reading)
            if script.done:
                return
            self._play(self._timing.watch(reading.stream(script.fragments())))
            script.made_all()

    def _speak_clause(self, clause: str, reading: SynthesisSession) -> None:
        chunks = self._timing.watch(self._book.read(clause, reading))
        self._play(itertools.chain([ReplyText(clause)], chunks if self._streaming else list(chunks)))

    def _play(self, items: Iterable[ReplyText | AudioChunk], own: bool = True) -> None:
        words = ""
        for item in items:
            if isinstance(item, AudioChunk):
                self._reach(Stage.CHUNK)
            elif own:
                if words:
                    self._script.made(words)
                words = item.text
            with self._writing:
                self._cancel.check()
                if own and self._script.stale:
                    continue
                if isinstance(item, AudioChunk):
                    self.track.write(item.pcm, item.rate)
                    continue
                self.track.end()
                if text := without_tags(item.text).strip():
                    self.track.begin(text)
        self._to_track(self.track.end)
        self._script.made(words)

    def _to_track(self, write: Callable[[], None]) -> None:
        with self._writing:
            self._cancel.check()
            write()

    def _fail(self, part: Part, error: Exception) -> None:
        if self._cancel.fired:
            return
        if isinstance(error, ServiceError):
            self._faults.note(part, error)
            self._post(Failed(self.id, part, error.fault))
        else:
            log.error("A reply broke", exc_info=error)
            self._post(Failed(self.id, Part.INTERNAL, Fault.CRASHED))


def _gathered(script: TextQueue) -> Iterator[str]:
    text, retractions = "", script.retractions
    for clause in script.clauses():
        if retractions != script.retractions:
            text, retractions = "", script.retractions
        if len(text) + len(clause) > LONGEST_WHOLE_TEXT:
            yield text
            text = ""
        text = f"{text} {clause}".strip()
    if text and retractions == script.retractions:
        yield text
