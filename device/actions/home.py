"""The parts that the household's actions may touch, beyond those that all actions have."""

from dataclasses import dataclass

from device.actions.context import Context
from device.actions.help import Help
from device.actions.hooks import Hooks
from device.actions.memory import Memory
from device.actions.timers import Timers


@dataclass(frozen=True)
class Home(Context):
    timers: Timers
    memory: Memory
    help: Help
    hooks: Hooks
