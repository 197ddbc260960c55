"""Opens the microphone and the speaker together, as the daemon, the doctor and `earshot setup` all must."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyaudio

from device.audio import devices, libasound
from device.audio.card import CardFormat
from device.audio.devices import AudioDevice, Way
from device.messages.errors import EarshotError
from device.settings.schema import AudioSettings

BOTH: tuple[Way, Way] = ("output", "input")
# PyAudio's callback, after the stream's format: 16-bit input or None, a frame count, times and status flags.
Callback = Callable[[CardFormat, Any, int, dict[str, float], int], bytes | None]


@dataclass(frozen=True)
class CardStream:
    """One direction, set up but not yet started. `handle` is PyAudio's."""

    device: AudioDevice
    form: CardFormat
    handle: Any

    def __str__(self) -> str:
        return f'"{self.device.name}" at {self.form.rate} Hz'


class DuplexStreams:
    """One start of PortAudio, with the devices that the settings choose. Raises EarshotError or OSError."""

    def __init__(self, settings: AudioSettings) -> None:
        self._settings = settings
        self._portaudio = devices.open_portaudio()
        self._devices: dict[Way, AudioDevice] = {}

    def close(self) -> None:
        with suppress(OSError):
            self._portaudio.terminate()

    def select(self, ways: Sequence[Way] = BOTH) -> None:
        """Finds each device. A card that takes no plain PCM, as HDMI does not, gets ALSA's converter."""
        with libasound.quietly():
            chosen = {way: devices.select(self._portaudio, way, self._settings) for way in ways}
            refused = [way for way in ways if not self._formats(chosen[way], way)]
            if cards := {chosen[way].card for way in refused} - {None}:
                self.close()  # first, since it has ALSA forget its settings
                for card in cards:
                    libasound.define(f"{devices.CONVERTER}{card}", f"sysdefault:CARD={card}")
                self._portaudio = devices.open_portaudio()
                chosen = {way: devices.select(self._portaudio, way, self._settings) for way in ways}
            self._devices = chosen | {way: self._converter(chosen[way], way) for way in refused}

    def _formats(self, device: AudioDevice, way: Way) -> CardFormat | None:
        return next(devices.supported(self._portaudio, device, way, self._settings), None)

    def _converter(self, device: AudioDevice, way: Way) -> AudioDevice:
        # A name with no card in it, such as `hdmi`, means the default card, as plain `sysdefault` does.
        wanted = "sysdefault" if device.card is None else f"{devices.CONVERTER}{device.card}"
        for one in devices.listed(self._portaudio, way, converters=device.card is not None):
            if one.name == wanted and self._formats(one, way):
                return replace(one, name=device.name, hardware=device.hardware)
        raise EarshotError(
            f'"{device.name}" takes no usual format for {way}, even through ALSA\'s `sysdefault`.',
            "Stop whatever holds it. For HDMI, plug in the screen and switch it on.",
            code=way,
        )

    def describe(self, way: Way) -> str:
        """What the device would take by itself."""
        with libasound.quietly():
            form = self._formats(device := self._devices[way], way)
        return f'"{device.name}"' + (f" at {form.rate} Hz, {form.channels} ch" if form else "")

    def open(self, block_ms: int, callbacks: Mapping[Way, Callback]) -> dict[Way, CardStream]:
        """The output first: on an I2S card it fixes the input's rate, which is therefore chosen after it."""
        ways = [way for way in BOTH if way in self._devices]
        with libasound.quietly():
            if streams := self._open(ways, block_ms, callbacks, None):
                return streams
        names = " and ".join(f'"{self._devices[way].name}" for {way}' for way in ways)
        raise EarshotError(
            f"{names} would not open{' together, at any rate' * (len(ways) > 1)}.",
            "Stop whatever holds the card, or choose another with `sudo earshot setup`.",
            code=ways[0] if len(ways) == 1 else "",
        )

    def _open(
        self, ways: list[Way], block_ms: int, callbacks: Mapping[Way, Callback], other_rate: int | None
    ) -> dict[Way, CardStream]:
        way, rest = ways[0], ways[1:]
        for form in devices.supported(self._portaudio, self._devices[way], way, self._settings, other_rate):
            try:
                stream = self._stream(way, form, block_ms, callbacks[way])
            except OSError:
                continue
            if not rest:
                return {way: stream}
            if others := self._open(rest, block_ms, callbacks, form.rate):
                return {way: stream} | others
            stream.handle.close()
        return {}

    def _stream(self, way: Way, form: CardFormat, block_ms: int, callback: Callback) -> CardStream:
        device = self._devices[way]
        # PortAudio would dither 24 or 32 bits down to 16, and a dead microphone would seem to hiss.
        wide = way == "input" and not device.converts

        def call(data: bytes | None, count: int, when: dict[str, float], status: int) -> tuple[Any, int]:
            if wide and data:
                data = np.frombuffer(data, np.int16)[1::2].tobytes()
            return callback(form, data, count, when, status), pyaudio.paContinue

        handle = self._portaudio.open(
            form.rate,
            form.channels,
            pyaudio.paInt32 if wide else pyaudio.paInt16,
            frames_per_buffer=form.rate * block_ms // 1000,
            stream_callback=call,
            start=False,
            **{way: True, f"{way}_device_index": device.index},
        )
        return CardStream(device, form, handle)


def check(settings: AudioSettings, way: Way) -> str:
    """Describe the device that the settings choose, or raise EarshotError."""
    with closing(DuplexStreams(settings)) as streams:
        streams.select([way])
        return streams.describe(way)
