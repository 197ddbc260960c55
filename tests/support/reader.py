"""Piper with its randomness off, so that a test hears the same speech in every run."""

import json
from pathlib import Path

import numpy as np
import soxr

from device.system.models.store import ModelStore
from device.system.workers.onnx import open_session

VOICE = "en_US-ljspeech-medium"


class Reader:
    def __init__(self, settings):
        from piper import PiperConfig, PiperVoice

        model = ModelStore(settings.models).voice_file(VOICE)
        config = PiperConfig.from_dict(json.loads(Path(f"{model}.json").read_bytes()))
        config.noise_scale = config.noise_w_scale = 0.0
        self._voice = PiperVoice(open_session(model), config)

    def read(self, text, slowness=1.0):
        """16 kHz samples, cut at the last sound."""
        config = self._voice.config
        config.length_scale = slowness
        floats = np.concatenate([chunk.audio_float_array for chunk in self._voice.synthesize(text)])
        samples = (soxr.resample(floats, config.sample_rate, 16_000) * 16_000).astype(np.int16)
        return samples[: np.flatnonzero(np.abs(samples) > 300)[-1]]
