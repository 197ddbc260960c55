"""Builds the parts of one speaker from its settings."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

from device.actions import Door
from device.actions.household import Hooks, Household
from device.answer.openers import OPENERS
from device.answer.phrases import fixed_texts, phrase
from device.answer.table import answerer_for
from device.audio.capture import Capture
from device.audio.mixer import Mixer
from device.audio.reference import Reference
from device.messages.attention import Muted
from device.messages.base import Post
from device.messages.replying import Part
from device.messages.words import Phrase
from device.net.cancel import Cancel
from device.runtime.announcer import Announcer
from device.runtime.ears import Ears
from device.runtime.faults import Faults
from device.runtime.listener import Listener
from device.runtime.mute import Mute
from device.runtime.reader import Reader
from device.runtime.replier import Replier
from device.runtime.ringer import Ringer
from device.runtime.sentences import grammar_for
from device.runtime.texts import Texts
from device.runtime.volume import Volume
from device.settings.schema import Settings
from device.store.models import ModelStore, in_reserve
from device.store.reserve import fetch_reserve
from device.store.state import State
from device.tts.cache import PhraseCache
from device.tts.espeak import Espeak
from device.tts.phrasebook import Phrasebook
from device.tts.table import voice_with_fallbacks

Publish = Callable[[str, str, bool, bool], bool | None]


class Parts:
    """`publish` is None in a rehearsal, which neither obeys nor changes the real microphone's mute."""

    def __init__(self, settings: Settings, post: Post, publish: Publish | None) -> None:
        self._settings, self._post = settings, post
        language, state_dir = settings.device.language, Path(settings.device.state_dir)
        self._closing = Cancel()
        self.on_erased: Callable[[], None] = lambda: None
        self.faults, self.texts, state = Faults(), Texts(), State(state_dir)
        self.announcer = Announcer(self.faults, post)

        reference = Reference()
        self.capture = Capture(settings.audio, reference)
        self.mixer = Mixer(post, reference)
        self.volume = Volume(settings.audio, self.mixer, state, datetime.now)
        self.mute = Mute(self.capture, state, self._on_mute)

        hooks = Hooks(
            ringing_changed=self._on_ringing,
            announce=self.announcer.enqueue,
            publish=publish or (lambda *_: False),
            mute=(lambda: self.mute.set(True, Door.SPEECH)) if publish else (lambda: None),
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
        self._book = Phrasebook(voice, Espeak(language), cache, fixed_texts(language).union(OPENERS))
        self.replier = Replier(
            settings, self._answerer, self._book, self.mixer, self._text_of, self.faults, post
        )
        self.ears = Ears(settings, self.capture, self.replier.just_said, post)
        wake_word = self.ears.wake_word.phrase if self.ears.wake_word else ""
        reader = Reader(grammar, self.texts, wake_word, self.replier.spoken)
        self.listener = Listener(settings, self.capture.ring, reader, self.faults, post)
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
        threading.Thread(target=self._book.make_ahead, args=work, name="phrases", daemon=True).start()
        if ModelStore(self._settings.models).lacking(in_reserve(self._settings)):
            fetch = (self._settings, self._closing.wait)
            threading.Thread(target=fetch_reserve, args=fetch, name="reserve", daemon=True).start()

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
