"""The layers of the capture thread's two small networks, for one frame at a time.

They run on numpy because onnxruntime would take 30 MiB for them, which is a third of the daemon.
Weights have torch's names and shapes.
"""

from collections.abc import Mapping

import numpy as np

from device.audio.convert import Floats

Weights = Mapping[str, Floats]


def sigmoid(x: Floats) -> Floats:
    result: Floats = 0.5 + 0.5 * np.tanh(0.5 * x)
    return result


class Linear:
    """A fully connected layer."""

    def __init__(self, weights: Weights, name: str) -> None:
        self._bias = weights[f"{name}.bias"]
        self._weight = weights[f"{name}.weight"].reshape(len(self._bias), -1)

    def __call__(self, x: Floats) -> Floats:
        result: Floats = self._weight @ x + self._bias
        return result


class ConvRelu:
    """A zero-padded 1D convolution and a ReLU. It takes and gives a row for each step."""

    def __init__(self, weights: Weights, name: str, steps: int, stride: int = 1) -> None:
        weight, self._bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        outputs, _, width = weight.shape
        self._weight = np.ascontiguousarray(weight.transpose(2, 1, 0).reshape(-1, outputs))
        taps = np.arange(0, steps, stride)[:, None] + np.arange(width) - width // 2
        self._inside = ((taps >= 0) & (taps < steps)).astype(np.float32)[..., None]
        self._taps = taps.clip(0, steps - 1)

    def __call__(self, x: Floats) -> Floats:
        windows = (x.take(self._taps, 0) * self._inside).reshape(len(self._taps), -1)
        result: Floats = np.maximum(windows @ self._weight + self._bias, 0)
        return result


class Lstm:
    """One LSTM layer. Its state is the caller's: the output, and then the cell."""

    def __init__(self, weights: Weights, name: str, suffix: str = "") -> None:
        self._weight = np.hstack([weights[f"{name}.weight_{part}{suffix}"] for part in ("ih", "hh")])
        self._bias = weights[f"{name}.bias_ih{suffix}"] + weights[f"{name}.bias_hh{suffix}"]

    def __call__(self, x: Floats, output: Floats, cell: Floats) -> tuple[Floats, Floats]:
        gates = (self._weight @ np.concatenate([x, output]) + self._bias).reshape(4, -1)
        admit, keep, _, show = sigmoid(gates)
        cell = keep * cell + admit * np.tanh(gates[2])
        return show * np.tanh(cell), cell
