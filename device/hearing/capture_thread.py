"""The capture thread: blocks from the card become samples in the ring buffer, and frames become events."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from device.audio.capture import Capture
from device.audio.ring_buffer import Samples
from device.hearing.barge_in import BargeIn, StopSpotter
from device.hearing.detector import NEAR_EXIT, SpeechDetector
from device.hearing.silero import FRAME, Silero
from device.messages.base import Post
from device.messages.listening import Voiced
from device.settings.schema import ListenSettings, Settings
from device.system.models.store import VAD, ModelStore
from device.system.workers.threads import RestartableThread

if TYPE_CHECKING:
    from device.hearing.wake import WakeWord
    from device.hearing.wake_check import WakeCheck

NEAR = 0.2  # of the cutoff
OVER_FRAMES = 20  # a rise is over after this long under it; a second look can still wake until then


class NearMisses:
    """Finds peaks of the wake word's score that fell short of the cutoff."""

    def __init__(self) -> None:
        self._peak, self._woke, self._left = 0.0, False, 0

    def feed(self, score: float, cutoff: float, woke: bool) -> float:
        """Called with every frame. The peak once a rise has ended without a wake, else 0."""
        if woke or score >= NEAR * cutoff:
            self._peak, self._woke, self._left = max(self._peak, score), self._woke or woke, OVER_FRAMES
            return 0.0
        if not self._left:
            return 0.0
        self._left -= 1
        if self._left:
            return 0.0
        peak, self._peak, self._woke = 0.0 if self._woke else self._peak, 0.0, False
        return peak


class CaptureThread:
    """Runs the VAD, the wake word and the "stop" spotter on each frame."""

    def __init__(
        self,
        settings: Settings,
        capture: Capture,
        just_said: Callable[[str], bool],
        post: Post,
        on_near_miss: Callable[[float, float, bool], None] = lambda score, cutoff, own_voice: None,
        score_phrase: Callable[[str, bytes], float | None] = lambda phrase, pcm: None,
        only_tones: Callable[[], bool] = lambda: False,
    ):
        self._capture, self._just_said, self._post = capture, just_said, post
        self._vad = vad = Silero(ModelStore(settings.models).path(VAD))
        self.detector = SpeechDetector(vad, settings.vad, capture.time_of)
        self._barge_in, self._spotter = BargeIn(capture.ring, capture.echo), StopSpotter()
        self.stoppable = False  # set from any thread: a reply is under way, or something rings
        self._on_near_miss = on_near_miss
        self.on_frame: Callable[[float, float], None] | None = None  # the VAD's score and the wake word's
        self.thread = RestartableThread("hearing", self._run, self._recover)
        self._near_misses, self._was_muted = NearMisses(), False
        self._score_phrase, self._only_tones = score_phrase, only_tones
        self.wake_word: WakeWord | None = None
        self.wake_check: WakeCheck | None = None
        if settings.listen.mode == "wake":
            self.load_wake_word(settings.listen)

    def load_wake_word(self, settings: ListenSettings) -> None:
        """From any thread."""
        from device.hearing import wake, wake_check

        word = wake.WakeWord(settings)
        self.wake_word, self.wake_check = (
            word,
            wake_check.WakeCheck(word, self._capture.ring, self._score_phrase),
        )

    def phrase(self) -> str:
        """The wake word as it is spoken, or empty if there is none."""
        return self.wake_word.phrase if self.wake_word else ""

    def start(self) -> None:
        self.thread.start()

    def _recover(self) -> None:
        """The blocks have waited, so nothing is lost but the models' state, which may be the cause."""
        self._vad.reset()
        self._barge_in.reset()
        if self.wake_word:
            self.wake_word.reset()

    def _run(self) -> None:
        while self._capture.pump():
            self.catch_up()

    def catch_up(self) -> None:
        """Take every whole frame that the ring has gained."""
        capture, detector = self._capture, self.detector
        if capture.frame_edge is not None:
            detector.align(capture.frame_edge)
        while (at := detector.position) + FRAME <= capture.ring.end:
            if capture.muted:
                self._was_muted = capture.batching = True
                detector.skip()
                continue
            if self._was_muted and self.wake_word:
                self.wake_word.reset()
            self._was_muted, frame = False, capture.ring.read(at, at + FRAME)
            self._hear_speech(frame, at + FRAME)
            self._hear_wake_word(frame, at + FRAME)
            if on_frame := self.on_frame:
                on_frame(detector.probability, self.wake_word.score if self.wake_word else 0.0)

    def _hear_speech(self, frame: Samples, end: int) -> None:
        echo = self._capture.echo
        echoing = echo.active(end)
        near, stop = self._barge_in.scores(end) if echoing or self.stoppable else (0.0, 0.0)
        if near >= NEAR_EXIT and not self.detector.speaking and echo.leaks(end):
            near = 0.0
            stop = 0.0 if self._just_said("stop") else stop
        if echo.misaligned(end):  # the echo then scores as a person, and any of its words as "stop"
            near = near if self.detector.speaking else 0.0
            stop = stop if self._only_tones() else 0.0
        if event := self.detector.feed(frame, near if echoing else None):
            self._post(event)
        if self.detector.focus.only_background:
            stop = 0.0
        if word := self._spotter.feed(end, stop, isinstance(event, Voiced), self.detector.vad_agrees):
            self._post(word)
        self._capture.batching = not (event or echoing or self.stoppable)

    def _hear_wake_word(self, frame: Samples, end: int) -> None:
        word, check = self.wake_word, self.wake_check
        if not word or not check:
            return
        if (ago := check.wakes(frame, end)) is not None:
            if self._capture.echo.active(end - ago) and self._just_said(word.phrase):
                self._on_near_miss(word.score, word.cutoff, True)
            else:
                self._post(self.detector.wake(ago))
        if peak := self._near_misses.feed(word.score, word.cutoff, ago is not None):
            self._on_near_miss(peak, word.cutoff, False)
