"""A child that changes every store at once, for ever, and prints each change once it is acknowledged."""

import itertools
import os
import sys
import threading
from pathlib import Path

from device.actions.schedule.entries import system_now
from device.api.mqtt.commands import CommandDeduplicator
from device.api.mqtt.pushed_settings import PushedSettings
from device.setup.draft import Draft
from device.system.mqtt.messages import CommandMessage
from device.system.store.state import StateFile
from tests.actions.support import House


def writers(folder):
    house, pushes = House(folder, clock=system_now), PushedSettings(folder)
    state, ledger = StateFile(folder), CommandDeduplicator(folder)

    def settings(n):
        draft = Draft(folder / "etc/config.toml", [f"device.state_dir={folder}"])
        draft.change({"device.name": str(n)})
        assert draft.save()

    def pushed(n):
        pushes.begin(pushes.after({"llm.model": str(n)}, True, True), ["llm.model"], (), n, True)
        if n % 2:
            pushes.confirm()

    def timers(n):
        assert house.do("set_timer", seconds=9999, name=f"pot {n}").startswith("Okay")
        assert house.it.timers.saved
        with house.it.timers.editing() as (schedule, _):  # so that there is always room
            del schedule.waiting[:-3]

    def memory(n):
        assert house.do("remember", text=f"fact {n}").startswith("Okay")

    def values(n):
        state.set("count", n)

    def commands(n):
        assert ledger.take(CommandMessage(n, "say"), False) is None

    return settings, pushed, timers, memory, values, commands


def keep_writing(write, first):
    for n in itertools.count(first):
        write(n)
        os.write(1, f"{write.__name__} {n}\n".encode())


def die(crash):
    sys.excepthook(*crash[:3])
    os._exit(1)


if __name__ == "__main__":
    threading.excepthook = die
    for write in writers(Path(sys.argv[1])):
        threading.Thread(target=keep_writing, args=(write, int(sys.argv[2]))).start()
