"""Carries out the core's commands to the recogniser."""

import logging
import threading
from functools import partial

from msgspec.structs import replace

from device.asr.base import Recogniser, Transcript
from device.asr.preconnect import PreconnectedStream
from device.asr.registry import roster_for, unknown_models
from device.asr.session import RecognitionSession
from device.audio.ring_buffer import RingBuffer
from device.backends.base import FaultSink
from device.backends.cascade import MOONSHINE_CHILD
from device.backends.cascade.transcripts import TranscriptAnalyser
from device.messages.base import Post
from device.messages.errors import EarshotError, Fault, ServiceError
from device.messages.listening import Flush, KeepListening, Listen, Loading, NotHeard, StopListening
from device.messages.replying import Part
from device.settings.schema import Settings
from device.settings.sections import AsrSettings
from device.system.net.fallback_chain import FallbackChain, Provider
from device.system.workers.threads import start_thread

log = logging.getLogger(__name__)

FIRST_CONNECTION_S = 2.0


class AsrController:
    def __init__(
        self, settings: Settings, ring: RingBuffer, reader: TranscriptAnalyser, faults: FaultSink, post: Post
    ) -> None:
        self._settings, self._ring, self._reader = settings, ring, reader
        self._faults, self._post = faults, post
        self.roster = roster = roster_for(settings, MOONSHINE_CHILD)
        for warning in unknown_models(settings):
            log.warning("%s", warning)
        self.traits = roster.first.service.traits
        self._spares = {
            one: PreconnectedStream(one.service, partial(self._on_connection, one)) for one in roster.all
        }
        self._in_use, self._keep_open = roster.first, False
        self._switching = threading.Lock()
        self._guard = FallbackChain([roster.first]) if settings.asr.provider == "local" else None
        self._session: RecognitionSession | None = None
        self._latest: RecognitionSession | None = None
        self._refusals: dict[Provider[Recogniser], ServiceError | None] = {}
        self.expect_speech(True)
        faults.watch(Part.ASR, [roster])
        for provider in roster.all:
            provider.watch(self._follow_roster)

    @property
    def spare(self) -> PreconnectedStream:
        return self._spares[self._in_use]

    @property
    def provider(self) -> str:
        """The recogniser that served the latest turn."""
        return (self._latest.provider if self._latest else self._in_use).name

    @property
    def connect_ms(self) -> int | None:
        """How long the latest turn waited for its stream."""
        return self._latest.connect_ms if self._latest else None

    def start(self) -> None:
        self.roster.first.service.start()
        self.spare.start(FIRST_CONNECTION_S)

    def expect_speech(self, on: bool) -> None:
        """A socket is kept open only where any speech may start a turn; otherwise waking opens it."""
        with self._switching:
            self._keep_open = on and self._settings.listen.mode == "open"
            self.spare.keep_open(self._keep_open)

    def guard(self, on: bool) -> None:
        """Load a recogniser that keeps the audio on the device, for as long as something rings."""
        if self._settings.asr.provider == "local" or self._settings.listen.mode != "wake":
            return
        if on and not self._guard:
            try:
                self._guard = roster_for(replace(self._settings, asr=AsrSettings()), MOONSHINE_CHILD)
            except EarshotError as error:
                log.warning('"Stop" needs the wake word: %s', error)
            else:
                local = self._guard.first.service
                start_thread("asr-guard", _load, local, critical=False)
        elif not on and (guard := self._guard):
            self._guard = None
            guard.first.service.close()

    def carry_out(self, command: Listen | Flush | KeepListening | StopListening, thrifty: bool) -> None:
        """`thrifty` keeps the pauses from the recogniser, since other talk fills them."""
        match command:
            case Listen():
                self._open(command, thrifty)
            case Flush() if self._session:
                self._session.flush(command.position, command.end)
            case KeepListening() if self._session:
                self._session.resume(command.start)
            case StopListening() if self._session:
                self._session.stop()
                self._session = None
                self.spare.refill()

    def close(self) -> None:
        if self._session:
            self._session.stop()
        self.guard(False)
        self.roster.close()
        for provider, spare in self._spares.items():
            spare.close()
            provider.service.close()

    def _follow_roster(self) -> None:
        """Only the provider in use has a stream kept open: a failing one is left alone."""
        with self._switching:
            if (best := self.roster.best) is not self._in_use:
                self.spare.keep_open(False)
                self._in_use = best
                self.spare.start(0)
                self.spare.keep_open(self._keep_open)

    def _on_connection(self, provider: Provider[Recogniser], error: ServiceError | None) -> None:
        # A handshake mends only the faults that a handshake can show.
        if error:
            provider.failed(error)
        elif provider.error is self._refusals.get(provider):
            provider.mend()
        self._refusals[provider] = error

    def _open(self, listen: Listen, thrifty: bool) -> None:
        read = self._reader.for_turn(listen)

        def on_text(result: Transcript) -> None:
            self._post(read(result))
            if not listen.local_only:
                self._faults.note(Part.ASR, None)

        def on_error(error: ServiceError) -> None:
            self._faults.note(Part.ASR, error)
            self._post(NotHeard(listen.turn, error.fault))

        roster, spares = (self._guard, {}) if listen.local_only else (self.roster, self._spares)
        if roster is None:
            self._post(NotHeard(listen.turn, Fault.CRASHED))
            return
        on_loading = partial(self._post, Loading(listen.turn))
        opening = self._reader.wake_word if listen.woken else ""
        self._session = RecognitionSession(
            roster, spares, self._ring, on_text, on_error, on_loading, thrifty, opening
        )
        self._latest = self._session
        self._session.start(listen.start)
        if self.roster.settled:
            for provider in self.roster.all:
                provider.service.unload()


def _load(recogniser: Recogniser) -> None:
    try:
        recogniser.start()
    except ServiceError as error:
        log.warning("%s", error)
