"""What the bench asks: a script in a local voice, or the owner's recordings."""

import itertools
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from device.audio.files import CONVERT, read_clip
from device.audio.ring_buffer import Samples
from device.locales import Language, get_locale
from device.messages.base import RATE
from device.messages.errors import EarshotError, UsageError
from device.runtime.render import render
from device.settings.schema import Settings
from device.system.models.store import ModelStore
from device.tts.base import Voice
from device.tts.providers.espeak import EspeakVoice
from device.tts.providers.piper import PiperVoice

# A "tool" question needs an action but is worded so that the grammar leaves it to the LLM.
# None sets a timer, which would ring over a later turn.
MIX = ("chat", "command", "chat", "tool")


@dataclass(frozen=True)
class BenchQuestion:
    """One spoken question."""

    name: str  # its words, or its file's name
    clip: Samples
    kind: str | None = None  # what it is meant to be; unknown for a recording


def script(language: Language, turns: int, with_llm: bool) -> list[tuple[str, str]]:
    """The kind and the words of each turn."""
    texts = {kind: itertools.cycle(get_locale(language).messages[f"bench_{kind}"]) for kind in MIX}
    kinds = itertools.cycle(MIX if with_llm else ("command",))
    return [(kind, next(texts[kind])) for kind in itertools.islice(kinds, turns)]


def synthesised(settings: Settings, turns: int, with_llm: bool) -> list[BenchQuestion]:
    """The script, read by a local voice."""
    lines = script(settings.device.language, turns, with_llm)
    with closing(_voice(settings)) as voice:
        # Halved, since a voice peaks at full scale and a microphone does not.
        clips = {text: render(voice, text, RATE) // 2 for _, text in dict.fromkeys(lines)}
    return [BenchQuestion(text, clips[text], kind) for kind, text in lines]


def _voice(settings: Settings) -> Voice:
    """Never the voice under test, which would be warmed and billed."""
    if not (name := get_locale(settings.device.language).piper_voice):
        return EspeakVoice(settings.device.language)
    store = ModelStore(settings.models)
    store.ensure([name])
    return PiperVoice(store.voice_file(name))


class Recordings:
    """A folder's sound files in the order of their names, read one at a time."""

    NOTES = (".txt", ".md", ".tsv", ".csv", ".json")

    def __init__(self, folder: Path) -> None:
        try:
            paths = sorted(path for path in folder.iterdir() if path.is_file())
        except OSError as error:
            cause = f"Cannot read {folder}: {error.strerror}."
            raise UsageError(cause, "Give a folder of recordings.") from None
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
