"""Whole mono 16-bit samples from PCM or WAV that may be split anywhere."""

import re
import struct
from dataclasses import dataclass

import numpy as np

from device.audio.convert import to_samples
from device.tts.base import AudioChunk

MAX_HEADER_BYTES = 65_536
_WHOLE, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_OTHER_TYPES = re.compile(r"json|^text/|mpeg|mp3|mp4|ogg|opus|flac|aac|webm")
_OTHER_MAGIC = {b"ID3": "MP3", b"OggS": "Ogg", b"fLaC": "FLAC"}
# Real PCM can begin with these, so they count only when the server does not call it PCM.
_DOUBTFUL_MAGIC = {b"\xff\xfb": "MP3", b"\xff\xf3": "MP3", b"\xff\xe3": "MP3", b'{"': "JSON"}


@dataclass(frozen=True)
class PcmFormat:
    """The layout of raw samples."""

    rate: int
    width: int = 2  # bytes
    channels: int = 1
    floats: bool = False

    def __post_init__(self) -> None:
        if not 8000 <= self.rate <= 96_000:
            raise ValueError(f"a rate of {self.rate} Hz")
        if self.width not in ((4, 8) if self.floats else (1, 2, 3, 4)) or not 1 <= self.channels <= 8:
            raise ValueError(f"{8 * self.width} bits and {self.channels} channels")


class Pcm:
    """Bare samples of a known format."""

    def __init__(self, form: PcmFormat) -> None:
        self.format = form
        self._held = b""

    def feed(self, data: bytes) -> AudioChunk | None:
        form, data = self.format, self._held + data
        whole = len(data) - len(data) % (form.width * form.channels)
        data, self._held = data[:whole], data[whole:]
        if not data:
            return None
        if (form.width, form.channels) == (2, 1):
            return AudioChunk(data, form.rate)
        if form.floats:
            values = np.nan_to_num(np.frombuffer(data, f"<f{form.width}")).clip(-1, 1) * 32768
        elif form.width == 1:
            values = (np.frombuffer(data, np.uint8) - 128.0) * 256
        else:  # the top two bytes of each sample
            values = np.frombuffer(data, np.uint8).reshape(-1, form.width)[:, -2:].copy().view("<i2")
        return AudioChunk(to_samples(values.reshape(-1, form.channels).mean(axis=1)).tobytes(), form.rate)


class PcmBody:
    """Decodes an HTTP body of PCM or WAV. Anything else raises ValueError, which names what it was."""

    def __init__(self, content_type: str, rate: int) -> None:
        if _OTHER_TYPES.search(content_type):
            raise ValueError(content_type)
        stated = {name: int(value) for name, value in re.findall(r"(rate|channels)=(\d+)", content_type)}
        self._pcm = Pcm(PcmFormat(stated.get("rate", rate), channels=stated.get("channels", 1)))
        self._magic = _OTHER_MAGIC if "pcm" in content_type else _OTHER_MAGIC | _DOUBTFUL_MAGIC
        self._held = b""
        self._in_audio = False
        self._left: int | None = None  # bytes of audio still to come, if a header said so

    def feed(self, data: bytes) -> AudioChunk | None:
        self._held += data
        if not self._in_audio and not self._find_audio():
            return None
        data, self._held = self._held[: self._left], b""
        if self._left is not None:
            self._left -= len(data)
        return self._pcm.feed(data)

    def _find_audio(self) -> bool:
        if len(self._held) < 4:
            return False
        for magic, name in self._magic.items():
            if self._held.startswith(magic):
                raise ValueError(name)
        self._in_audio = not self._held.startswith(b"RIFF") or self._skip_wav_header()
        return self._in_audio

    def _skip_wav_header(self) -> bool:
        at = 12
        while at + 8 <= len(self._held):
            name, size = struct.unpack_from("<4sI", self._held, at)
            at += 8
            if name == b"data":
                self._held = self._held[at:]
                self._left = size or None  # a streaming server writes 0, or a huge size
                return True
            if name == b"fmt " and at + size <= len(self._held):
                self._pcm = Pcm(_wav_format(self._held[at : at + size]))
            at += size + size % 2
            if at > MAX_HEADER_BYTES:
                raise ValueError(f"a WAV header of over {MAX_HEADER_BYTES} bytes")
        return False


def _wav_format(fields: bytes) -> PcmFormat:
    kind, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", fields.ljust(16, b"\0"))
    if kind == _EXTENSIBLE:
        kind = int.from_bytes(fields[24:26], "little")
    if kind not in (_WHOLE, _FLOAT):
        raise ValueError(f"WAV of format {kind}")
    return PcmFormat(rate, (bits + 7) // 8, channels, kind == _FLOAT)
