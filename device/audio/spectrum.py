"""The mel filter bank that the small models' inputs are made with."""

import numpy as np
from numpy.typing import NDArray

from device.messages.base import RATE


def mel_filters(bands: int, size: int) -> NDArray[np.float32]:
    """For an FFT of `size`. Slaney's scale: linear up to 1 kHz, which is 15 mel, and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))
    bins = np.fft.rfftfreq(size, 1 / RATE)
    corners = (edges[band : band + 3] for band in range(bands))
    return np.array([np.interp(bins, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners], np.float32)
