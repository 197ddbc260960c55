"""One turn's recognition: feeds the ring to a stream, and to another if that ends or fails."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

from device.asr.base import Recogniser, RecognitionStream, Transcript, join
from device.asr.preconnect import PreconnectedStream
from device.audio.ring_buffer import RingBuffer
from device.messages.base import PER_MS
from device.messages.errors import Fault, ServiceError
from device.system.net.fallback_chain import FallbackChain, Provider
from device.system.workers.threads import start_thread

# Before the first sound. Short, since Deepgram catches up at only 1.25 times real time.
PRE_ROLL = 300 * PER_MS
INSIST_AFTER_S = 1.0
LINGER_S = 1.0  # for a late last word, after the turn is over
TAKE_TIMEOUT_S = 600.0  # the recogniser's own `connect_timeout_s` ends that wait
LONGEST_WAIT_S = 8.0  # leaves a fallback some of the 12 s that the core waits for text
HOLD_AFTER_S = 0.5  # of waiting for text. More silence sent into a dead network would only block
NOT_RETRIED = (Fault.TIMEOUT, Fault.KEY_REFUSED, Fault.NO_CREDIT, Fault.RATE_LIMITED)


class _Flush(NamedTuple):
    position: int  # the audio up to here is sent first
    speech_end: int  # the text must cover this much


@dataclass
class _Leg:
    """One stream, and the stretch of the ring that it was given."""

    provider: Provider[Recogniser]
    stream: RecognitionStream
    start: int
    before: str  # the text of earlier legs
    sent: int = 0
    text: str = ""
    covers: int = 0
    final_covers: int = 0
    progress_at: float = -inf
    asked: tuple[int, float] | None = None  # the end of the speech that the last flush is for, and when
    abandoned: bool = False
    error: ServiceError | None = None
    ended: threading.Event = field(default_factory=threading.Event)


class RecognitionSession:
    """`on_text` gets all the turn's text so far, with `covers` as a position in the ring."""

    def __init__(
        self,
        roster: FallbackChain[Recogniser],
        spares: Mapping[Provider[Recogniser], PreconnectedStream],
        ring: RingBuffer,
        on_text: Callable[[Transcript], None],
        on_error: Callable[[ServiceError], None],
        on_loading: Callable[[], None],
        thrifty: bool = False,
        opening: str = "",
    ) -> None:
        self._opening = opening  # the wake word, if the audio begins with it
        self._thrifty = thrifty  # nothing is sent from a flush until speech resumes
        self._roster, self._spares, self._ring = roster, spares, ring
        self.provider = roster.best
        self._traits = self.provider.service.traits
        self._text_timeout_s = self._traits.final_timeout_s
        self._credited = False  # a provider is judged once in a turn
        self._timed = True  # a backlog or a model that is loading says nothing of its speed
        self._on_text, self._on_error, self._on_loading = on_text, on_error, on_loading
        self._flush: _Flush | None = None  # wanted for the present pause
        self._speech_from: int | None = None  # where speech began again after the last flush
        self._stopped = threading.Event()
        self.connect_ms: int | None = None

    def start(self, position: int) -> None:
        start = max(0, position - PRE_ROLL)
        start_thread("asr-send", self._run, start, critical=False)

    def flush(self, position: int, end: int) -> None:
        self._flush = _Flush(position, end)
        self._ring.wake()

    def resume(self, position: int) -> None:
        self._flush = None
        self._speech_from = self._speech_from or position
        self._ring.wake()

    def stop(self) -> None:
        self._stopped.set()
        self._ring.wake()

    def _run(self, start: int) -> None:
        """The ring still has the audio, so each fallback hears the turn from its start."""
        errors: list[ServiceError] = []
        for provider, backed in self._roster.in_turn():
            self.provider, self._traits = provider, provider.service.traits
            self._text_timeout_s = self._traits.final_timeout_s
            if backed and provider.limits.give_up_s < inf:
                self._text_timeout_s = min(provider.limits.give_up_s, LONGEST_WAIT_S)
            self._credited, self._timed = False, not errors and not provider.service.cold
            if provider.service.cold:
                self._on_loading()
            try:
                self._recognise(provider, start, backed)
                return
            except ServiceError as error:
                if self._stopped.is_set():
                    return
                if error is not provider.error:
                    provider.failed(error)
                errors.append(error)
        self._on_error(errors[0])

    def _recognise(self, provider: Provider[Recogniser], start: int, backed: bool) -> None:
        before, retried = "", False
        while not self._stopped.is_set():
            began = time.monotonic()
            leg = _Leg(provider, self._open(provider, backed), start, before, sent=start)
            leg.stream.expect("" if before else self._opening)
            self.connect_ms = round((time.monotonic() - began) * 1000)
            start_thread("asr-read", self._read, leg, critical=False)
            try:
                self._feed(leg)
            except ServiceError as error:
                leg.abandoned = True
                # One socket may die while it idles or in mid-sentence, with the service none the worse.
                if retried or error.fault in NOT_RETRIED:
                    raise
                retried = True
                continue
            finally:
                leg.stream.close()
            if leg.final_covers and not self._credited:  # its text came before it was asked for
                self._credited = True
                provider.served()
            while self._speech_from is None and not self._stopped.is_set():
                self._ring.wait(self._ring.end + 1, 0.1)
            before, start = leg.text, max(leg.sent, (self._speech_from or 0) - PRE_ROLL)

    def _open(self, provider: Provider[Recogniser], backed: bool) -> RecognitionStream:
        spare, known = self._spares.get(provider), provider.error
        if warm := spare and spare.take(TAKE_TIMEOUT_S):
            return warm
        if backed and provider.error and provider.error is not known:  # the handshake just waited for
            raise provider.error
        return provider.service.open()

    def _feed(self, leg: _Leg) -> None:
        """Returns when the turn is over, or when the stream has ended with all its text."""
        packet = self._traits.packet_ms * PER_MS
        flushed: _Flush | None = None  # the last that this stream was asked for
        flushed_at, closed = inf, False
        while not self._stopped.is_set():
            if leg.error:
                raise leg.error
            if closed and leg.final_covers >= leg.sent:
                return
            if leg.ended.is_set() and leg.final_covers < leg.sent:
                raise ServiceError(Fault.BAD_REPLY, "The recogniser ended its stream without the text.")
            flush, now = self._flush, time.monotonic()
            paused = flush is not None and flush == flushed
            awaited = paused and flush is not None and leg.final_covers < flush.speech_end
            held = awaited and self._traits.answers_every_flush and now - flushed_at > HOLD_AFTER_S
            if not closed and not held and not (self._thrifty and paused):
                new = flush if flush != flushed else None
                whole_packets = (self._ring.end - leg.sent) // packet * packet
                self._send(leg, new.position if new else leg.sent + whole_packets)
                if new:
                    self._speech_from = None if self._flush == new else self._speech_from
                    leg.asked = (new.speech_end, now)
                    leg.stream.flush()
                    flushed, flushed_at, closed = new, now, self._traits.flush_ends_stream
            if closed or (flush and flush == flushed and leg.final_covers < flush.speech_end):
                waited = now - max(flushed_at, leg.progress_at)
                if waited > self._text_timeout_s:
                    cause = f"The recogniser gave no text for {waited:.1f} s."
                    raise ServiceError(Fault.TIMEOUT, cause, "Run `earshot doctor`.")
                if waited > INSIST_AFTER_S and not closed and not self._traits.answers_every_flush:
                    leg.stream.finish()
                    closed = True
            if self._flush == flush:
                self._ring.wait(self._ring.end + 1, 0.1)
        leg.ended.wait(LINGER_S)

    def _send(self, leg: _Leg, until: int) -> None:
        packet = self._traits.packet_ms * PER_MS
        if 0 < until - leg.sent < packet:  # filled up, if the ring has more
            until = max(until, min(leg.sent + packet, self._ring.end))
        while leg.sent < until:
            pcm = self._ring.read(leg.sent, min(until, leg.sent + packet))
            leg.sent += len(pcm)
            leg.stream.send(pcm.tobytes())

    def _read(self, leg: _Leg) -> None:
        try:
            while True:
                if not (result := leg.stream.read(1.0)):
                    continue
                covers = leg.start + result.covers
                if covers > leg.covers:
                    leg.covers, leg.progress_at = covers, time.monotonic()
                if not result.final and not result.interim:
                    continue  # silence after a final takes nothing from it
                goes_on = result.settled or result.interim  # so the last leg did not end the sentence
                settled = join([leg.before.rstrip(".。") if goes_on else leg.before, result.settled])
                leg.text = join([settled, result.interim])
                if result.final:
                    leg.final_covers = covers
                if leg.abandoned:
                    break
                self._on_text(replace(result, settled=settled, covers=covers))
                if result.final and leg.asked and covers >= leg.asked[0] and not self._credited:
                    self._credited = True
                    leg.provider.served(time.monotonic() - leg.asked[1] if self._timed else None)
        except ServiceError as error:
            leg.error = error
        except EOFError:
            pass
        leg.ended.set()
        self._ring.wake()
