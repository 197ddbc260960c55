"""Recordings in, WAV files out."""

import wave
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from device.audio.convert import Resampler, to_samples
from device.audio.ring_buffer import Samples
from device.messages.base import RATE
from device.messages.errors import EarshotError, UsageError

LONGEST_S = 600
CONVERT = "Earshot reads WAV, FLAC, MP3 and Ogg. To convert: ffmpeg -i FILE clip.wav"


def read_clip(path: Path) -> Samples:
    """16 kHz mono. Of several channels it takes the loudest, since their mean can cancel out."""
    import soundfile

    try:
        with path.open("rb") as file:
            if not (head := file.read(12)):
                raise UsageError(f"{path} is empty.", "Record it again.")
            file.seek(0)
            try:
                with soundfile.SoundFile(file) as sound:
                    if sound.frames > LONGEST_S * sound.samplerate:
                        raise UsageError(
                            f"{path} lasts over {LONGEST_S // 60} minutes.", "Cut out one question."
                        )
                    frames, rate = sound.read(dtype="float32", always_2d=True), sound.samplerate
            except soundfile.SoundFileError:
                raise UsageError(f"{path} {_what_is_wrong(head)}.", CONVERT) from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Give the path of a recording.") from None
    if not len(frames):
        raise UsageError(f"{path} holds no audio.", "Record it again.")
    frames = np.nan_to_num(frames, posinf=0, neginf=0)
    loudest = frames[:, frames.std(axis=0).argmax()]
    loudest /= max(1.0, float(np.abs(loudest).max()))
    return to_samples(Resampler(rate, RATE)(loudest * 32767, last=True))


def _what_is_wrong(head: bytes) -> str:
    if head[4:8] == b"ftyp":
        return "is an MP4 or M4A file"
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return "is a WebM or Matroska file"
    if head.startswith((b"RIFF", b"fLaC", b"OggS", b"ID3")):
        return "is damaged, cut short, or uses a codec that cannot be read"
    return "is not a sound file of a known kind"


@contextmanager
def wav_writer(path: Path, rate: int) -> Iterator[wave.Wave_write]:
    """Mono and 16-bit. A file that is there stays as it is unless the block succeeds."""
    direct = path.exists() and not path.is_file()
    target = path if direct else path.with_name(f".{path.name}.part")
    try:
        file = target.open("wb")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.", "Give --out another path.") from None
    try:
        with file, wave.open(file, "wb") as out:
            out.setparams((1, 2, rate, 0, "NONE", ""))
            yield out
        if not direct:
            target.replace(path)
    except OSError as error:
        raise EarshotError(f"Cannot write {path}: {error.strerror}.", "Give --out another path.") from None
    finally:
        if not direct:
            target.unlink(missing_ok=True)
