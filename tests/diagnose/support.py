"""A machine made of files, and the doctor's findings in a form that is easy to compare."""

import time
from contextlib import closing
from pathlib import Path

from device.diagnose.doctor.checks import run_all
from device.diagnose.doctor.run import DoctorTarget, run_checks
from device.diagnose.machine import Machine
from device.settings.load import load
from tests.support.daemon import flags

PATIENCE_S = 90


def settings_of(values=(), config="/dev/null"):
    return load(Path(config), [flag.removeprefix("--set=") for flag in flags(dict(values))]).settings


def lay_out(root, files):
    """A name under usr/sbin is a program, and its text is what it runs."""
    for name, text in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        program = name.startswith("usr/sbin/")
        path.write_text(f"#!/bin/sh\n{text}\n" if program else text)
        path.chmod(0o755 if program else 0o660)
    return Machine(root)


def by_name(checks):
    return {check["name"]: check for check in checks}


def findings(probes):
    return by_name(map(vars, run_all(probes, time.monotonic() + PATIENCE_S)))


def doctor(settings, machine=None, tests=(), seconds=PATIENCE_S, tell=lambda _: None):
    deadline = time.monotonic() + seconds
    with closing(DoctorTarget(settings, Path(settings.device.state_dir), deadline)) as target:
        return by_name(run_checks(target, deadline, tests, tell, machine)["checks"])


def wrong(checks):
    """By name, the status and code of each fault. Every one must come with a command or a setting."""
    # A busy machine makes anything slow.
    found = {n: c for n, c in checks.items() if c["status"] in ("warn", "fail") and "slow" not in c["code"]}
    for check in found.values():
        assert check["fix"].count("`") >= 2 or "listen." in check["fix"], check
    return {name: f"{check['status']} {check['code']}" for name, check in found.items()}
