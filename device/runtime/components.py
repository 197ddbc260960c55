"""Builds the components of one speaker from its settings."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from device.actions import Source
from device.actions.base import HouseholdHooks
from device.actions.household import Household
from device.audio.aec.reference import EchoReference
from device.audio.capture import Capture
from device.audio.mixer import Mixer
from device.backends.base import Backend, BackendContext, TextStore
from device.backends.cascade.backend import Cascade
from device.hearing.capture_thread import CaptureThread
from device.messages.attention import Muted
from device.messages.base import Post
from device.runtime.announcer import Announcer
from device.runtime.health.problems import Faults
from device.runtime.sound_state import MicrophoneMute, Ringer, Volume
from device.settings.schema import Settings
from device.system.store.state import StateFile

Publish = Callable[[str, str, bool, bool], bool | None]


class Components:
    """`publish` is None in a rehearsal, which neither obeys nor changes the real microphone's mute."""

    def __init__(self, settings: Settings, post: Post, publish: Publish | None) -> None:
        self._post, state_dir = post, Path(settings.device.state_dir)
        self.on_erased: Callable[[], None] = lambda: None
        self.faults, self.texts, state = Faults(), TextStore(), StateFile(state_dir)
        self.announcer = Announcer(self.faults, post)

        reference = EchoReference()
        self.capture = Capture(settings.audio, reference)
        self.mixer = Mixer(post, reference)
        self.volume = Volume(settings.audio, self.mixer, state, datetime.now)
        self.mute = MicrophoneMute(self.capture, state, self._on_mute)

        hooks = HouseholdHooks(
            ringing_changed=self._on_ringing,
            announce=self.announcer.enqueue,
            publish=publish or (lambda *_: False),
            mute=(lambda: self.mute.set(True, Source.SPEECH)) if publish else (lambda: None),
            erased=self._on_erased,
        )
        self.household = Household(settings, self.volume, hooks)
        self.ears = ears = CaptureThread(
            settings, self.capture, lambda words: self.backend.just_said(words), post
        )
        context = BackendContext(
            microphone=self.capture.ring,
            mixer=self.mixer,
            post=post,
            household=self.household,
            faults=self.faults,
            texts=self.texts,
            announcement=self.announcer.text,
            wake_word=ears.wake_word.phrase if ears.wake_word else "",
            background_talk=lambda: ears.detector.focus.narrow,
        )
        self.backend: Backend = Cascade(settings, context)
        if ears.wake_check:
            ears.wake_check.recogniser = self.backend.score_phrase
        self._ringer = Ringer(self.household.timers, self.backend, post)
        if publish:
            self.mute.restore()

    def start(self, hear: bool) -> None:
        self.backend.start(hear)
        self.ears.start()

    def close(self) -> None:
        for part in (self.backend, self.capture, self.household):
            part.close()

    def _on_mute(self, on: bool) -> None:
        self._post(Muted(on))
        self.backend.set_muted(on)

    def _on_ringing(self) -> None:
        self._ringer.follow()

    def _on_erased(self) -> None:
        self.backend.forget()
        self.texts.clear()
        self.on_erased()
