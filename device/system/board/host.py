"""Figures about the machine and about this process with its children, from /proc and /sys."""

import os
import re
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

THERMAL_ZONE = Path("/sys/class/thermal/thermal_zone0/temp")
THROTTLED = Path("/sys/devices/platform/soc/soc:firmware/get_throttled")
HWMON = Path("/sys/class/hwmon")
WIRELESS, MEMINFO = Path("/proc/net/wireless"), Path("/proc/meminfo")
MIN_CPU_WINDOW_S = 1.0  # the kernel counts in ticks of 10 ms, so a shorter span is noise
_TICKS_PER_S, _PAGE_BYTES, _MIB = os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE"), 2**20


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:  # processes end, and sensors fail, at any moment
        return ""


def _family() -> list[list[str]]:
    """The fields of /proc/PID/stat that follow the name, for this process and its descendants.

    Found by parent id, because not every kernel has /proc/PID/task/TID/children.
    """
    children: dict[str, list[str]] = {}
    stats = {}
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        if fields := _read(f"/proc/{pid}/stat").rpartition(")")[2].split():
            stats[pid] = fields
            children.setdefault(fields[1], []).append(pid)
    family = [os.readlink("/proc/self")]
    for pid in family:
        family += children.pop(pid, [])
    return [stats[pid] for pid in family]


class _CpuMeter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._since, self._used_s = time.monotonic(), sum(os.times()[:4])
        self._percent: float | None = None

    def percent(self, used_s: float) -> float:
        with self._lock:
            now = time.monotonic()
            percent = round(100 * max(used_s - self._used_s, 0) / max(now - self._since, 0.01), 1)
            if now - self._since >= MIN_CPU_WINDOW_S:
                self._since, self._used_s, self._percent = now, used_s, percent
            return percent if self._percent is None else self._percent


_cpu = _CpuMeter()


def _throttled() -> int | None:
    """The firmware's bits. Kernels without them still tell of under-voltage, which is bit 0."""
    with suppress(ValueError):
        return int(_read(THROTTLED), 16)
    for name in HWMON.glob("*/name"):
        if _read(name).strip() == "rpi_volt":
            return int(_read(name.with_name("in0_lcrit_alarm")).strip() == "1")
    return None


def figures(state_dir: Path) -> dict[str, float]:
    """`cpu_percent` is of one core, since the last call. What this machine cannot tell is left out."""
    family = _family()
    ticks = sum(int(count) for fields in family for count in fields[11:15])  # their own, and ended children's
    found = {
        "cpu_percent": _cpu.percent(ticks / _TICKS_PER_S),
        "memory_mib": round(sum(int(fields[21]) for fields in family) * _PAGE_BYTES / _MIB, 1),
    }
    with suppress(OSError):
        found["load"] = round(os.getloadavg()[0], 2)
    with suppress(ValueError):
        found["temperature_c"] = round(int(_read(THERMAL_ZONE)) / 1000, 1)
    with suppress(OSError):
        found["disk_free_mib"] = shutil.disk_usage(state_dir).free // _MIB
    if available := re.search(r"MemAvailable:\s*(\d+)", _read(MEMINFO)):
        found["memory_available_mib"] = int(available[1]) // 1024
    if (throttled := _throttled()) is not None:
        found["throttled"] = throttled
    # After the name come the status, the quality and the level. -256 stands for no reading.
    levels = map(int, re.findall(r"^\s*\S+: \w+\s+\S+\s+(-\d+)", _read(WIRELESS), re.M))
    if heard := [level for level in levels if level > -256]:
        found["wifi_dbm"] = max(heard)
    return found
