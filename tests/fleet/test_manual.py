"""The first section of docs/fleet.md, word for word: Debian's Mosquitto under systemd, and a real daemon."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.fleet.support import ROOT
from tests.support.systemd import Machine

UNIT = "/usr/lib/systemd/system/mosquitto.service"
FIRST_SECTION = (ROOT / "docs/fleet.md").read_text().split("\n## ")[1]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_from_an_empty_broker_to_a_first_rollout(defaults):
    steps = re.findall(r"```sh\n(.*?)```", FIRST_SECTION, re.S)
    certificate, enrol, broker, hello, rollout = (
        step.replace("broker.example", "localhost") for step in steps
    )
    with ExitStack() as stack:
        machine = stack.enter_context(Machine())
        stack.enter_context(machine.room())
        machine.write(UNIT, Path(UNIT).read_text())  # the machine starts with no units
        if not machine.path(sys.prefix).exists():  # the machine has a /tmp of its own
            shutil.copytree(sys.prefix, machine.path(sys.prefix), symlinks=True)
        start = (
            f'cd {machine.share}; export PYTHONPATH={machine.copy_source()}; sudo() {{ "$@"; }}\n'
            f'earshot() {{ {sys.executable} -m device "$@"; }}\n'
        )

        def shell(lines, check=True):
            done = machine.run("bash", "-ec", start + lines, check=check, timeout=400)
            print(lines, done.stderr, done.stdout[:2000], sep="\n")
            return done.stdout

        def kitchen():
            listed = json.loads(shell("earshot fleet list kitchen --json", check=False))
            return listed["devices"][0] if "devices" in listed else {"condition": None}

        shell(certificate + enrol + broker)
        run = f"earshot run --config fleet/devices/kitchen.toml --set models.dir={defaults.models.dir}"
        run += " --set audio.dead_after_s=0"  # the virtual room is silent to the last bit
        daemon = stack.enter_context(subprocess.Popen(machine.command("bash", "-c", start + run)))
        stack.callback(machine.cut_power)
        machine.wait(lambda: kitchen()["condition"] == "ok" or daemon.poll() is not None)
        said = shell(hello)
        assert "2 speakers: 1 unseen, 1 ok." in said and '"playing": true' in said
        assert "Rolled out to 1.\nThese get it when they return: ward-1." in shell(rollout)
        assert "22:00-07:00" in shell("earshot config show --config fleet/devices/kitchen.toml")
        assert "applied" in shell("earshot fleet send kitchen configure fleet.trial_s=5")

        said = shell("earshot fleet rollout all configure mqtt.username=nobody --soak 0", check=False)
        assert "kitchen  Rolled back" in said and "Halted." in said
        machine.wait(lambda: kitchen()["condition"] == "ok")

        shell("systemctl restart mosquitto")
        assert machine.show("LimitNOFILE", "mosquitto") == "100000"
        machine.wait(lambda: kitchen()["condition"] == "ok")
        shell(f"earshot fleet retire kitchen\n{broker.splitlines()[1]}\nsystemctl reload mosquitto")
        status = "earshot status --json --config fleet/manager.toml"
        machine.wait(lambda: "Not authorized" in shell(status, check=False))
