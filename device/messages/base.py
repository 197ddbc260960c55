"""Events go into the core and commands come out. Both name audio by position and text by number."""

from collections.abc import Callable

from msgspec import Struct

RATE = 16_000  # of the ring; positions count its samples since start-up
PER_MS = RATE // 1000


class Event(Struct, frozen=True, tag=True):
    """Something that happened, for the core to decide on."""


class Command(Struct, frozen=True, tag=True):
    """Something that the core has decided, for the runtime to carry out."""


class Tick(Event, frozen=True):
    """Time has passed."""


class CardLost(Event, frozen=True):
    """The sound card has stopped, so nothing can be heard or said."""


Post = Callable[[Event], None]
