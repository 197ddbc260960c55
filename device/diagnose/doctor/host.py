"""Checks of the board: its power, heat, Wi-Fi, disk and models."""

import os
import re
import shlex
from pathlib import Path

from device.diagnose.doctor.checks import Fail, Skip, Warn
from device.diagnose.machine import Machine
from device.settings.schema import Settings
from device.system.models.store import ModelStore, for_fallbacks, needed
from device.system.store.files import lacks_inodes, nearest_existing

# Bits of `vcgencmd get_throttled`.
LOW_VOLTAGE, LOW_VOLTAGE_BEFORE, HEAT_LIMIT, HEAT_LIMIT_BEFORE = 1 << 0, 1 << 16, 1 << 3, 1 << 19
WARM_C, THROTTLED_C = 75, 80
FULL_MIB, LOW_MIB = 20, 200


def _throttled(machine: Machine) -> int | None:
    found = re.search(r"throttled=(0x[0-9a-f]+)", machine.run("vcgencmd", "get_throttled"), re.I)
    return int(found[1], 16) if found else None


def power(machine: Machine) -> str:
    # vcgencmd needs the group video. The kernel's alarm does not, but it shows only the present.
    sensors = [name for name in machine.glob("sys/class/hwmon/*/name") if machine.read(name) == "rpi_volt"]
    alarms = [machine.read(name.with_name("in0_lcrit_alarm")) for name in sensors]
    bits = _throttled(machine)
    fix = (
        "Use the board's own supply and a short cable, and give a USB speaker a powered hub. "
        "After a restart, `vcgencmd get_throttled` should say 0x0."
    )
    if "1" in alarms or (bits or 0) & LOW_VOLTAGE:
        raise Fail("under_voltage", "Under-voltage: the board is slowed, and USB devices may drop out.", fix)
    if bits is None and not alarms:
        raise Skip("this board has no voltage sensor")
    if (bits or 0) & LOW_VOLTAGE_BEFORE:
        raise Warn("under_voltage", "There has been under-voltage since the board started.", fix)
    return "the voltage is good now" if bits is None else "the voltage has been good since start-up"


def heat(machine: Machine) -> str:
    reading = machine.read("sys/class/thermal/thermal_zone0/temp")
    if not re.fullmatch(r"-?\d+", reading):
        raise Skip("this board has no temperature sensor")
    degrees, bits = int(reading) // 1000, _throttled(machine) or 0
    fix = "Fit a heat sink or a fan, or open the case. `vcgencmd measure_temp` shows the effect."
    if degrees >= THROTTLED_C:
        raise Fail("hot", f"The processor is at {degrees} C, so heat slows it down.", fix)
    if degrees >= WARM_C:
        raise Warn("hot", f"The processor is at {degrees} C; at {THROTTLED_C} C heat slows it down.", fix)
    if bits & (HEAT_LIMIT | HEAT_LIMIT_BEFORE):
        raise Warn("hot", f"Heat has slowed the processor since start-up. It is at {degrees} C now.", fix)
    return f"{degrees} C"


def wifi(machine: Machine) -> str:
    links = [phy.parent for phy in machine.glob("sys/class/net/*/phy80211")]
    names = [link.name for link in links if machine.read(link / "operstate") == "up"]
    if not names:
        raise Skip("Wi-Fi is not in use")
    for name in names:
        said = machine.run("iw", "dev", name, "get", "power_save")
        if "Power save:" not in said:
            raise Skip("needs iw: `sudo apt install iw`")
        if said.endswith("on"):
            fix = f"Run `sudo iw dev {name} set power_save off`."
            if profile := machine.run("nmcli", "-g", "GENERAL.CONNECTION", "device", "show", name):
                change = f"sudo nmcli connection modify {shlex.quote(profile)} 802-11-wireless.powersave 2"
                fix += f" To keep it off, `{change}`."
            raise Warn("power_saving", f"Wi-Fi power saving is on for {name}, which delays replies.", fix)
    return f"power saving is off for {', '.join(names)}"


def disk(*folders: Path) -> str:
    """Of the fullest disk that holds one of the folders, or would."""
    places = [nearest_existing(folder) for folder in folders]
    figures = {place: os.statvfs(place) for place in places}
    free = {place: one.f_bavail * one.f_frsize >> 20 for place, one in figures.items()}
    fullest = min(free, key=free.__getitem__)
    fix = "Run `sudo journalctl --vacuum-size=20M` and `sudo apt clean`; `sudo du -xhd2 /` shows the rest."
    if figures[places[0]].f_flag & os.ST_RDONLY:
        fix = "Look for card errors with `sudo dmesg -l err`; a worn SD card must be replaced."
        raise Fail("read_only", f"The disk that holds {places[0]} is read-only, so nothing is saved.", fix)
    for place, one in figures.items():
        if lacks_inodes(one):
            fix = "Delete small files: `sudo du -xd3 --inodes /` shows where they are."
            cause = f"The disk that holds {place} is full: it has {one.f_favail} inodes left."
            raise Fail("disk_full", cause, fix)
    if free[fullest] < FULL_MIB:
        raise Fail("disk_full", f"The disk that holds {fullest} is full ({free[fullest]} MiB free).", fix)
    if free[fullest] < LOW_MIB:
        raise Warn("disk_low", f"The disk that holds {fullest} has only {free[fullest]} MiB free.", fix)
    return f"{free[fullest]} MiB free"


def models(settings: Settings) -> str:
    store, names = ModelStore(settings.models), needed(settings)
    sudo = "sudo " if store.folder.is_relative_to("/var") else ""
    if not (bad := [name for name in names if not store.verify(name)]):
        if absent := store.lacking(for_fallbacks(settings)):
            cause = f"If a service fails, there is no {' or '.join(absent)} to fall back on."
            raise Warn("no_fallback", cause, f"Run `{sudo}earshot models pull`.")
        return f"{', '.join(names)}: hashes match"
    if os.path.isdir(store.folder) and not os.access(store.folder, os.R_OK | os.X_OK):
        raise Fail("no_permission", f"You may not read {store.folder}.", "Run `sudo earshot doctor`.")
    states = {name: "damaged" if store.has_files(name) else "missing" for name in bad}
    cause = "; ".join(f"{name} is {state}" for name, state in states.items())
    code = "damaged" if "damaged" in states.values() else "missing"
    raise Fail(code, f"In {store.folder}, {cause}.", f"Run `{sudo}earshot models pull`.")
