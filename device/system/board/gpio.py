"""Opening the GPIO header, whichever number the kernel gave its chip."""

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Any

from device.messages.errors import EarshotError
from device.settings.schema import UNSET

DEVICES = Path("/dev")
LABELS = ("pinctrl-rp1", "pinctrl-bcm2711", "pinctrl-bcm2835")  # Pi 5, Pi 4, the older ones and the Zeros


def _import_lgpio() -> Any:
    # The import makes a named pipe in the current folder, which is read-only in the service.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        try:
            import lgpio
        except ImportError:
            raise EarshotError(
                "The GPIO library lgpio is missing.",
                "On Raspberry Pi OS, tools/run installs python3-lgpio and links it in.",
            ) from None
    return lgpio


def _label(lgpio: Any, chip: int) -> str:
    handle = lgpio.gpiochip_open(chip)
    try:
        return str(lgpio.gpio_get_chip_info(handle)[3])
    finally:
        lgpio.gpiochip_close(handle)


def find_chip(wanted: int) -> int:
    paths = {int(path.name.removeprefix("gpiochip")): path for path in DEVICES.glob("gpiochip[0-9]*")}
    if not paths:
        raise EarshotError("This machine has no GPIO chip.", "Remove the pins from the gpio settings.")
    if wanted != UNSET and wanted not in paths:
        raise EarshotError(f"There is no {DEVICES}/gpiochip{wanted}.", "Remove gpio.chip, or correct it.")
    lgpio, labels = _import_lgpio(), {}
    for chip in sorted(paths) if wanted == UNSET else [wanted]:
        with contextlib.suppress(lgpio.error):
            labels[chip] = _label(lgpio, chip)
            if chip == wanted or labels[chip] in LABELS:
                return chip
    if wanted != UNSET or len(labels) < len(paths):
        raise EarshotError(
            f"Earshot may not open {DEVICES}/gpiochip*.",
            "Add the user to the group gpio. For the service, run `sudo tools/install` again.",
        )
    found = ", ".join(f"{chip} ({label})" for chip, label in labels.items())
    raise EarshotError("No GPIO chip is a Raspberry Pi's header.", f"Set gpio.chip to one of: {found}.")


def open_header(chip: int) -> Any:
    """A gpiozero pin factory, or None if GPIOZERO_PIN_FACTORY leaves the choice to gpiozero."""
    if os.environ.get("GPIOZERO_PIN_FACTORY"):
        return None
    found = find_chip(chip)
    from gpiozero.pins.lgpio import LGPIOFactory

    return LGPIOFactory(found)
