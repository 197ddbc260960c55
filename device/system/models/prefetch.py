"""Fetches the fallbacks' models in the background, so that they are there when the network is not."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from device.settings.schema import Settings
from device.system.models.store import ModelStore, for_fallbacks
from device.system.workers.worker import child_environment

log = logging.getLogger(__name__)

FIRST_PAUSE_S, LONGEST_PAUSE_S = 60.0, 6 * 3600.0


def prefetch_fallbacks(settings: Settings, stopped_within: Callable[[float], bool]) -> None:
    """Returns once they are on the disk. A child does the work, so its memory goes with it."""
    store, pause_s = ModelStore(settings.models), FIRST_PAUSE_S
    while store.lacking(for_fallbacks(settings)) and not stopped_within(pause_s):
        pause_s = min(4 * pause_s, LONGEST_PAUSE_S)
        if names := store.lacking(for_fallbacks(settings)):
            log.info("Fetching %s, to fall back on", " and ".join(names))
            if why := _pull(settings, names, stopped_within):
                log.warning("The fallbacks' models must wait %.0f minutes: %s", pause_s / 60, why)


def _pull(settings: Settings, names: list[str], stopped_within: Callable[[float], bool]) -> str:
    """Why it failed, if it did."""
    env = child_environment() | {
        "EARSHOT_MODELS_DIR": settings.models.dir,
        "EARSHOT_MODELS_MIRROR": settings.models.mirror,
        "EARSHOT_DEVICE_STATE_DIR": settings.device.state_dir,
    }
    argv = [sys.executable, "-P", "-m", "device", "models", "pull", "--quick", "--config", os.devnull, *names]
    try:
        child = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=env
        )
    except OSError as error:
        return str(error)
    with child:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, child.pid, 19)
        while not stopped_within(0):
            with suppress(subprocess.TimeoutExpired):
                said = child.communicate(timeout=0.5)[0].decode(errors="replace").splitlines()
                return (" ".join(said[-2:]) or f"exit status {child.returncode}") if child.returncode else ""
        child.kill()
    return ""
