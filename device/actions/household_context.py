"""The parts that the household's actions may touch, beyond those that all actions have."""

from dataclasses import dataclass

from device.actions.base import ActionContext, HouseholdHooks
from device.actions.help import HelpCaller
from device.actions.memory.store import MemoryStore
from device.actions.schedule.store import ScheduleStore


@dataclass(frozen=True)
class HouseholdContext(ActionContext):
    timers: ScheduleStore
    memory: MemoryStore
    help: HelpCaller
    hooks: HouseholdHooks
