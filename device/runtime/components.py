from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from device.actions.base import HouseholdHooks, Source
from device.actions.household import Household
from device.actions.media.player import MediaHooks, MediaPlayer, MediaState
from device.audio.aec.reference import EchoReference
from device.audio.capture import Capture
from device.audio.card import Ports
from device.audio.mixer import Mixer
from device.backends.base import Backend, BackendContext, TextStore
from device.backends.cascade.backend import Cascade
from device.hearing.capture_thread import CaptureThread
from device.messages.attention import InCall, MediaPlaying, Muted
from device.messages.base import CardLost, Command, Event, Post
from device.runtime.announcer import Announcer, TypedRequests
from device.runtime.health.problems import Faults
from device.runtime.sound_state import MicrophoneMute, Ringer, Volume
from device.runtime.wake_choice import WakeWordChoice
from device.settings.schema import Settings
from device.system.store.state import StateFile

if TYPE_CHECKING:
    from device.actions.calls.telephone import Telephone
    from device.backends.home_assistant import HomeAssistantPipeline


def backend_for(settings: Settings, context: BackendContext) -> Backend:
    if settings.realtime.provider == "none":
        return Cascade(settings, context)
    from device.backends.speech_to_speech.backend import SpeechToSpeech

    return SpeechToSpeech(settings, context)


class Components:
    """The components of one speaker, wired together. Nothing outside `runtime` sees them."""

    def __init__(
        self,
        settings: Settings,
        post: Post,
        publish: Callable[[str, str, bool, bool], bool | None],
        erase_traces: Callable[[], None],
        on_near_miss: Callable[[float, float, bool], None],
        simulated: bool,
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_change = on_change
        self._post, self._erase_traces = post, erase_traces
        self.faults, self.texts, state = Faults(), TextStore(), StateFile(Path(settings.device.state_dir))
        self.announcer = Announcer(self.faults, post, self.texts.new_number)
        self.typed = TypedRequests()

        reference = EchoReference()
        self.capture = Capture(settings.audio, reference)
        self.mixer = Mixer(post, reference)
        self.ports = Ports(self.mixer.open, self.capture.put, self.mixer.render, lambda: post(CardLost()))
        self.volume = Volume(settings, self.mixer, state, datetime.now)
        self.mute = MicrophoneMute(self.capture, state, self._on_mute)

        media_hooks = MediaHooks(self._on_media, lambda text: self.announcer.say(text, urgent=False))
        self.media = MediaPlayer(settings, self.mixer, self.volume.music, media_hooks)

        self.telephone: Telephone | None = None
        prompts: tuple[str, ...] = ()
        if settings.sip.uri:
            from device.actions.calls import telephone

            call_hooks = telephone.TelephoneHooks(
                lambda text: self.announcer.say(text, urgent=False),
                lambda: not self.detector.focus.engaged,
                lambda text: self.backend.synthesise(text),
                self._on_call,
            )
            self.telephone = telephone.Telephone(settings, self.capture, self.mixer, call_hooks)
            prompts = tuple(telephone.prompt_texts(settings).values())

        hooks = HouseholdHooks(
            ringing_changed=lambda: self._ringer.follow(),
            announce=self.announcer.say,
            publish=publish,
            mute=lambda: None if simulated else self.mute.set(True, Source.SPEECH),
            erased=self._on_erased,
        )
        self.household = Household(settings, self.volume, hooks, media=self.media, telephone=self.telephone)
        self.actions = self.household.actions
        self.wake_choice = WakeWordChoice(settings, state)
        # The backend needs the wake word, so it is built second and these look it up when called.
        self.hearing = hearing = CaptureThread(
            self.wake_choice.applied_to(settings),
            self.capture,
            lambda words: self.backend.just_said(words),
            post,
            on_near_miss,
            lambda phrase, pcm: self.backend.score_phrase(phrase, pcm),
            lambda: self.mixer.only_tones,
        )
        self.detector = hearing.detector
        self.voice_pipeline: HomeAssistantPipeline | None = None
        if settings.esphome.key and not simulated:
            from device.backends import home_assistant

            self.voice_pipeline = home_assistant.HomeAssistantPipeline(
                settings, self.capture.ring, hearing.phrase
            )
        context = BackendContext(
            microphone=self.capture.ring,
            mixer=self.mixer,
            post=post,
            household=self.household,
            faults=self.faults,
            texts=self.texts,
            announcement=self.announcer.text,
            wake_word=hearing.phrase(),
            background_talk=lambda: self.detector.focus.narrow,
            simulated=simulated,
            recording=self.announcer.recordings.get,
            pipeline=self.voice_pipeline,
            announce=lambda text: self.announcer.say(text, urgent=False),
            phrases=prompts,
        )
        self.backend: Backend = backend_for(settings, context)
        self._ringer = Ringer(self.household, self.media, self.volume, self.backend, post)
        if not simulated:
            self.mute.restore()

    def start(self, hear: bool) -> None:
        self.backend.start(hear)
        self.hearing.start()

    def follow(self, command: Command) -> None:
        self.announcer.follow(command)
        self.typed.follow(command)

    def on_step(self, event: Event, commands: list[Command], stoppable: bool) -> None:
        self.hearing.stoppable = stoppable
        self._ringer.on_step(event, commands)
        if self.voice_pipeline:
            self.voice_pipeline.follow(event, commands)

    def reconfigure(self, settings: Settings) -> None:
        self.volume.reconfigure(settings)
        self.media.reconfigure(settings)
        self.detector.reconfigure(settings.vad)
        self.household.reconfigure(settings)
        if self.telephone:
            self.telephone.reconfigure(settings)
        self.backend.reconfigure(settings)

    def close(self) -> None:
        if self.telephone:
            self.telephone.close()
        for part in (self.media, self.backend, self.capture, self.household):
            part.close()

    def _on_mute(self, on: bool) -> None:
        self._post(Muted(on))
        self.backend.set_muted(on)

    def _on_media(self, state: MediaState) -> None:
        self._post(MediaPlaying(state == "playing"))
        self._on_change()

    def _on_call(self, on: bool, talking: bool) -> None:
        self._post(InCall(on, talking))
        self._on_change()
        self.backend.set_in_call(on)

    def _on_erased(self) -> None:
        self.backend.forget()
        self.texts.clear()
        self._erase_traces()
