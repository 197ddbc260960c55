"""Carries out the core's commands about replies."""

import contextlib
from collections.abc import Callable, Iterator

from device.answer.answerer import Answerer
from device.answer.phrases import phrase, with_opener
from device.answer.speech.clauses import split
from device.answer.text import normalise
from device.audio import tones
from device.audio.jitter_buffer import JitterBuffer
from device.backends.base import BackendContext
from device.backends.cascade.reply_task import ReplyTask
from device.messages.errors import Cancelled
from device.messages.listening import Phrase
from device.messages.replying import Acknowledge, Apologise, Drop, Permit, Read, Release, Think
from device.settings.schema import Settings
from device.system.workers.threads import start_thread
from device.tts.phrase_cache import CachedVoice

NAME_EVERY_RINGS = 4
ECHO_CHARACTERS = 200  # of the latest speech, to compare a transcript with


class ReplyController:
    def __init__(
        self, settings: Settings, answerer: Answerer, book: CachedVoice, context: BackendContext
    ) -> None:
        self.settings, self._answerer, self._book, self._context = settings, answerer, book, context
        self._mixer, self._faults, self._post = context.mixer, context.faults, context.post
        self._one_moment = phrase(Phrase.ACKNOWLEDGE, settings.device.language)
        self._jobs: dict[int, ReplyTask] = {}
        self._alarm: int | None = None
        self._rings, self._named = 0, ""
        self._fillers: dict[int, JitterBuffer] = {}
        self._audible: tuple[JitterBuffer, ...] = ()  # the last few tracks that reached the mixer

    def carry_out(self, command: Think | Read | Release | Permit | Acknowledge | Apologise | Drop) -> None:
        job = self.job(command.reply)
        match command:
            case Think():
                self._named = ""
                exchange = job.exchange = self._answerer.begin(
                    job.id, self._context.texts.get(command.text), command.joins
                )
                job.think(
                    lambda progress: with_opener(
                        self._answerer.answer(exchange, progress), lambda: exchange.kind == "command"
                    )
                )
            case Read():
                self._alarm = job.id if command.urgent else None
                job.read(split(self._context.announcement(command.text)))
            case Release():
                bus = self._mixer.alert if job.id == self._alarm else self._mixer.voice
                bus.play(job.track, job.id)
                self._audible = (*self._audible[-1:], job.track)
            case Permit():
                job.permit()
            case Acknowledge():
                self._acknowledge(job)
            case Apologise():
                text = phrase(command.phrase, self.settings.device.language)
                job.apologise(text, voice_works=command.phrase != Phrase.CANNOT_SPEAK)
            case Drop():
                self._drop(job, command.keep)

    def chime(self) -> None:
        track = self._mixer.track()
        _write_tone(track, tones.chime())
        track.finish()
        self._mixer.voice.play_first(track)

    def ring(self, reply: int, due: Callable[[], list[str]]) -> None:
        def clauses() -> Iterator[str]:
            sentences = " ".join(due())
            self._rings = self._rings + 1 if sentences == self._named else 0
            self._named = sentences
            if self._rings % NAME_EVERY_RINGS == 0:
                yield from split(sentences)

        job, self._alarm = self.job(reply), reply
        _write_tone(job.track, tones.bell())
        job.read(clauses())

    def just_said(self, words: str) -> bool:
        return normalise(words) in normalise(self.spoken())

    def warm(self) -> None:
        self._answerer.warm()
        self._book.voice.warm()

    def spoken(self) -> str:
        """What the microphone may have heard of the speaker lately."""
        return " ".join(track.said(whole_clause=True) for track in self._audible)[-ECHO_CHARACTERS:]

    def close(self) -> None:
        for job in list(self._jobs.values()):
            self._drop(job, keep=False)
        self._answerer.close()
        self._book.voice.close()

    def job(self, reply: int) -> ReplyTask:
        if reply not in self._jobs:
            streaming = self.settings.tts.streaming
            cover = self._one_moment if self.settings.turn.acknowledge_after_s else ""
            self._jobs[reply] = ReplyTask(
                reply, self._mixer.track(), self._book, streaming, self._faults, self._post, cover
            )
        return self._jobs[reply]

    def _acknowledge(self, job: ReplyTask) -> None:
        self._fillers[job.id] = track = self.cover()
        self._audible = (track, job.track)

    def cover(self) -> JitterBuffer:
        """Say "One moment", ahead of any reply."""
        track, text = self._mixer.track(), self._one_moment

        def write() -> None:
            with contextlib.suppress(Cancelled):
                track.begin(text)
                for chunk in self._book.offline(text, voice_works=True):
                    track.write(chunk.pcm, chunk.rate)
                track.end()
            track.finish()

        self._audible = (track,)
        self._mixer.voice.play_first(track)
        start_thread("acknowledge", write, critical=False)
        return track

    def _drop(self, job: ReplyTask, keep: bool) -> None:
        del self._jobs[job.id]
        job.stop()
        if keep and job.exchange:
            said = job.track.said()
            self._answerer.remember(job.exchange, said.removesuffix(job.apology).strip())
        for track in filter(None, (job.track, self._fillers.pop(job.id, None))):
            self._mixer.remove(track)


def _write_tone(track: JitterBuffer, pcm: bytes) -> None:
    track.write(pcm, tones.RATE)
    track.end()
