"""Silero VAD at 16 kHz, with the weights of its published ONNX file."""

from math import prod
from pathlib import Path

import numpy as np

from device.audio.convert import Floats
from device.hearing.layers import ConvRelu, Linear, Lstm, Weights, sigmoid

FRAME = 512
CONTEXT = 64
WINDOW, BINS, STEPS, SIZE = 256, 129, 4, 128
# Each convolution's inputs, outputs, steps and stride.
ENCODER = ((BINS, 128, STEPS, 1), (128, 64, STEPS, 2), (64, 64, 2, 2), (64, SIZE, 1, 1))
SHAPES: dict[str, tuple[int, ...]] = {
    "stft.forward_basis_buffer": (2 * BINS, WINDOW),
    **{f"encoder.{n}.reparam_conv.weight": (layer[1], layer[0], 3) for n, layer in enumerate(ENCODER)},
    **{f"encoder.{n}.reparam_conv.bias": (layer[1],) for n, layer in enumerate(ENCODER)},
    **{f"decoder.rnn.weight_{part}": (4 * SIZE, SIZE) for part in ("ih", "hh")},
    **{f"decoder.rnn.bias_{part}": (4 * SIZE,) for part in ("ih", "hh")},
    "decoder.decoder.2.weight": (1, SIZE),
    "decoder.decoder.2.bias": (1,),
}
# The samples of each window of the spectrogram. The last window is mirrored at the frame's end.
_WINDOWS = np.pad(np.arange(CONTEXT + FRAME), (0, CONTEXT), "reflect")[
    np.arange(STEPS)[:, None] * WINDOW // 2 + np.arange(WINDOW)
]


def _read_weights(path: Path) -> Weights:
    """The manifest pins this file by its hash, so its layout is known and needs no ONNX parser."""
    data, weights = path.read_bytes(), {}
    for name, shape in SHAPES.items():
        label, count = f"16k/{name}\x4a".encode(), prod(shape)  # the name, and the tag of raw_data
        length_bytes = -(-(4 * count).bit_length() // 7)  # a varint
        start = data.index(label) + len(label) + length_bytes
        weights[name] = np.frombuffer(data, "<f4", count, start).reshape(shape).copy()
    return weights


class Silero:
    """Silero VAD: the probability of speech in each frame. A shallow copy, once reset, shares its weights."""

    def __init__(self, folder: Path) -> None:
        weights = _read_weights(folder / "silero_vad.onnx")
        self._basis = np.ascontiguousarray(weights["stft.forward_basis_buffer"].T / 32768)
        self._encoder = [
            ConvRelu(weights, f"encoder.{n}.reparam_conv", *layer[2:]) for n, layer in enumerate(ENCODER)
        ]
        self._lstm, self._out = Lstm(weights, "decoder.rnn"), Linear(weights, "decoder.decoder.2")
        self.reset()

    def reset(self) -> None:
        self._state = np.zeros(SIZE, np.float32), np.zeros(SIZE, np.float32)
        self._samples = np.zeros(CONTEXT + FRAME, np.float32)

    def __call__(self, frame: Floats) -> float:
        """`frame` is on the 16-bit scale."""
        self._samples[:CONTEXT] = self._samples[-CONTEXT:]
        self._samples[CONTEXT:] = frame
        parts = np.square(self._samples.take(_WINDOWS) @ self._basis)
        x = np.sqrt(parts[:, :BINS] + parts[:, BINS:])
        for layer in self._encoder:
            x = layer(x)
        self._state = self._lstm(x[0], *self._state)
        return float(sigmoid(self._out(np.maximum(self._state[0], 0)))[0])
