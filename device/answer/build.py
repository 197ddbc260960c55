"""Builds the answerer that the settings ask for."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile

from msgspec.structs import asdict, replace

from device.actions.registry import ActionRegistry
from device.answer.answerer import Answerer
from device.answer.failover import ResponderChain
from device.answer.intents.grammar import Grammar
from device.answer.llm.dialogue import Dialogue
from device.answer.llm.model import PAUSE_S, LanguageModel
from device.answer.llm.probe import latency_s, probe, probe_home
from device.answer.llm.prompt import Prompt, PromptMemory
from device.answer.responder import Responder
from device.answer.tools.home_assistant import HomeAssistantAgent, home_client
from device.answer.tools.runner import ActionRunner
from device.settings.providers import PRESETS
from device.settings.schema import Settings
from device.settings.walk import tables
from device.system.net.fallback_chain import FallbackChain, FallbackLimits, Provider

SHARE = 0.6  # of turn.first_audio_timeout_s


def answerer_for(
    settings: Settings, grammar: Grammar, actions: ActionRegistry, memory: PromptMemory | None
) -> Answerer:
    prompt, performer = Prompt(settings, memory), ActionRunner(settings, actions)
    return Answerer(settings, grammar, actions, prompt, performer, _responders(settings, prompt, performer))


def _responders(settings: Settings, prompt: Prompt, performer: ActionRunner) -> ResponderChain | None:
    if not (listed := _in_order(settings)):
        home_client(settings)  # it refuses a Home Assistant that nothing would use
        return None
    models = [own for own in listed.values() if own.llm.provider in PRESETS]
    client = home_client(models[0]) if models else None
    tool = HomeAssistantAgent(models[0], client) if client else None

    def provider(section: str, own: Settings) -> Provider[Responder]:
        llm, backed = own.llm, section != [*listed][-1]
        service: Responder
        if llm.provider in PRESETS:
            limits = FallbackLimits.of(
                llm.latency_budget_ms, SHARE * own.turn.first_audio_timeout_s if backed else None
            )
            # The turn's own wait begins only when the text so far has been spoken, so this ends first.
            patient = replace(llm, chunk_timeout_s=llm.chunk_timeout_s + PAUSE_S)
            service = Dialogue(
                own,
                LanguageModel(patient, own.network, section, prompt),
                prompt,
                performer,
                tool,
                limits.give_up_s,
            )
        else:  # a command once sent goes to nobody else, so giving up early would gain nothing
            limits, client = FallbackLimits.of(llm.latency_budget_ms, None), home_client(own, section)
            assert client
            service = HomeAssistantAgent(own, client)
        return Provider(service, llm.provider, section, partial(latency_s, own, section), limits)

    return ResponderChain(FallbackChain(provider(section, own) for section, own in listed.items()), tool)


def _in_order(settings: Settings) -> dict[str, Settings]:
    """By section, the settings as they would be with that table as `llm`. "none" ends the list."""
    listed = takewhile(lambda pair: pair[1].provider != "none", tables(settings.llm, "llm."))
    return {at[:-1]: replace(settings, llm=replace(settings.llm, **asdict(table))) for at, table in listed}


def probes(settings: Settings) -> dict[str, Callable[[], str]]:
    """A harmless request for each table, by its section. It says how that went, or raises EarshotError."""
    found: dict[str, Callable[[], str]] = {
        section: partial(probe, own, section) for section, own in _in_order(settings).items()
    }
    if settings.homeassistant.url:
        as_a_tool = replace(settings, llm=replace(settings.llm, provider="openai"))
        found["homeassistant"] = partial(probe_home, as_a_tool if found else settings)
    return found
