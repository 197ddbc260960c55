"""Builds the timers, the memory and the call for help, and the actions that use them."""

from collections.abc import Callable
from datetime import datetime

from device.actions.base import HouseholdHooks as Hooks
from device.actions.base import VolumeControl
from device.actions.help import HelpCaller
from device.actions.household_context import HouseholdContext
from device.actions.memory.store import MemoryStore
from device.actions.registry import ActionRegistry
from device.actions.schedule.entries import Now, system_now
from device.actions.schedule.store import ScheduleStore
from device.actions.scheduler import Scheduler
from device.messages.errors import UsageError
from device.settings.schema import Settings

_MEMORY_ACTIONS = ("remember", "forget", "list_memories", "set_profile")
_HELP_ACTIONS = ("call_for_help", "cancel_help")


def turned_off(settings: Settings) -> frozenset[str]:
    return frozenset(
        (() if settings.memory.enabled else _MEMORY_ACTIONS)
        + (() if settings.help.enabled else _HELP_ACTIONS)
    )


class Household:
    """Its actions work without `start`: what they set is rung by whichever process has started."""

    def __init__(
        self, settings: Settings, volume: VolumeControl, hooks: Hooks, clock: Callable[[], Now] = system_now
    ) -> None:
        if settings.help.enabled and not settings.mqtt.url:
            raise UsageError(
                "help.enabled is on, but a call for help needs an MQTT broker.",
                "Set mqtt.url, or turn help.enabled off.",
            )
        self._scheduler = Scheduler(settings.device.state_dir)
        self.timers = ScheduleStore(settings, hooks, clock, self._scheduler.wake)
        self.memory = MemoryStore(settings)
        self.help = HelpCaller(settings, hooks, clock, self._scheduler.wake)
        self._jobs = [self.timers.tick, self.help.tick] if settings.help.enabled else [self.timers.tick]

        def now() -> datetime:
            reading = clock()
            return datetime.fromtimestamp(reading.wall).astimezone(reading.zone)

        home = HouseholdContext(
            settings.device.language, volume, now, self.timers, self.memory, self.help, hooks
        )
        self.actions = ActionRegistry(home, turned_off(settings))

    def start(self) -> None:
        self._scheduler.start(self._jobs)

    def reconfigure(self, settings: Settings) -> None:
        self.timers.reconfigure(settings)
        self.help.reconfigure(settings)

    def close(self) -> None:
        self._scheduler.close()
