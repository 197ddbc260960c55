"""A text of any length into a WAV file, a clause at a time."""

from collections.abc import Iterable
from contextlib import closing
from itertools import groupby
from pathlib import Path

import numpy as np

from device.answer.speech.clauses import split
from device.audio.convert import Resampler, to_samples
from device.audio.files import wav_writer
from device.audio.ring_buffer import Samples
from device.runtime.announcer import check_text
from device.settings.schema import Settings
from device.system.workers.threads import Cancel
from device.tts.base import AudioChunk, Voice
from device.tts.registry import voice_for

RATE = 24_000


def render(voice: Voice, text: str, rate: int) -> Samples:
    return _at_rate(voice.speak(text, Cancel()), rate)


def _at_rate(chunks: Iterable[AudioChunk], rate: int) -> Samples:
    parts = [np.zeros(0, np.float32)]
    for source, run in groupby(chunks, lambda chunk: chunk.rate):  # two voices may share a clause
        floats = np.frombuffer(b"".join(chunk.pcm for chunk in run), np.int16).astype(np.float32)
        parts.append(Resampler(source, rate)(floats, last=True))
    return to_samples(np.concatenate(parts))


def render_wav(settings: Settings, text: str, path: Path) -> float:
    """Returns the length in seconds."""
    clauses = split(check_text(text))
    with (
        wav_writer(path, RATE) as out,
        closing(voice_for(settings)) as voice,
        closing(voice.session(Cancel())) as session,
    ):
        for clause in clauses:
            out.writeframes(_at_rate(session.speak(clause), RATE).tobytes())
        return out.getnframes() / RATE
