"""Models that their vendor has shut down, or has announced a shutdown date for.

The dates are those in the openai SDK 3.76.1. They hold only at the vendor's own service.
"""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple
from urllib.parse import urlsplit

from device.settings.schema import Settings
from device.settings.walk import tables

OPENAI_HOST = "api.openai.com"
CHAT, TRANSCRIPTION, VOICE = "gpt-6-luna", "gpt-transcribe", "gpt-realtime-2.1-mini"
SPEECH_API_ENDS = date(2027, 1, 6)
SPEECH_MODELS = ("tts-1", "tts-1-hd", "gpt-4o-mini-tts")

# Date, successor, models. A dated snapshot that is not listed goes with its model.
_SHUTDOWNS = (
    ("2024-09-13", CHAT, "gpt-3.5-turbo-16k gpt-3.5-turbo-0301 gpt-3.5-turbo-0613 gpt-3.5-turbo-16k-0613"),
    ("2024-12-06", CHAT, "gpt-4-vision-preview"),
    ("2025-06-06", CHAT, "gpt-4-32k gpt-4-32k-0314 gpt-4-32k-0613"),
    ("2025-07-28", CHAT, "o1-preview"),
    ("2025-10-27", CHAT, "o1-mini"),
    ("2026-02-17", CHAT, "chatgpt-4o-latest"),
    ("2026-03-26", CHAT, "gpt-4-0125-preview gpt-4-turbo-preview gpt-4-0314"),
    ("2026-07-23", CHAT, "gpt-5-chat-latest gpt-5.1-chat-latest gpt-5.1-codex"),
    ("2026-07-23", CHAT, "gpt-4o-search-preview gpt-4o-mini-search-preview"),
    ("2026-08-10", CHAT, "gpt-5.2-chat-latest gpt-5.3-chat-latest"),
    ("2026-09-28", CHAT, "gpt-3.5-turbo-1106"),
    ("2026-10-23", CHAT, "gpt-4.1-nano o4-mini o3-mini o1 gpt-4o-2024-05-13 gpt-4-turbo gpt-4-1106-preview"),
    ("2026-10-23", CHAT, "gpt-4 gpt-4-0613 gpt-3.5-turbo gpt-3.5-turbo-0125"),
    ("2026-12-11", CHAT, "gpt-5 gpt-5-mini gpt-5-nano o3"),
    ("2027-01-14", CHAT, "gpt-4.1 gpt-4.1-mini gpt-4o gpt-4o-mini"),
    ("2027-04-01", CHAT, "gpt-5.1 gpt-5.4-nano"),
    ("2027-02-26", TRANSCRIPTION, "whisper-1 gpt-4o-transcribe gpt-4o-mini-transcribe"),
    ("2027-02-26", TRANSCRIPTION, "gpt-4o-transcribe-diarize"),
    (str(SPEECH_API_ENDS), VOICE, " ".join(SPEECH_MODELS)),
    ("2026-05-07", VOICE, "gpt-4o-realtime-preview gpt-4o-mini-realtime-preview"),
    ("2026-07-23", VOICE, "gpt-realtime-mini-2025-10-06"),
    ("2027-01-20", VOICE, "gpt-realtime gpt-realtime-mini"),
    ("2027-06-01", VOICE, "gpt-realtime-2"),
)


class Retirement(NamedTuple):
    """A model's shutdown date and its successor."""

    model: str
    day: date
    successor: str

    @property
    def is_past(self) -> bool:
        return date.today() >= self.day

    @property
    def cause(self) -> str:
        return f"OpenAI {'retired' if self.is_past else 'retires'} the model {self.model} on {self.day}."

    def fix(self, key: str) -> str:
        return f'Set {key} = "{self.successor}".'


class Notice(NamedTuple):
    """A setting that names a retired model, or one that is to be retired."""

    section: str
    cause: str
    fix: str


def undated(model: str) -> str:
    return re.sub(r"-\d{4}-\d\d-\d\d$", "", model)


def retirement_of(model: str) -> Retirement | None:
    for name in (model, undated(model)):
        for day, successor, models in _SHUTDOWNS:
            if name in models.split():
                return Retirement(model, date.fromisoformat(day), successor)
    return None


def notices(settings: Settings) -> Iterator[Notice]:
    for prefix, table in tables(settings):
        if getattr(table, "provider", "") not in ("openai", "openai_realtime"):
            continue
        url = getattr(table, "url", "")
        at_vendor = not url or urlsplit(url).hostname == OPENAI_HOST
        for key in ("model", "strong_model"):
            model = getattr(table, key, "")
            if at_vendor and prefix.startswith("tts.") and key == "model":
                model = model or SPEECH_MODELS[0]
            if not (found := retirement_of(model)):
                continue
            # Self-hosted servers borrow OpenAI's names. Only a chat model still in service may be a proxy's.
            if not at_vendor and (found.is_past or found.successor != CHAT):
                continue
            cause = found.cause
            if undated(model) in SPEECH_MODELS:
                cause += f" From that day Earshot speaks through {VOICE}, which sounds different."
            yield Notice(prefix[:-1], cause, found.fix(prefix + key))
