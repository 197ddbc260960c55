"""Defaults that depend on the machine: the settings file, the folders and the device's id."""

import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path

SYSTEM_CONFIG = Path("/etc/earshot/config.toml")
SERVICE_STATE_DIR = Path("/var/lib/earshot")
SERVICE_CACHE_DIR = Path("/var/cache/earshot")
PUSHED_NAME = "pushed.json"  # in the state directory
SERIAL_FILES = (Path("/sys/firmware/devicetree/base/serial-number"), Path("/etc/machine-id"))


def _xdg(environ: Mapping[str, str], variable: str, under_home: str) -> Path:
    folder = environ.get(variable, "")
    if not os.path.isabs(folder):  # the XDG specification says to ignore a relative one
        folder = os.path.join(environ.get("HOME") or os.path.expanduser("~"), under_home)
    return Path(folder, "earshot")


def own_config_file(environ: Mapping[str, str]) -> Path:
    return _xdg(environ, "XDG_CONFIG_HOME", ".config") / "config.toml"


def config_file(environ: Mapping[str, str]) -> Path | None:
    """The user's own file if there is one, else the system's."""
    if os.path.lexists(own := own_config_file(environ)):
        return own
    # A folder that we may not enter must give an error, not quietly the defaults.
    closed = os.path.isdir(SYSTEM_CONFIG.parent) and not os.access(SYSTEM_CONFIG.parent, os.X_OK)
    return SYSTEM_CONFIG if closed or os.path.lexists(SYSTEM_CONFIG) else None


def state_dir(environ: Mapping[str, str]) -> Path:
    given = environ.get("STATE_DIRECTORY", "").partition(":")[0]
    return Path(given) if given else _xdg(environ, "XDG_STATE_HOME", ".local/state")


def service_state_dir(environ: Mapping[str, str]) -> Path:
    """For whoever reads the system's settings file: the installed service's, if there is one."""
    installed = not environ.get("STATE_DIRECTORY") and os.path.isdir(SERVICE_STATE_DIR)
    return SERVICE_STATE_DIR if installed else state_dir(environ)


def models_dir(environ: Mapping[str, str]) -> Path:
    given = environ.get("CACHE_DIRECTORY", "").partition(":")[0]
    return (Path(given) if given else _xdg(environ, "XDG_CACHE_HOME", ".cache")) / "models"


def device_id() -> str:
    """Cloned cards share a host name and a machine id, so the board's serial comes first."""
    host = re.sub(r"[^A-Za-z0-9_-]+", "-", os.uname().nodename.partition(".")[0])[:48] or "earshot"
    for path in SERIAL_FILES:
        try:
            serial = path.read_bytes().strip(b"\0\n ")
        except OSError:
            continue
        if serial:
            return f"{host}-{zlib.crc32(serial):08x}"
    return host
