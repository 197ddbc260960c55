"""What a section is made of, and the sections of the recogniser, the LLM and the voices."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from device.locales import DEFAULT_LANGUAGE, Language
from device.settings.providers import AsrName, LlmName, TtsName

Seconds = Annotated[float, Meta(gt=0, le=600)]
Probability = Annotated[float, Meta(gt=0, lt=1)]
Percent = Annotated[int, Meta(ge=0, le=100)]
Budget = Annotated[int, Meta(ge=0, le=60_000)]  # ms; 0 means a share of turn.first_audio_timeout_s
Patience = Literal["normal", "quick", "patient"]
TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of every table of settings."""


class ServiceSettings(Section, frozen=True):
    """The address and the key of a service."""

    url: str = ""  # empty means the provider's own address
    api_key: str = ""  # after loading it holds the key, wherever that came from
    api_key_file: str = ""
    model: str = ""
    connect_timeout_s: Seconds = 4.0


class NetworkSettings(Section, frozen=True):
    """[network]: the proxy and the CA for every connection."""

    keep_warm: bool = True
    ca_file: str = ""  # trusted beside the system's certificates
    proxy: str = ""  # http://[USER:PASSWORD@]HOST:PORT
    no_proxy: tuple[str, ...] = ()
    proxy_loopback: bool = False

    def __post_init__(self) -> None:
        # Only a value that looks like a URL has its password masked when it is shown.
        if self.proxy and not self.proxy.lower().startswith("http://"):
            raise ValueError("network.proxy must begin with http://")


class AsrProvider(ServiceSettings, frozen=True):
    """One recogniser."""

    provider: AsrName = "local"
    app_id: str = ""
    resource_id: str = ""
    end_window_size: Annotated[int, Meta(ge=200, le=10000)] = 200
    region: str = ""
    latency_budget_ms: Budget = 0


class AsrSettings(AsrProvider, frozen=True):
    """[asr]: the first recogniser, and its fallback chain."""

    fallback: tuple[AsrProvider, ...] = ()  # whole tables: none inherits a key, or anything else
    local_fallback: bool = True


class LlmProvider(ServiceSettings, frozen=True, kw_only=True):
    """One language model."""

    provider: LlmName
    strong_model: str = ""
    max_tokens: Annotated[int, Meta(ge=16, le=32768)] = 300
    chunk_timeout_s: Seconds = 3.0
    latency_budget_ms: Budget = 0
    extra_body: dict[str, Any] = field(default_factory=dict)


class LlmSettings(LlmProvider, frozen=True, kw_only=True):
    """[llm]: the first language model, its prompt, and its fallback chain."""

    provider: LlmName = "none"
    system_prompt: str = ""
    history_turns: Annotated[int, Meta(ge=0, le=100)] = 8
    history_idle_s: Annotated[float, Meta(gt=0, le=86400)] = 300.0
    context_budget: Annotated[int, Meta(ge=0, le=200_000)] = 6000  # characters
    tool_timeout_s: Seconds = 4.0
    fallback: tuple[LlmProvider, ...] = ()


class HomeAssistantSettings(ServiceSettings, frozen=True):
    """[homeassistant]: its conversation API."""

    agent_id: str = ""
    device_id: str = ""  # of a device in Home Assistant, whose area is then "here"
    satellite_id: str = ""  # the same, by an entity's id
    language: str = ""  # empty means device.language


class TtsProvider(ServiceSettings, frozen=True):
    """One voice. No table inherits anything from another."""

    provider: TtsName = "piper"
    voice: str = ""
    languages: tuple[Language, ...] = ()  # empty means those that the voice declares
    speed: Annotated[float, Meta(ge=0.5, le=2)] = 1.0
    style: str = ""
    app_id: str = ""
    resource_id: str = ""
    region: str = ""
    sample_rate: Annotated[int, Meta(ge=8000, le=96000)] = 24000
    crossfade_ms: Annotated[int, Meta(ge=0, le=200)] = 50
    connection: Literal["turn", "shared"] = "turn"
    chunk_timeout_s: Seconds = 3.0
    latency_budget_ms: Budget = 0


class TtsSettings(TtsProvider, frozen=True):
    """[tts]: the first voice, and the others."""

    streaming: bool = True
    voices: tuple[TtsProvider, ...] = ()  # for other languages
    fallback: tuple[TtsProvider, ...] = ()
    local_fallback: bool = True

    @property
    def ends_in_piper(self) -> bool:
        """Whether the default Piper voice is added to the fallbacks."""
        tables = (t for t in (self, *self.voices, *self.fallback) if t.provider == "piper")
        return self.local_fallback and all(
            t.languages and DEFAULT_LANGUAGE not in t.languages for t in tables
        )
