"""Runs a trace's events through the core again."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from device.core.conversation import Conversation
from device.core.policy import Policy
from device.core.snapshot import restore
from device.diagnose.tracing.traces import Trace
from device.messages.base import Event
from device.messages.errors import UsageError
from device.settings.schema import Settings

Message = dict[str, Any]


class Decision(Struct):
    """One replayed step: what the core decides now, beside what it decided then."""

    at_ms: int  # since the turn's first event
    event: Message
    commands: list[Message]
    recorded: list[Message]  # what the core decided at the time
    state: str


def replay(trace: Trace, settings: Settings | None = None) -> list[Decision]:
    """With `settings`, the core decides by those and not by the recorded ones."""
    summary = trace.summary
    if not trace.start:
        raise UsageError(f"{summary.id} never reached the core, so it has no decisions.", "Choose a turn.")
    try:
        return list(_run(trace, trace.start.first, settings))
    except Exception as error:  # the state came from a file, and can break the core in any way
        cause = f"The trace of {summary.id} does not fit this Earshot ({type(error).__name__})."
        fix = f"It is damaged, or needs the release that made it, {summary.earshot}."
        raise UsageError(cause, fix) from None


def initial_state(trace: Trace, settings: Settings | None = None) -> tuple[Conversation, Policy, list[Event]]:
    """The core as it was before the first step, and the event of each step."""
    assert trace.start
    recorded = trace.start.policy
    policy = Policy.of(settings or Settings(), recorded["flush_after_ms"], recorded["interims"])
    if not settings:
        policy = msgspec.convert(msgspec.to_builtins(policy, str_keys=True) | recorded, Policy)
    kinds = {kind.__name__: kind for kind in Event.__subclasses__()}
    events = [msgspec.convert(step.event, kinds[step.event["type"]]) for step in trace.steps]
    return restore(trace.start.core, policy), policy, events


def _run(trace: Trace, first: int, settings: Settings | None) -> Iterator[Decision]:
    (core, _, events), began = initial_state(trace, settings), trace.steps[first].now
    for index, (step, event) in enumerate(zip(trace.steps, events, strict=True)):
        made = msgspec.json.decode(msgspec.json.encode(core.step(event, step.now)))
        if index >= first:
            at_ms = round((step.now - began) * 1000)
            yield Decision(at_ms, step.event, made, step.commands, core.state(step.now))
