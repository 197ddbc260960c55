"""A stand-in for lgpio and /dev/gpiochip*, under the real gpiozero. Only a Pi 5's header chip has wires."""

import sys
import time
from pathlib import Path
from types import SimpleNamespace

from device.system.board import panel

HEADER, PI_5 = "pinctrl-rp1", 0xC04170
levels, _modes, _listeners = {}, {}, {}


def drive(pin, level):
    levels[pin] = level
    if listener := _listeners.get((HEADER, pin)):
        listener(0, pin, level, time.monotonic_ns())


def install(labels, folder):
    """`labels` are by chip number. A chip without one will not open. A handle is its chip's label."""

    def open_chip(number):
        if not labels[str(number)]:
            raise PermissionError("can not open gpiochip")
        return labels[str(number)]

    def listen(chip, pin, _, listener):
        _listeners[chip, pin] = listener
        return SimpleNamespace(cancel=lambda: _listeners.pop((chip, pin), None))

    def nothing(*_):
        return 0

    sys.modules["lgpio"] = SimpleNamespace(
        error=PermissionError,
        SET_PULL_UP=32,
        SET_PULL_DOWN=64,
        SET_PULL_NONE=128,
        RISING_EDGE=1,
        FALLING_EDGE=2,
        BOTH_EDGES=3,
        **dict.fromkeys(
            ("gpiochip_close", "gpio_free", "gpio_set_debounce_micros", "gpio_claim_alert"), nothing
        ),
        gpiochip_open=open_chip,
        gpio_get_chip_info=lambda chip: [0, 54, "gpiochip", chip],
        gpio_claim_input=lambda chip, pin, flags=0: _modes.update({pin: flags}),
        gpio_claim_output=nothing,
        gpio_get_mode=lambda chip, pin: _modes[pin],
        gpio_read=lambda chip, pin: levels.get(pin, 1),
        callback=listen,
    )
    import gpiozero.pins.local

    gpiozero.pins.local.get_pi_revision = lambda: PI_5
    panel.DEVICES = Path(folder)
    for number in labels:
        (panel.DEVICES / f"gpiochip{number}").touch()
