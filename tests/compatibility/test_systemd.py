"""Release 340e492, as its own installer and units leave it, takes today's release and goes back from it."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from device.system.control import request
from tests.support.daemon import UNHURRIED
from tests.support.mosquitto import Mosquitto
from tests.support.systemd import INSTALL_S, PATIENCE_S, ROOT, Machine

OLD_COMMIT, OLD, NEW = "340e492", "0.1.0", "900.0.0"
STATE, MODELS = "/var/lib/earshot", "/var/cache/earshot/models"
CONFIG = """
[device]
id = "den"
state_dir = "{state}"
[models]
dir = "{models}"
[audio]
dead_after_s = 0
[turn]
first_audio_timeout_s = {patience}
[mqtt]
url = "{broker}"
[fleet]
keys = ["{key}"]
trial_s = 1
[update]
idle_s = 1
healthy_within_s = {within}
steady_s = {steady}
"""


def export_old(folder):
    archive = subprocess.run(["git", "-C", ROOT, "archive", OLD_COMMIT], capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {OLD_COMMIT} in git's history")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


class Household:
    """Stores something of every kind, and checks that all stored so far is there."""

    def __init__(self, machine, room, fleet, question):
        self.machine, self.room, self.fleet, self.question = machine, room, fleet, question
        self.words, self.turns = [], set()

    def cli(self, *words):
        return json.loads(self.machine.run("earshot", *words, "--json", check=False).stdout or "{}")

    def act(self, action, **args):
        return request(self.machine.path(STATE), "act", {"name": action, "args": args}, PATIENCE_S)["said"]

    def wait_for(self, version):
        def runs():
            health = self.cli("status")
            return health.get("version") == version and health["ok"]

        self.machine.wait(runs)

    def command(self, word):
        self.fleet.clear()
        args = {"settings": {"device": {"name": word}}}
        self.fleet.publish("earshot/den/cmd", json.dumps({"id": word, "action": "configure", "args": args}))
        return self.fleet.wait_for("earshot/den/result", lambda result: result["id"] == word, PATIENCE_S)

    def store(self, word):
        self.words.append(word)
        self.fleet.clear()
        self.room.play(self.question)
        self.turns.add(self.fleet.wait_for("earshot/den/turn", timeout_s=PATIENCE_S)["id"])
        self.act("set_timer", seconds=36_000, name=word)
        self.act("set_alarm", hour=7, minute=len(self.words), repeat="weekdays", name=word)
        self.act("set_reminder", seconds=36_000, text=f"buy a {word}")
        self.act("remember", text=f"The {word} is in the larder")
        self.cli("volume", 50 + len(self.words))
        assert self.command(word)["ok"]
        self.machine.wait(lambda: self.cli("status")["settings"]["state"] == "settled")
        self.check()

    def check(self):
        for action in ("get_timers", "get_alarms", "get_reminders", "list_memories"):
            said = self.act(action)
            assert all(word in said for word in self.words), said
        health = self.cli("status")
        assert (health["volume"], health["name"]) == (50 + len(self.words), self.words[-1])
        assert all(self.command(word).get("repeated") for word in self.words)
        listing = self.cli("turns", "--last", 100)
        assert self.turns <= {turn["id"] for turn in listing["turns"]} and not listing["unreadable"]
        for turn in self.turns:
            replayed = self.cli("replay", turn)
            assert replayed.get("steps") or "needs the release that made it" in replayed["fix"]
        assert not list(self.machine.path(STATE).rglob("*.damaged-*"))


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_the_old_updater_rolls_back_from_todays_release_and_then_installs_it(defaults, clip):
    with Machine() as machine, ExitStack() as stack:
        old, today, key = export_old(machine.share / "old"), machine.copy_source(), machine.share / "key"

        def run(*words):
            return machine.run(*words, online=True, timeout=INSTALL_S).stdout.strip()

        run(old / "tools/install", "--no-start", "--models", defaults.models.dir)
        public = run(today / "tools/release", "--new-key", key)
        release = run(today / "tools/release", "--key", key, "--version", NEW, "--out", machine.share)
        # A release fetches its new models as it starts, but this machine has no network.
        offline = ("--from", defaults.models.dir, "--config=/dev/null", f"--set=models.dir={MODELS}")
        machine.run(today / ".venv/bin/earshot", "models", "pull", *offline)

        room = stack.enter_context(machine.room())
        with machine.network():
            broker = stack.enter_context(Mosquitto())
            fleet = broker.subscribe("earshot/den/#")
        home = Household(machine, room, fleet, clip("What time is it?"))

        def configure(**trial):
            places = {"state": STATE, "models": MODELS, "broker": broker.url, "key": public}
            patience = UNHURRIED["turn.first_audio_timeout_s"]
            machine.write("/etc/earshot/config.toml", CONFIG.format(patience=patience, **places, **trial))

        configure(within=120, steady=600)
        machine.run("systemctl", "daemon-reload")
        machine.run("systemctl", "start", "--no-block", "earshot", "earshot-update.path")
        home.wait_for(OLD)
        home.store("apple")

        machine.run("earshot", "update", release, "--no-wait")
        machine.wait(lambda: home.cli("update").get("state") in ("trial", "failed"), INSTALL_S)
        home.wait_for(NEW)
        home.check()
        home.store("banana")
        home.cli("mute", "on")

        broker.stop()  # fails the trial of an unchanged release, and leaves it a second try
        machine.wait(lambda: home.cli("update").get("state") == "rolled_back", INSTALL_S)
        assert "mqtt_down" in home.cli("update")["error"]
        with machine.network():
            broker.start()
        home.wait_for(OLD)
        assert home.cli("status")["muted"]
        home.cli("mute", "off")
        home.check()
        home.store("cherry")

        configure(within=600, steady=5)
        machine.run("earshot", "update", release, timeout=INSTALL_S)
        home.wait_for(NEW)
        home.check()
        assert (home.cli("update")["state"], home.cli("update")["previous"]) == ("done", OLD)
        # The old units stay, and at each boot they run these two from the new release.
        machine.run("systemctl", "start", "earshot-update")
        machine.wait(lambda: machine.show("ActiveState", "earshot-update") == "inactive")
        assert machine.show("ExecMainStatus", "earshot-update") == "0"
        machine.write("/boot/earshot.toml", '[log]\nlevel = "debug"\n')
        machine.run("systemctl", "start", "earshot-provision")
        assert home.cli("config", "show")["settings"]["log"]["level"] == "debug"
