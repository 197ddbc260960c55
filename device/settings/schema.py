"""Every setting, with its type, bounds and default."""

from typing import Annotated, Literal

from msgspec import Meta, field

from device.settings.asr import Asr as Asr
from device.settings.fleet import Fleet
from device.settings.fleet import Mqtt as Mqtt
from device.settings.gpio import Gpio
from device.settings.household import Help, Memory, Timers
from device.settings.kinds import Language as Language
from device.settings.kinds import Network as Network
from device.settings.kinds import Patience as Patience
from device.settings.kinds import Percent, Probability, Seconds, Section
from device.settings.kinds import Service as Service
from device.settings.llm import HomeAssistant
from device.settings.llm import Llm as Llm
from device.settings.privacy import Privacy
from device.settings.tts import Tts as Tts
from device.settings.update import Update


class Device(Section, frozen=True):
    id: str = ""  # filled in on loading, as are `state_dir` and `models.dir`
    name: str = ""
    groups: tuple[str, ...] = ()
    language: Language = "en"
    state_dir: str = ""


class Models(Section, frozen=True):
    dir: str = ""
    mirror: str = "https://huggingface.co"


class Audio(Section, frozen=True):
    input: str = "default"
    output: str = "default"
    input_channel: Annotated[int, Meta(ge=1, le=32)] | Literal["auto"] = "auto"
    input_gain_db: Annotated[float, Meta(ge=-30, le=40)] = 0.0
    noise_suppression: bool = False
    echo_cancel: bool = True
    dead_after_s: Annotated[float, Meta(ge=0, le=604800)] = 45.0
    keep_awake: bool = False
    keep_awake_db: Annotated[float, Meta(ge=-90, le=-50)] = -80.0
    block_ms: Literal[10, 20, 30, 40] = 10
    volume: Percent = 80
    quiet_hours: str = ""
    quiet_volume: Percent = 40


class Listen(Section, frozen=True):
    mode: Literal["open", "wake", "button"] = "open"
    wake_word: str = "okay_nabu"
    sensitivity: Annotated[float, Meta(ge=0, le=1)] = 0.5
    chime: bool = True
    command_wait_s: Seconds = 6.0
    follow_up_s: Annotated[float, Meta(ge=0, le=60)] = 5.0


class Commands(Section, frozen=True):
    file: str = ""


class Vad(Section, frozen=True):
    enter: Probability = 0.5
    exit: Probability = 0.35
    smoothing_frames: Annotated[int, Meta(ge=1, le=10)] = 3
    idle_reset_s: Annotated[float, Meta(ge=0, le=86400)] = 30.0
    quiet_reset_s: Annotated[float, Meta(ge=0, le=86400)] = 10.0
    energy_gate: bool = True


class Turn(Section, frozen=True):
    patience: Patience = "normal"
    max_utterance_s: Annotated[float, Meta(ge=1, le=50)] = 30.0
    think_early: bool = True
    max_wasted_guesses: Annotated[int, Meta(ge=0, le=10)] = 6
    barge_in: bool = True
    acknowledge_after_s: Annotated[float, Meta(ge=0, le=600)] = 2.0
    first_audio_timeout_s: Seconds = 5.0


class Log(Section, frozen=True):
    level: Literal["debug", "info", "warning", "error"] = "info"


class Settings(Section, frozen=True):
    device: Device = field(default_factory=Device)
    models: Models = field(default_factory=Models)
    audio: Audio = field(default_factory=Audio)
    listen: Listen = field(default_factory=Listen)
    vad: Vad = field(default_factory=Vad)
    turn: Turn = field(default_factory=Turn)
    asr: Asr = field(default_factory=Asr)
    llm: Llm = field(default_factory=Llm)
    tts: Tts = field(default_factory=Tts)
    homeassistant: HomeAssistant = field(default_factory=HomeAssistant)
    commands: Commands = field(default_factory=Commands)
    timers: Timers = field(default_factory=Timers)
    memory: Memory = field(default_factory=Memory)
    help: Help = field(default_factory=Help)
    gpio: Gpio = field(default_factory=Gpio)
    network: Network = field(default_factory=Network)
    mqtt: Mqtt = field(default_factory=Mqtt)
    fleet: Fleet = field(default_factory=Fleet)
    update: Update = field(default_factory=Update)
    privacy: Privacy = field(default_factory=Privacy)
    log: Log = field(default_factory=Log)
