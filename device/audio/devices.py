"""Finding ALSA devices by name, and a format that they take."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import pyaudio

from device.audio import libasound
from device.audio.card import CardFormat
from device.messages.errors import EarshotError
from device.settings.schema import AudioSettings

Way = Literal["input", "output"]
MOST_REAL_CHANNELS = 16  # sound servers and ALSA's plugins claim 32 or more, whatever is behind them
CONVERTER = "earshot_sysdefault_"  # and a card's number: our name for ALSA's `sysdefault:CARD=N`
# Arrays whose first channel is processed for calls, and the channel that is meant for recognition.
SPEECH_CHANNELS = {"xvf3800": 2}
# A board has these whether or not anything is plugged into them.
_BUILT_IN = re.compile("hdmi|bcm2835 headphones|bcm2835 alsa", re.I)


@dataclass(frozen=True)
class AudioDevice:
    """One direction of a PortAudio device. `hardware` names the card behind it, where that is known."""

    index: int
    name: str
    channels: int
    rate: int
    hardware: str = ""

    @property
    def card(self) -> int | None:
        found = re.search(r"\((?:plug)?hw:(\d+),\d+\)$", self.hardware or self.name)
        return int(found[1]) if found else None

    @property
    def converts(self) -> bool:
        """Whether ALSA or a sound server stands in front of the card, and takes any format."""
        return self.channels > MOST_REAL_CHANNELS


def open_portaudio() -> Any:
    with libasound.quietly():
        return pyaudio.PyAudio()


def _device(info: dict[str, Any], way: Way) -> AudioDevice:
    return AudioDevice(
        info["index"], info["name"], info[f"max{way.title()}Channels"], int(info["defaultSampleRate"])
    )


def listed(portaudio: Any, way: Way, converters: bool = False) -> list[AudioDevice]:
    """The devices that a person can choose, or else the converters that we have defined."""
    infos = (portaudio.get_device_info_by_index(i) for i in range(portaudio.get_device_count()))
    devices = (_device(info, way) for info in infos)
    return [one for one in devices if one.channels and one.name.startswith(CONVERTER) == converters]


def _unnumbered(name: str) -> str:
    return re.sub(r"(?<=. \(hw:)\d+", "", name.casefold())


def find(portaudio: Any, way: Way, wanted: str) -> AudioDevice:
    devices, name = listed(portaudio, way), wanted.casefold()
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
            code=way,
        )
    names = ", ".join(f'"{device.name}"' for device in devices)
    raise EarshotError(
        f'No {thing} matches audio.{way} = "{wanted}".', f"Use part of one of these: {names}.", code=way
    )


def _with_hardware(portaudio: Any, way: Way, device: AudioDevice) -> AudioDevice:
    if device.card is not None or (card := libasound.card_behind(device.name, way == "input")) is None:
        return device
    return replace(device, hardware=next((d.name for d in listed(portaudio, way) if d.card == card), ""))


def _beside_microphone(portaudio: Any, settings: AudioSettings) -> AudioDevice | None:
    """The output of the card that listens, if it has one."""
    try:
        microphone = find(portaudio, "input", settings.input)
    except EarshotError:
        return None
    microphone, speakers = _with_hardware(portaudio, "input", microphone), listed(portaudio, "output")
    same = [one for one in speakers if one.index == microphone.index]
    return next(iter(same or [d for d in speakers if d.card is not None and d.card == microphone.card]), None)


def select(portaudio: Any, way: Way, settings: AudioSettings) -> AudioDevice:
    """The device that the settings mean.

    ALSA's default is card 0, which on a Pi is often a jack or HDMI with nothing plugged in. Unless it leads
    to a sound server or to a card that someone has added, the default output is the microphone's own.
    """
    wanted = getattr(settings, way)
    device = _with_hardware(portaudio, way, find(portaudio, way, wanted))
    if way == "input" or wanted.casefold() != "default" or libasound.default_is_a_server():
        return device
    if device.name == "default" and device.hardware and not _BUILT_IN.search(device.hardware):
        return device
    return _beside_microphone(portaudio, settings) or device


def formats(
    device: AudioDevice, way: Way, settings: AudioSettings, other_rate: int | None = None
) -> Iterator[CardFormat]:
    """What to try, best first. `other_rate` is that of the direction that is open."""
    title = (device.hardware or device.name).casefold()
    speech = next((number for model, number in SPEECH_CHANNELS.items() if model in title), 1)
    channel = min(speech, device.channels) if settings.input_channel == "auto" else settings.input_channel
    if way == "output":
        rates, counts = [48_000, device.rate, 44_100, 16_000], [1, 2, device.channels]
    elif channel > device.channels:
        raise EarshotError(
            f'audio.input_channel is {channel}, but "{device.name}" has {device.channels}.',
            f"Choose a channel from 1 to {device.channels}.",
            code="input",
        )
    else:
        # Asking for one channel would have ALSA average them all, echo and dead ones included.
        whole = max(2, channel) if device.converts else device.channels
        rates, counts = [16_000, 48_000, other_rate or 48_000, device.rate, 44_100], [whole, channel]
    for rate in dict.fromkeys(rates):
        for channels in dict.fromkeys(counts):
            yield CardFormat(rate, channels, speech if way == "input" else 1)


def supported(
    portaudio: Any, device: AudioDevice, way: Way, settings: AudioSettings, other_rate: int | None = None
) -> Iterator[CardFormat]:
    """The formats that the device takes at this moment, best first."""
    for form in formats(device, way, settings, other_rate):
        asked = {
            f"{way}_device": device.index,
            f"{way}_channels": form.channels,
            f"{way}_format": pyaudio.paInt16,
        }
        try:
            if portaudio.is_format_supported(form.rate, **asked):
                yield form
        except ValueError:
            continue
