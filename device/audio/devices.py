"""Finding ALSA devices by name, and a format that they take."""

import contextlib
import ctypes
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import pyaudio

from device.audio.card import Format
from device.messages.errors import EarshotError
from device.settings.schema import Audio

Way = Literal["input", "output"]
MOST_REAL_CHANNELS = 16  # sound servers and ALSA's plugins claim 32 or more, whatever is behind them


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    channels: int
    rate: int


def open_portaudio() -> Any:
    """PortAudio, without the harmless complaints that ALSA and JACK print while it looks around."""
    do_nothing = ctypes.CDLL(None).getpid
    for library, setter in (
        ("libasound.so.2", "snd_lib_error_set_handler"),
        ("libjack.so.0", "jack_set_error_function"),
    ):
        with contextlib.suppress(OSError, AttributeError):
            getattr(ctypes.CDLL(library), setter)(do_nothing)
    return pyaudio.PyAudio()


def _device(info: dict[str, Any], way: Way) -> Device:
    return Device(
        info["index"], info["name"], info[f"max{way.title()}Channels"], int(info["defaultSampleRate"])
    )


def _unnumbered(name: str) -> str:
    return re.sub(r"(?<=. \(hw:)\d+", "", name.casefold())


def find(portaudio: Any, way: Way, wanted: str) -> Device:
    infos = (portaudio.get_device_info_by_index(i) for i in range(portaudio.get_device_count()))
    devices = [device for info in infos if (device := _device(info, way)).channels]
    name = wanted.casefold()
    matches = [d for d in devices if d.name.casefold() == name] or [
        d for d in devices if name != "default" and name in d.name.casefold()
    ]
    # A card that is plugged in again may get another number.
    matches = matches or [d for d in devices if _unnumbered(d.name) == _unnumbered(name)]
    if matches:
        return matches[0]
    if name == "default":
        with contextlib.suppress(OSError):
            return _device(getattr(portaudio, f"get_default_{way}_device_info")(), way)
    thing = "microphone" if way == "input" else "speaker"
    if not devices:
        raise EarshotError(
            f"There is no sound card with a free {thing}.",
            "Plug one in, stop whatever holds it, and check that this user is in the group `audio`.",
        )
    names = ", ".join(f'"{device.name}"' for device in devices)
    raise EarshotError(f'No {thing} matches audio.{way} = "{wanted}".', f"Use part of one of these: {names}.")


def formats(device: Device, way: Way, settings: Audio) -> Iterator[Format]:
    """What to try, best first."""
    if way == "output":
        rates, counts = [48_000, device.rate, 44_100, 16_000], [1, 2, device.channels]
    elif (channel := 1 if settings.input_channel == "auto" else settings.input_channel) > device.channels:
        raise EarshotError(
            f'audio.input_channel is {settings.input_channel}, but "{device.name}" has {device.channels}.',
            f"Choose a channel from 1 to {device.channels}.",
        )
    else:
        # Asking for one channel would have ALSA average them all, echo and dead ones included.
        whole = device.channels if device.channels <= MOST_REAL_CHANNELS else max(2, channel)
        rates, counts = [16_000, 48_000, device.rate, 44_100], [whole, channel]
    for rate in dict.fromkeys(rates):
        for channels in dict.fromkeys(counts):
            yield Format(rate, channels)


def choose(portaudio: Any, way: Way, settings: Audio) -> tuple[Device, Format]:
    device = find(portaudio, way, getattr(settings, way))
    for form in formats(device, way, settings):
        asked = {
            f"{way}_device": device.index,
            f"{way}_channels": form.channels,
            f"{way}_format": pyaudio.paInt16,
        }
        with contextlib.suppress(ValueError):
            if portaudio.is_format_supported(form.rate, **asked):
                return device, form
    raise EarshotError(
        f'"{device.name}" takes no 16-bit format for {way}.',
        f"Stop whatever holds it, or set audio.{way} to an ALSA `plug` device in front of it.",
    )


def check(settings: Audio, way: Way) -> str:
    """Describe the device that the settings choose, or raise EarshotError."""
    portaudio = open_portaudio()
    try:
        device, form = choose(portaudio, way, settings)
    finally:
        portaudio.terminate()
    return f'"{device.name}" at {form.rate} Hz, {form.channels} ch'
