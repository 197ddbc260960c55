import contextlib
from collections.abc import Iterator

from device.answer.answerer import Answerer
from device.answer.llm.history import Answer
from device.answer.phrases import phrase, split_opener
from device.answer.speech.clauses import split
from device.answer.stream import AnswerStream, Clause
from device.answer.text import normalise
from device.audio import tones
from device.audio.jitter_buffer import JitterBuffer
from device.backends.base import BackendContext
from device.backends.cascade.reply_task import ReplyTask, write_phrase
from device.messages.attention import Chime, Ring
from device.messages.base import Command
from device.messages.errors import Cancelled
from device.messages.listening import Cover, Phrase, Prepare
from device.messages.replying import Acknowledge, Apologise, Drop, Permit, Read, Release, Think
from device.settings.schema import Settings
from device.system.workers.threads import start_thread
from device.tts.phrase_cache import CachedVoice

NAME_EVERY_RINGS = 4
ECHO_CHARACTERS = 200  # of the latest speech, to compare a transcript with


class ReplyController:
    """Keeps a `ReplyTask` for each reply, and plays the chime, the bell and the filler phrase."""

    def __init__(
        self, settings: Settings, answerer: Answerer, voice: CachedVoice, context: BackendContext
    ) -> None:
        self.settings, self._answerer, self._voice, self._context = settings, answerer, voice, context
        self._mixer, self._faults, self._post = context.mixer, context.faults, context.post
        self._filler_text = phrase(Phrase.ACKNOWLEDGE, settings.device.language)
        self._tasks: dict[int, ReplyTask] = {}
        self._urgent: int | None = None
        self._rings, self._named = 0, ""  # what is ringing is named on the first ring, and on every fourth
        self._fillers: dict[int, JitterBuffer] = {}
        self._audible: tuple[JitterBuffer, ...] = ()  # the last few tracks that reached the mixer

    def handle(self, command: Command) -> None:
        match command:
            case Think() | Read() | Release() | Permit() | Acknowledge() | Apologise() | Drop():
                self._handle_for(self.task(command.reply), command)
            case Chime():
                track = self._mixer.track()
                track.open_with_tone(tones.chime(), tones.RATE)
                track.finish()
                self._mixer.voice.play_first(track)
            case Cover():
                self._play_filler()
            case Ring():
                self._ring(self.task(command.reply))
            case Prepare():
                self.warm()

    def _handle_for(self, task: ReplyTask, command: Command) -> None:
        match command:
            case Think():
                self._named = ""
                text = self._context.texts.get(command.text)
                answer = task.answer = self._answerer.begin(task.id, text, command.joins)
                stream = self._answerer.stream(answer, task.cancel)
                task.think(_with_cached_opener(stream, answer, self.settings.device.language))
            case Read():
                self._urgent = task.id if command.urgent else None
                if recording := self._context.recording(command.text):
                    task.think(recording())
                else:
                    task.read(split(self._context.announcement(command.text)))
            case Release():
                bus = self._mixer.alert if task.id == self._urgent else self._mixer.voice
                bus.play(task.track, task.id)
                self._audible = (*self._audible[-1:], task.track)
            case Permit():
                task.permit()
            case Acknowledge():
                self._fillers[task.id] = filler = self._play_filler()
                self._audible = (filler, task.track)
            case Apologise():
                text = phrase(command.phrase, self.settings.device.language)
                task.apologise(text, voice_works=command.phrase != Phrase.CANNOT_SPEAK)
            case Drop():
                self._drop(task, command.keep)

    def _ring(self, task: ReplyTask) -> None:
        def clauses() -> Iterator[str]:
            sentences = " ".join(self._context.household.ringing())
            self._rings = self._rings + 1 if sentences == self._named else 0
            self._named = sentences
            if self._rings % NAME_EVERY_RINGS == 0:
                yield from split(sentences)

        self._urgent = task.id
        task.track.open_with_tone(tones.bell(), tones.RATE)
        task.read(clauses())

    def just_said(self, words: str) -> bool:
        return normalise(words) in normalise(self.spoken())

    def warm(self) -> None:
        self._answerer.warm()
        self._voice.router.warm()

    def spoken(self) -> str:
        """What the microphone may have heard of the speaker lately."""
        return " ".join(track.said(whole_clause=True) for track in self._audible)[-ECHO_CHARACTERS:]

    def close(self) -> None:
        for task in list(self._tasks.values()):
            self._drop(task, keep=False)
        self._answerer.close()
        self._voice.router.close()

    def task(self, reply: int) -> ReplyTask:
        if reply not in self._tasks:
            streaming = self.settings.tts.streaming
            filler = self._filler_text if self.settings.turn.acknowledge_after_s else ""
            self._tasks[reply] = ReplyTask(
                reply, self._mixer.track(), self._voice, streaming, self._faults, self._post, filler
            )
        return self._tasks[reply]

    def _play_filler(self) -> JitterBuffer:
        """Say "One moment", ahead of any reply."""
        track, text = self._mixer.track(), self._filler_text

        def write() -> None:
            with contextlib.suppress(Cancelled):
                write_phrase(track, text, self._voice.offline(text, voice_works=True))
            track.finish()

        self._audible = (track,)
        self._mixer.voice.play_first(track)
        start_thread("acknowledge", write, critical=False)
        return track

    def _drop(self, task: ReplyTask, keep: bool) -> None:
        del self._tasks[task.id]
        task.stop()
        if keep and task.answer:
            said = task.track.said()
            self._answerer.remember(task.answer, said.removesuffix(task.apology).strip())
        for track in filter(None, (task.track, self._fillers.pop(task.id, None))):
            self._mixer.remove(track)


def _with_cached_opener(stream: AnswerStream, answer: Answer, language: str) -> AnswerStream:
    """A command's first words may be a cached phrase, which can play at once. An LLM's stay in one piece."""
    with contextlib.closing(stream):
        for item in stream:
            if isinstance(item, Clause) and len(answer.clauses) == 1 and answer.kind == "command":
                yield from map(Clause, split_opener(item.text, language))
            else:
                yield item
