"""Speech for the room, and a recogniser for the emulated clouds that never mishears it.

A small model gets a word wrong now and then, as the room shifts the sound by a sample or two. So the
emulators find the takes themselves in what they are sent: a word is heard if its sound has arrived.
"""

import numpy as np

from device.answer.text import normalise
from device.asr.engines.moonshine import Moonshine
from device.hearing.wake import WakeWord
from device.locales.en.read_aloud import spoken
from device.messages.base import RATE
from device.settings.schema import ListenSettings
from device.system.models.store import ModelStore
from tests.support.daemon import WAKE_WORD

PACES = (1.0, 1.1, 0.9, 1.2, 1.3)
MARGINS = (4800, 1777, 7301)  # samples of silence around a take; it must be understood with each
HOP, WINDOW, BANDS = 160, 512, slice(4, 128)
CHANCE = 0.6  # frames of different sounds are seldom more alike than this
ALIKE = 0.92  # on average, over the better half of a take's voiced frames
FEWEST_FRAMES = 6


def _frames(samples):
    """The shape of each 10 ms's spectrum, whatever its level, and the level."""
    padded = np.pad(samples.astype(np.float32), WINDOW // 2)
    windows = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP] * np.hanning(WINDOW)
    roots = np.sqrt(np.abs(np.fft.rfft(windows))[:, BANDS])
    shapes = roots - roots.mean(axis=1, keepdims=True)
    return shapes / (np.linalg.norm(shapes, axis=1, keepdims=True) + 1), windows.std(axis=1)


class Known:
    """One take, as it is looked for."""

    def __init__(self, text, samples):
        self.shapes, levels = _frames(samples)
        self.voiced = levels > levels.max() / 20
        self.words = text.split()
        letters = np.array([len(word) + 1 for word in self.words])
        self.middles = (np.cumsum(letters) - letters / 2) / letters.sum() * len(levels)

    def best_place(self, shapes):
        """How well it fits, and the frame at which it begins. It may reach past either end."""
        length = len(self.shapes)
        alike = np.pad(shapes @ self.shapes.T, ((length, length), (0, 0)))
        alike = np.maximum(alike[:-1], alike[1:])  # the echo canceller comes in with a shift of 8 ms
        starts = np.arange(len(shapes) + length)[:, None]
        along = alike[starts + np.arange(length), np.arange(length)][:, self.voiced]
        scores = np.maximum(along - CHANCE, 0).sum(axis=1)
        best = along[scores.argmax()]
        found = np.sort(best[best != 0])
        fits = len(found) >= FEWEST_FRAMES and found[len(found) // 2 :].mean() > ALIKE
        return scores.max() * fits, int(scores.argmax()) - length


class Takes:
    """Each text is read once for all tests."""

    def __init__(self, settings, read_aloud):
        self._model = Moonshine(ModelStore(settings.models).path("moonshine-tiny-en"))
        self._read_aloud, self._samples = read_aloud, {}

    def take(self, text):
        """The text, read at the pace at which the device's own models understand it best."""
        if text not in self._samples:
            best, most = None, 0
            for pace in PACES:
                samples = self._read_aloud(text, pace)
                clear = sum(self._understood(text, np.pad(samples, margin)) for margin in MARGINS)
                if clear > most:
                    best, most = samples, clear
                if most == len(MARGINS):
                    break
            assert most, f"Piper cannot be understood saying {text!r}"
            self._samples[text] = best
        return self._samples[text]

    def _understood(self, text, samples):
        if text != WAKE_WORD:
            heard = self._model.transcribe(samples.astype(np.float32) / 32768)
            return normalise(spoken(heard)) == normalise(spoken(text))  # it may write "ten" as "10"
        listener = WakeWord(ListenSettings(wake_word=WAKE_WORD, sensitivity=0.2))
        samples = np.pad(samples, 4800)
        return any(listener.feed(samples[at : at + 512]) for at in range(0, len(samples) - 512, 512))


class Script:
    """What one test says."""

    def __init__(self, takes):
        self._takes, self._known = takes, {}

    def samples(self, *parts):
        """Texts, and numbers as seconds of silence."""
        texts = [part for part in parts if isinstance(part, str)]
        self._known = self._known | {text: Known(text, self._takes.take(text)) for text in texts}
        return np.concatenate(
            [self._takes.take(p) if p in texts else np.zeros(round(p * RATE), np.int16) for p in parts]
        )

    def recognise(self, pcm):
        """The words whose middles lie in this audio, so a take that is cut in two gives each word once."""
        shapes, _ = _frames(np.frombuffer(pcm, np.int16))
        heard, free = [], np.ones(len(shapes), bool)
        while places := [(*known.best_place(shapes), known) for known in self._known.values()]:
            score, start, known = max(places, key=lambda place: place[0])
            if not score:
                break
            heard += [
                (start + middle, word)
                for middle, word in zip(known.middles, known.words, strict=True)
                if 0 <= start + middle < len(shapes) - 1 and free[int(start + middle)]
            ]
            free[max(0, start) : start + len(known.shapes) + 1] = False
            shapes[~free] = 0
        return " ".join(word for _, word in sorted(heard))
