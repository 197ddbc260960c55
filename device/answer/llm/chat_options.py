"""The optional fields of a chat request, and what to try when a server refuses them."""

import re
from collections.abc import Iterator
from typing import Any

from device.settings.providers import NEW_LIMIT, OLD_LIMIT, PRESETS, Preset
from device.settings.sections import LlmProvider

Fields = dict[str, Any]

THINKING_TOKENS = 1024  # added to the limit for a model that has to think, since thoughts count against it
_EFFORT, _LIMITS = "reasoning_effort", (OLD_LIMIT, NEW_LIMIT)
_EFFORTS = ("none", "minimal", "low")
_COMPATIBLE = Preset("", PRESETS["llamacpp"].no_thinking | PRESETS["ollama"].no_thinking)
_UNKNOWN_FIELD = re.compile("unrecogni[sz]ed|unknown|extra.(forbidden|inputs)|unsupported.parameter", re.I)


def preset_for(provider: str, host: str) -> Preset:
    """`openai` stands for any compatible server, so there the host decides."""
    if provider != "openai" and provider in PRESETS:
        return PRESETS[provider]
    return next((preset for preset in PRESETS.values() if preset.serves(host)), _COMPATIBLE)


def optional_fields(host: str, settings: LlmProvider) -> Fields:
    """The fields that a request can do without, less those that the owner has set."""
    preset = preset_for(settings.provider, host)
    fields = dict(preset.no_thinking)
    if not settings.extra_body.keys() & set(_LIMITS):
        fields[preset.limit] = settings.max_tokens
    return {name: value for name, value in fields.items() if name not in settings.extra_body}


class ChatOptions:
    """The sets of fields to try for one request. None is tried twice, so it ends."""

    def __init__(self, fields: Fields, max_tokens: int) -> None:
        self.fields, self._tried, self._max_tokens = fields, [fields], max_tokens
        self._blind_tries: Iterator[Fields] | None = None

    def retry(self, complaint: str) -> bool:
        """Moves on to the next set after a refusal. False if there is none."""
        if blamed := [name for name in self.fields if re.search(rf"\b{name}\b", complaint)]:
            choices, self._blind_tries = iter([self._corrected(blamed, complaint)]), None
        else:
            choices = self._blind_tries = self._blind_tries or self._blind_choices(self.fields)
        if (fields := next((one for one in choices if one not in self._tried), None)) is None:
            return False
        self.fields = fields
        self._tried.append(fields)
        return True

    def _corrected(self, blamed: list[str], complaint: str) -> Fields:
        fields, known = self.fields, not _UNKNOWN_FIELD.search(complaint)
        kept = {name: value for name, value in fields.items() if name not in blamed}
        if OLD_LIMIT in blamed:
            kept[NEW_LIMIT] = fields[OLD_LIMIT]
        if _EFFORT in blamed and known:
            higher = _EFFORTS[_EFFORTS.index(fields[_EFFORT]) + 1 :]
            offered = re.findall(r"\b(?:minimal|low|medium|high|default)\b", complaint) or ["low"]
            effort = next(({_EFFORT: effort} for effort in higher if effort in offered), {})
            return self._thinking(kept | effort) if effort or "high" in offered else kept
        return self._thinking(kept) if "thinking" in blamed and known else kept

    def _blind_choices(self, fields: Fields) -> Iterator[Fields]:
        """The server named no field. With no effort at all a model thinks for long, so that comes last."""
        bare = {name: value for name, value in fields.items() if name in _LIMITS}
        if _EFFORT in fields:
            yield self._thinking(fields | {_EFFORT: "low"})
            yield bare | {_EFFORT: fields[_EFFORT]}
            yield self._thinking(bare | {_EFFORT: "low"})
        yield bare

    def _thinking(self, fields: Fields) -> Fields:
        return fields | {name: self._max_tokens + THINKING_TOKENS for name in _LIMITS if name in fields}
