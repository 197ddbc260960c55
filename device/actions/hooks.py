"""What the household features need from the rest of the device."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Hooks:
    """Any thread may call these, and none may block, but for a `publish` that is to be confirmed."""

    ringing_changed: Callable[[], None]
    announce: Callable[[str, bool], None]  # the text, and whether it is urgent
    # Topic, payload, retain, confirm. False if it was not sent or was refused; None if it is unconfirmed.
    publish: Callable[[str, str, bool, bool], bool | None]
    mute: Callable[[], None]
    erased: Callable[[], None]
