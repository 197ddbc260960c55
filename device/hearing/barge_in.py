"""A small network that listens while the speaker plays: is a person talking, and did they say "stop"?

It sees what the echo canceller left, what that removed and what was played, so it can tell a person from
residual echo, and their "stop" from the speaker's own. `tools/training` makes it.
"""

from collections import deque
from pathlib import Path

import numpy as np

from device.audio.aec.canceller import EchoCanceller
from device.audio.convert import Floats, mel_filters
from device.audio.ring_buffer import RingBuffer
from device.hearing.layers import ConvRelu, Linear, Lstm, sigmoid
from device.hearing.silero import FRAME
from device.messages.attention import StopWord
from device.messages.base import PER_MS

MODEL = Path(__file__).with_name("barge_in.npz")
HOP, BANDS = FRAME // 2, 40
INPUTS = 3 * 2 * BANDS + 2
LAYERS, SIZE = 2, 128  # of the LSTM
# The least score of a "stop": alone and taken for speech by the VAD too, alone, and among other words.
POSSIBLE, LIKELY, SURE = 0.3, 0.75, 0.9
# A door or a dog can score POSSIBLE, but seldom fools the VAD so long.
WORD_FRAMES, LEAST_SPEECH_FRAMES = 22, 5
REST = 600 * PER_MS  # after a "stop", so that one word counts once
PAUSE = 220 * PER_MS  # on both sides of a word that is said alone
MOST_BEFORE, MOST_AFTER = 1200 * PER_MS, 400 * PER_MS  # of speech, for "okay, stop" and "stop it"

_WINDOW = np.hanning(FRAME + 1)[:-1].astype(np.float32)
_MEL = mel_filters(BANDS, FRAME).T * np.float32(100)


def features(signals: Floats, progress: Floats) -> Floats:
    """A row for each frame. `signals` is what is left, removed and played, from a hop before the first."""
    windows = np.lib.stride_tricks.sliding_window_view(signals, FRAME, axis=1)[:, ::HOP]
    bands = np.log(np.square(np.abs(np.fft.rfft(windows * _WINDOW))) @ _MEL + np.float32(300))
    rows = (bands.transpose(1, 0, 2).reshape(-1, INPUTS - 2) - 12) / 4
    return np.concatenate([rows, progress], axis=1, dtype=np.float32)


class Network:
    """The trained network, with its state. `tools/training/barge_in.py` has the same one in torch."""

    def __init__(self, path: Path = MODEL) -> None:
        with np.load(path) as file:
            weights = {name: file[name].astype(np.float32) for name in file}
        self._conv, self._bands = ConvRelu(weights, "bands.0", BANDS), Linear(weights, "bands.5")
        self._progress, self._out = Linear(weights, "progress"), Linear(weights, "out")
        self._gain, self._offset = weights["norm.weight"], weights["norm.bias"]
        self._memory = [Lstm(weights, "memory", f"_l{number}") for number in range(LAYERS)]
        self.reset()

    def reset(self) -> None:
        self._states = [(np.zeros(SIZE, np.float32), np.zeros(SIZE, np.float32))] * LAYERS

    def __call__(self, row: Floats) -> Floats:
        """From one row of `features`, the probabilities of speech and of "stop"."""
        bands = self._conv(row[:-2].reshape(-1, BANDS).T)
        mixed = self._bands(np.maximum(bands[::2], bands[1::2]).T.ravel()) + self._progress(row[-2:])
        mixed -= mixed.sum() / SIZE
        x = mixed = np.maximum(mixed / np.sqrt(mixed @ mixed / SIZE + 1e-5) * self._gain + self._offset, 0)
        for number, layer in enumerate(self._memory):
            x, _ = self._states[number] = layer(x, *self._states[number])
        return sigmoid(self._out(x + mixed))


class BargeIn:
    """Scores each frame for near-end speech and for the word "stop". It runs only while it is fed."""

    def __init__(self, ring: RingBuffer, echo: EchoCanceller) -> None:
        self._ring, self._echo = ring, echo
        self._network = Network()
        self._position = 0

    def reset(self) -> None:
        self._network.reset()

    def scores(self, end: int) -> tuple[float, float]:
        """For the frame that ends at this position of the ring: speech, and "stop"."""
        if end != self._position + FRAME:
            self.reset()
        self._position, start = end, end - FRAME - HOP
        signals = np.array([self._ring.read(start, end), *self._echo.signals(start, end)], np.float32)
        (row,) = features(signals, np.array([self._echo.progress], np.float32))
        speech, stop = self._network(row).tolist()
        return speech, stop


class StopSpotter:
    """Turns the score for "stop" into events. A lone word needs less certainty than one in a sentence."""

    def __init__(self) -> None:
        self._speech_from = self._speech_to = self._spotted_at = -REST
        self._first_word = self._reported = False
        self._agreed: deque[bool] = deque(maxlen=WORD_FRAMES)

    def feed(self, end: int, score: float, speech: bool, vad_agrees: bool) -> StopWord | None:
        """Takes each frame's end and score, whether anyone audibly speaks, and whether Silero agrees."""
        self._agreed.append(vad_agrees)
        if end - self._speech_to > PAUSE:
            self._speech_from = end
        if speech:
            self._speech_to = end
        least = POSSIBLE if sum(self._agreed) >= LEAST_SPEECH_FRAMES else LIKELY
        if score >= least and end >= self._spotted_at + REST:
            self._first_word, self._reported = end - self._speech_from <= MOST_BEFORE, False
            self._spotted_at = self._speech_from = end  # "stop, stop" is as good as one
        if score >= SURE and not self._reported:
            self._reported = True
            return StopWord(self._spotted_at, alone=False)
        if self._speech_to > self._spotted_at + MOST_AFTER:
            self._first_word = False
        if self._first_word and end - max(self._speech_to, self._spotted_at - PAUSE // 2) >= PAUSE:
            self._first_word, self._reported = False, True
            return StopWord(self._spotted_at, alone=True)
        return None
