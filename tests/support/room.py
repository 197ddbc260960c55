"""The virtual room, which the tests share with the benchmarks."""

from tools.benchmarks.virtual_room import AUDIBLE, RATE, Room, decode, save, until

__all__ = ["AUDIBLE", "RATE", "Room", "decode", "save", "until"]
