from pathlib import Path

import numpy as np

from device.audio.convert import Floats
from device.messages.base import RATE
from device.system.workers.onnx import open_session

FRAME = 512
CONTEXT = 64


class Silero:
    """Silero VAD: the probability of speech in each frame."""

    def __init__(self, folder: Path) -> None:
        self._session = open_session(folder / "silero_vad.onnx")
        self._rate = np.array(RATE, np.int64)
        self.reset()

    def reset(self) -> None:
        self._state = np.zeros((2, 1, 128), np.float32)
        self._window = np.zeros((1, CONTEXT + FRAME), np.float32)

    def __call__(self, frame: Floats) -> float:
        """`frame` is on the 16-bit scale."""
        self._window[0, :CONTEXT] = self._window[0, -CONTEXT:]
        np.multiply(frame, 1 / 32768, out=self._window[0, CONTEXT:])
        feed = {"input": self._window, "state": self._state, "sr": self._rate}
        probability, self._state = self._session.run(None, feed)
        return float(probability[0, 0])
