"""Puts a question to each LLM, or Home Assistant, in turn until one answers."""

import time
from collections.abc import Iterator
from dataclasses import replace

from device.answer.llm.history import Exchange
from device.answer.responder import AnswerProgress, Responder
from device.answer.tools.home_assistant import HomeAssistantAgent
from device.messages.errors import ServiceError
from device.system.net.fallback_chain import FallbackChain, Provider


class ResponderChain:
    def __init__(self, roster: FallbackChain[Responder], tool: HomeAssistantAgent | None) -> None:
        self.roster, self._tool = roster, tool
        self.home = tool  # the one to hear the reply to a question of Home Assistant's

    def warm(self) -> None:
        best = self.roster.best.service
        best.warm()
        if self._tool and not isinstance(best, HomeAssistantAgent):
            self._tool.warm()

    def forget(self) -> None:
        for service in self._services():
            if isinstance(service, HomeAssistantAgent):
                service.forget()

    def close(self) -> None:
        self.roster.close()
        for service in self._services():
            service.close()

    def answer(self, exchange: Exchange, progress: AnswerProgress) -> Iterator[str]:
        """A responder raises only while nothing has been done, so no action is ever asked for twice."""
        errors: list[ServiceError] = []
        for provider, _ in self.roster.in_turn():
            if errors and not progress.start_over():
                raise errors[0]
            spoke = False
            try:
                for clause in self._ask(provider, exchange, progress):
                    spoke = True
                    yield clause
                return
            except ServiceError as error:
                provider.failed(error)
                if spoke:  # another model would not go on with the same sentence
                    raise
                errors.append(error)
        raise errors[0]

    def _ask(
        self, provider: Provider[Responder], exchange: Exchange, progress: AnswerProgress
    ) -> Iterator[str]:
        service, began, latencies = provider.service, time.monotonic(), list[float]()

        def on_token() -> None:
            progress.on_token()
            if not latencies:
                latencies.append(time.monotonic() - began)

        def may_act(slow: bool) -> None:
            nonlocal began
            progress.may_act(slow)
            began = time.monotonic()  # Home Assistant is asked only once the turn is over

        exchange.provider = provider.name
        self.home = service if isinstance(service, HomeAssistantAgent) else self._tool
        yield from service.answer(exchange, replace(progress, on_token=on_token, may_act=may_act))
        if exchange.problem and (service is self.home or exchange.cut_short):
            provider.failed(exchange.problem)
        else:
            provider.served(latencies[0] if latencies else None)

    def _services(self) -> set[Responder]:
        return {provider.service for provider in self.roster.all} | ({self._tool} if self._tool else set())
