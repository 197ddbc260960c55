"""Builds the components of one speaker from its settings."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from device.actions import Source
from device.actions.base import HouseholdHooks
from device.actions.household import Household, turned_off
from device.answer.build import answerer_for
from device.answer.intents.grammar import Grammar
from device.answer.phrases import OPENERS, fixed_texts, phrase
from device.audio.aec.reference import EchoReference
from device.audio.capture import Capture
from device.audio.mixer import Mixer
from device.hearing.capture_thread import CaptureThread
from device.messages.attention import Muted
from device.messages.base import Post
from device.messages.listening import Phrase
from device.messages.replying import Part
from device.runtime.announcer import Announcer
from device.runtime.asr_controller import AsrController
from device.runtime.health.problems import Faults
from device.runtime.reply_controller import ReplyController
from device.runtime.sound_state import MicrophoneMute, Ringer, Volume
from device.runtime.transcripts import Texts, TranscriptAnalyser
from device.settings.schema import Settings
from device.system.models.prefetch import fetch_reserve
from device.system.models.store import ModelStore, in_reserve
from device.system.net.cancel import Cancel
from device.system.store.state import StateFile
from device.system.workers.threads import start_thread
from device.tts.phrase_cache import CachedVoice, PhraseCache
from device.tts.providers.espeak import EspeakVoice
from device.tts.registry import voice_with_fallbacks


def grammar_for(settings: Settings) -> Grammar:
    return Grammar(settings.device.language, settings.commands.file, turned_off(settings))


Publish = Callable[[str, str, bool, bool], bool | None]


class Components:
    """`publish` is None in a rehearsal, which neither obeys nor changes the real microphone's mute."""

    def __init__(self, settings: Settings, post: Post, publish: Publish | None) -> None:
        self._settings, self._post = settings, post
        language, state_dir = settings.device.language, Path(settings.device.state_dir)
        self._closing = Cancel()
        self.on_erased: Callable[[], None] = lambda: None
        self.faults, self.texts, state = Faults(), Texts(), StateFile(state_dir)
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
        grammar = grammar_for(settings)
        self._answerer = answerer_for(settings, grammar, self.household.actions, self.household.memory)
        if self._answerer.responders:
            self.faults.watch(Part.LLM, [self._answerer.responders.roster])

        self._voice = voice = voice_with_fallbacks(settings)
        self.faults.watch(Part.TTS, voice.rosters.values())
        cache = PhraseCache(state_dir, voice.identity)
        self._book = CachedVoice(voice, EspeakVoice(language), cache, fixed_texts(language).union(OPENERS))
        self.replier = ReplyController(
            settings, self._answerer, self._book, self.mixer, self._text_of, self.faults, post
        )
        self.ears = CaptureThread(settings, self.capture, self.replier.just_said, post)
        wake_word = self.ears.wake_word.phrase if self.ears.wake_word else ""
        reader = TranscriptAnalyser(grammar, self.texts, wake_word, self.replier.spoken)
        self.listener = AsrController(settings, self.capture.ring, reader, self.faults, post)
        if self.ears.wake_check:
            self.ears.wake_check.recogniser = self.listener.roster.first.service.surprise_at
        self._ringer = Ringer(self.household.timers, self.listener, post)
        if publish:
            self.mute.restore()

    def start(self, hear: bool) -> None:
        self.replier.warm()
        with ThreadPoolExecutor(1) as pool:
            voice = pool.submit(self._book.voice.start)
            if hear:
                self.listener.start()
            voice.result()
        self.ears.start()

    def providers(self) -> dict[str, str]:
        """The provider in use at each stage."""
        responders = self._answerer.responders
        return {
            "asr": self.listener.roster.best.name,
            "llm": responders.roster.best.name if responders else "none",
            "tts": self._voice.rosters[self._voice.home].best.name,
        }

    def make_phrases(self, idle: Callable[[], bool]) -> None:
        """In the background, while nobody is talking. The fallbacks' models are fetched too."""
        language = self._settings.device.language
        openers = [opener for opener in OPENERS if opener.isascii() == (language == "en")]
        work = ([*openers, *(phrase(which, language) for which in Phrase)], idle, self._closing)
        start_thread("phrases", self._book.make_ahead, *work, critical=False)
        if ModelStore(self._settings.models).lacking(in_reserve(self._settings)):
            fetch = (self._settings, self._closing.wait)
            start_thread("reserve", fetch_reserve, *fetch, critical=False)

    def close(self) -> None:
        self._closing.fire()
        for part in (self.replier, self.listener, self.capture, self.household):
            part.close()

    def _text_of(self, number: int) -> str:
        return self.announcer.text(number) if number < 0 else self.texts.get(number)

    def _on_mute(self, on: bool) -> None:
        self._post(Muted(on))
        self.listener.expect_speech(not on)

    def _on_ringing(self) -> None:
        self._ringer.follow()

    def _on_erased(self) -> None:
        self._answerer.forget()
        self.texts.clear()
        self.on_erased()
