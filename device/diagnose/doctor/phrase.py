"""Follow one spoken phrase through each stage, as the speaker would, and name where it stops."""

from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from device.asr.probe import transcribe
from device.asr.registry import recogniser_from
from device.audio.capture import Capture
from device.audio.convert import Floats
from device.backends.cascade import MOONSHINE_CHILD
from device.diagnose.doctor.card_tests import LISTEN
from device.diagnose.doctor.checks import Check, Fail, Probe, Skip, Warn, attempt
from device.diagnose.doctor.recording import MOST_CLIPPED, Channel, Recording, clipping, wrong_channel
from device.diagnose.doctor.services import check_service
from device.hearing.detector import SpeechDetector
from device.hearing.silero import FRAME, Silero
from device.hearing.wake import WakeWord
from device.messages.base import RATE
from device.messages.errors import EarshotError, ProbeResult
from device.messages.listening import Voiced
from device.settings.schema import Settings
from device.system.models.store import VAD, ModelStore
from device.system.workers.threads import in_background

PAUSE_S, MARGIN_S = 1.2, 0.4  # the pause that ends the phrase, and what is kept on either side
RISE_DB, AUDIBLE_DB, FAINT_DB = 8, -65, -48
NEAR_MISS = 0.3  # of the cutoff


class _Vad(Silero):
    best = 0.0  # the highest probability so far

    def __call__(self, frame: Floats) -> float:
        probability = super().__call__(frame)
        self.best = max(self.best, probability)
        return probability


def _has_sound(channel: Channel) -> bool:
    return channel.loudest_db > max(AUDIBLE_DB, channel.floor_db + RISE_DB)


@dataclass
class _Phrase:
    settings: Settings
    recording: Recording
    span: tuple[int, int] | None = None
    wake_score: float = 0.0
    woke: bool = False

    def hear(self, seconds: float) -> None:
        settings, recording = self.settings, self.recording
        self.vad = _Vad(ModelStore(settings.models).path(VAD))
        self.wake = WakeWord(settings.listen) if settings.listen.mode == "wake" else None
        detector, step = SpeechDetector(self.vad, settings.vad), 8 * FRAME
        for at in range(0, round(seconds * RATE), step):
            recording.wait(at + step)
            for frame in recording.clean()[at : at + step].reshape(-1, FRAME):
                if isinstance(event := detector.feed(frame), Voiced):
                    self.span = (self.span[0] if self.span else event.start, event.end)
                if self.wake:
                    self.woke |= self.wake.feed(frame)
                    self.wake_score = max(self.wake_score, self.wake.score)
            if self.span and detector.position - self.span[1] > PAUSE_S * RATE:
                break
        self.channels = recording.channels()
        self.number = min(recording.capture.channel, len(self.channels))
        self.own = self.channels[self.number - 1]

    def level(self) -> str:
        loudest = max(channel.loudest_db for channel in self.channels)
        gain = "Raise its gain in `alsamixer -V capture`, or audio.input_gain_db in the settings."
        if all(channel.zeros == 1 for channel in self.channels):
            fix = (
                "Check its own mute switch and plug it in again, or choose another with `sudo earshot setup`."
            )
            raise Fail("zeros", "The microphone gave only zeros.", fix)
        if self.own.clipped > MOST_CLIPPED:
            raise clipping(self.own, Warn if self.span else Fail)
        if not self.span and not any(map(_has_sound, self.channels)):
            cause = f"Nothing was louder than the room, at {loudest:.0f} dBFS."
            raise Fail("too_quiet", cause, f"Speak closer to the microphone. {gain}")
        if (gained := loudest + self.settings.audio.input_gain_db) < FAINT_DB:
            raise Warn("too_quiet", f"The sound is faint: {gained:.0f} dBFS at its loudest.", gain)
        return f"{loudest:.0f} dBFS at its loudest, in a room at {self.own.floor_db:.0f}"

    def channel(self) -> str:
        levels = ", ".join(f"{n}: {one.loudest_db:.0f}" for n, one in enumerate(self.channels, 1))
        active = {n: one.loudest_db for n, one in enumerate(self.channels, 1) if _has_sound(one)}
        if not self.span and self.number not in active:
            best = max(active, key=active.__getitem__)
            cause = f"The sound is on channel {best}, but channel {self.number} is in use (dBFS {levels})."
            raise wrong_channel(cause, best)
        return f"channel {self.number} is in use (dBFS {levels})"

    def wake_word(self) -> str:
        if not (wake := self.wake):
            raise Skip(f"listen.mode is {self.settings.listen.mode}")
        score = f'"{wake.phrase}" scored {self.wake_score:.2f}, and needs {wake.cutoff:.2f}'
        if self.woke:
            return score
        fix = f'Begin with "{wake.phrase}", or choose another word with `sudo earshot setup`.'
        if self.wake_score > wake.cutoff * NEAR_MISS:
            fix = "Raise listen.sensitivity in the settings, then run `earshot reload`."
        raise Fail("not_woken", f"The wake word {score}.", fix)

    def speech(self) -> str:
        score = f"probability {self.vad.best:.2f}, and vad.enter is {self.settings.vad.enter:g}"
        if not self.span:
            fix = "Speak closer, with less noise. `earshot monitor` shows the probability as you do."
            raise Fail("no_speech", f"The sound was not taken for speech: {score}.", fix)
        return f"{(self.span[1] - self.span[0]) / RATE:.1f} s of speech: {score}"

    def pcm(self) -> bytes:
        start, end = np.add(self.span or (0, 0), (-MARGIN_S * RATE, MARGIN_S * RATE)).astype(int)
        return self.recording.clean()[max(0, start) : end].tobytes()


def follow(settings: Settings, capture: Capture, seconds: float) -> list[Check]:
    """Waits that long for a phrase. It reaches the recogniser only if every earlier stage passes."""
    with Recording(capture) as recording, ExitStack() as held:
        phrase = _Phrase(settings, recording)
        try:
            recogniser = held.enter_context(closing(recogniser_from(settings.asr, settings, MOONSHINE_CHILD)))
            loading = in_background(recogniser.start)
        except EarshotError as error:  # it belongs to the last stage
            (loading := Future()).set_exception(error)
        phrase.hear(seconds)

        def words() -> ProbeResult:
            loading.result()
            result, took_s = transcribe(recogniser, phrase.pcm(), "asr")
            if not (text := result.settled.strip()):
                fix = "Check device.language with `earshot config show`, and speak closer."
                raise Fail("no_words", f"{settings.asr.provider} found no words in the speech.", fix)
            said = f'{settings.asr.provider} heard "{text[:200]}" in {took_s * 1000:.0f} ms'
            return ProbeResult(said, took_s)

        stages: tuple[Probe, ...] = (
            lambda: "not muted",
            phrase.level,
            phrase.channel,
            phrase.wake_word,
            phrase.speech,
            partial(check_service, "asr", words),
        )
        results: list[Check] = []
        for name, stage in zip(LISTEN, stages, strict=True):
            results.append(attempt(name, stage))
            if results[-1].status == "fail":
                break
        recording.obey_mute()
    return results
