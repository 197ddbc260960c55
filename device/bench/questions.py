"""What the bench asks: a script in a local voice, or the owner's recordings."""

import itertools
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from device.audio.files import CONVERT, read_clip
from device.audio.ring_buffer import Samples
from device.messages.base import RATE
from device.messages.errors import EarshotError, UsageError
from device.runtime.render import render
from device.settings.schema import Language, Settings
from device.system.models.store import DEFAULT_VOICE, ModelStore
from device.tts.base import Voice
from device.tts.providers.espeak import EspeakVoice
from device.tts.providers.piper import PiperVoice

# A "tool" question needs an action but is worded so that the grammar leaves it to the LLM.
# None sets a timer, which would ring over a later turn.
SCRIPT: dict[Language, dict[str, tuple[str, ...]]] = {
    "en": {
        "chat": (
            "Why is the sky blue?",
            "What is the capital of Australia?",
            "How long should I boil an egg?",
            "Who painted the Mona Lisa?",
            "How far away is the moon?",
            "What do elephants eat?",
            "How do airplanes stay in the air?",
            "What is the longest river in Africa?",
            "Why do cats sleep so much?",
            "How many legs does a spider have?",
        ),
        "command": (
            "What time is it?",
            "Set the volume to sixty percent.",
            "What's the date today?",
            "What's the volume?",
            "Turn the volume up.",
        ),
        "tool": (
            "The baby is sleeping, so bring your volume down to thirty.",
            "I am in the other room, so make your volume seventy.",
            "Check your volume and tell me if it is above half.",
        ),
    },
    "zh": {
        "chat": (
            "天空为什么是蓝色的？",
            "澳大利亚的首都是哪里？",
            "鸡蛋要煮多长时间？",
            "红楼梦是谁写的？",
            "月亮离我们有多远？",
            "大象喜欢吃什么？",
            "飞机为什么能飞起来？",
            "非洲最长的河是哪一条？",
            "猫为什么总是睡觉？",
            "蜘蛛有几条腿？",
        ),
        "command": ("现在几点了？", "把音量调到六十。", "今天几号？", "音量多少？", "声音大一点。"),
        "tool": (
            "孩子在睡觉，你把音量降到三十吧。",
            "我在另一个房间，你用七十的音量说话吧。",
            "看看你的音量有没有超过一半。",
        ),
    },
}
MIX = ("chat", "command", "chat", "tool")


@dataclass(frozen=True)
class BenchQuestion:
    """One spoken question."""

    name: str  # its words, or its file's name
    clip: Samples
    kind: str | None = None  # what it is meant to be; unknown for a recording


def script(language: Language, turns: int, with_llm: bool) -> list[tuple[str, str]]:
    """The kind and the words of each turn."""
    texts = {kind: itertools.cycle(some) for kind, some in SCRIPT[language].items()}
    kinds = itertools.cycle(MIX if with_llm else ("command",))
    return [(kind, next(texts[kind])) for kind in itertools.islice(kinds, turns)]


def made_up(settings: Settings, turns: int, with_llm: bool) -> list[BenchQuestion]:
    """The script, read by a local voice."""
    lines = script(settings.device.language, turns, with_llm)
    with closing(_voice(settings)) as voice:
        # Halved, since a voice peaks at full scale and a microphone does not.
        clips = {text: render(voice, text, RATE) // 2 for _, text in dict.fromkeys(lines)}
    return [BenchQuestion(text, clips[text], kind) for kind, text in lines]


def _voice(settings: Settings) -> Voice:
    """Never the voice under test, which would be warmed and billed."""
    if settings.device.language != "en":
        return EspeakVoice(settings.device.language)
    store = ModelStore(settings.models)
    store.ensure([DEFAULT_VOICE])
    return PiperVoice(store.voice_file(DEFAULT_VOICE))


class Recordings:
    """A folder's sound files in the order of their names, read one at a time."""

    NOTES = (".txt", ".md", ".tsv", ".csv", ".json")

    def __init__(self, folder: Path) -> None:
        try:
            paths = sorted(path for path in folder.iterdir() if path.is_file())
        except OSError as error:
            raise UsageError(
                f"Cannot read {folder}: {error.strerror}.", "Give a folder of recordings."
            ) from None
        self._folder = folder
        self.paths = [p for p in paths if not p.name.startswith(".") and p.suffix.lower() not in self.NOTES]
        self.skipped: list[str] = []  # each names a file and says why

    def __iter__(self) -> Iterator[BenchQuestion]:
        for path in self.paths:
            try:
                clip = read_clip(path)
            except EarshotError as error:
                self.skipped.append(error.cause)
                continue
            yield BenchQuestion(path.name, clip)
        if len(self.skipped) == len(self.paths):
            raise UsageError(
                " ".join([f"{self._folder} has no recording to use.", *self.skipped[:3]]), CONVERT
            )
