"""What the device can do, whoever asks."""

from device.actions.base import ActionContext, Source
from device.actions.registry import ActionRegistry

__all__ = ["ActionContext", "ActionRegistry", "Source"]
