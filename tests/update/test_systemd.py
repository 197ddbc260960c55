"""Real releases, the real daemon, and the real units under a real systemd."""

import functools
import json
import threading
from contextlib import ExitStack
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from device.messages.errors import EarshotError
from device.system.control import request
from device.system.crypto import key_file, new_signing_key, public_key, read_key_file
from device.system.mqtt.messages import UpdateArguments, Wanted, new_command, pack
from tests.support.mosquitto import Mosquitto
from tests.support.systemd import INSTALL_S, PATIENCE_S, Machine

CONFIG = "/etc/earshot/config.toml"


class Speaker:
    def __init__(self, machine):
        self.machine = machine

    def ask(self, action, **args):
        return request(self.machine.path("/var/lib/earshot"), action, args, 60)

    def runs(self, version):
        try:
            health = self.ask("status")
        except EarshotError:
            return False
        return health["version"] == version and health["state"] != "starting"

    def keep(self, word):
        self.ask("act", name="set_timer", args={"seconds": 36_000, "name": word})
        self.ask("act", name="remember", args={"text": f"My favourite fruit is {word}"})

    def has_kept(self, *words):
        timers = self.ask("act", name="get_timers")["said"]
        memory = self.machine.run("earshot", "memory", "list").stdout
        assert all(word in timers and word in memory for word in words), (timers, memory)

    def record(self):
        path = self.machine.path("/opt/earshot/update.json")
        return json.loads(path.read_text()) if path.exists() else {"state": "idle", "version": ""}

    def reaches(self, version, state):
        def there():
            record = self.record()
            return record["version"] == version and record["state"] in (
                state,
                "done",
                "failed",
                "rolled_back",
            )

        self.machine.wait(there, 600)
        assert self.record()["state"] == state, self.machine.journal()

    def releases(self):
        return sorted(path.name for path in self.machine.path("/opt/earshot/releases").iterdir())


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_good_update_lands_and_a_broken_one_rolls_back(defaults):
    with Machine() as machine:
        speaker, share = Speaker(machine), machine.share
        old_key, new_key = share / "old.key", share / "new.key"
        for path in (old_key, new_key):
            path.write_bytes(key_file(new_signing_key()))

        def configure(**update):
            lines = "".join(f"{name} = {value}\n" for name, value in update.items())
            keys = f'[fleet]\nkeys = ["{public_key(read_key_file(old_key))}"]\n'
            mqtt = f'[device]\nid = "den"\n[mqtt]\nurl = "{broker.url}"\nhealth_interval_s = 2\n'
            machine.write(CONFIG, f"{keys}{mqtt}[update]\nidle_s = 1\n{lines}")

        def build(version, key, *options):
            words = (share / "source/tools/release", "--version", version, "--key", key, "--out", share)
            return machine.run(*words, *options, online=True, timeout=INSTALL_S).stdout.strip()

        machine.install("--no-start", "--models", defaults.models.dir)
        (first,) = speaker.releases()
        good = build("900.0.0", old_key, "--trust", new_key)
        # This one runs, and saves what it is told, but never calls itself well.
        health = share / "source/device/runtime/speaker.py"
        stalled = 'Speaker.problems = lambda self, real=Speaker.problems: [*real(self), ("stalled", "Sick.")]'
        health.write_text(f"{health.read_text()}\n{stalled}\n")
        sick = build("901.0.0", new_key)
        # This one dies as it starts.
        (share / "source/device/cli/run.py").write_text("raise SystemExit(1)\n")
        dead = build("902.0.0", new_key)

        with machine.room(), ExitStack() as stack:
            with machine.network():
                broker = stack.enter_context(Mosquitto())
                fleet = broker.subscribe("earshot/den/#")
                handler = functools.partial(SimpleHTTPRequestHandler, directory=share)
                files = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            threading.Thread(target=files.serve_forever, daemon=True).start()
            stack.callback(files.shutdown)

            def served(version, path):
                return {"version": version, "url": f"http://127.0.0.1:{files.server_port}/{Path(path).name}"}

            def command(key, action, args):
                message = new_command("den", action, args)
                fleet.publish("earshot/den/cmd", pack(message, read_key_file(key)))
                return fleet.wait_for("earshot/den/result", timeout_s=PATIENCE_S)

            def reported(version, state):
                def fits(health):
                    return (health["version"], health["update"]["state"]) == (version, state)

                fleet.wait_for("earshot/den/health", fits, PATIENCE_S)
                fleet.clear()

            configure(steady_s=5, healthy_within_s=300)
            machine.run("systemctl", "daemon-reload")
            machine.run("systemctl", "start", "--no-block", "earshot", "earshot-update.path")
            machine.wait(lambda: speaker.runs(first))
            reported(first, "idle")
            speaker.keep("apple")

            assert command(old_key, "update", served("900.0.0", good))["ok"]
            speaker.reaches("900.0.0", "done")
            reported("900.0.0", "done")
            speaker.has_kept("apple")
            assert speaker.releases() == [first, "900.0.0"]
            assert not command(old_key, "set_volume", {"level": 30})["ok"]
            fleet.clear()
            assert command(new_key, "set_volume", {"level": 30})["ok"]

            configure(steady_s=5, healthy_within_s=60)
            wanted = Wanted(1, release=UpdateArguments(**served("901.0.0", sick)), to="den")
            fleet.publish("earshot/den/wanted", pack(wanted, read_key_file(new_key)), retain=True)
            speaker.reaches("901.0.0", "trial")
            machine.wait(lambda: speaker.runs("901.0.0"))
            speaker.keep("banana")
            speaker.reaches("901.0.0", "rolled_back")
            assert "stalled" in speaker.record()["error"]
            reported("900.0.0", "rolled_back")
            speaker.has_kept("apple", "banana")

            configure(steady_s=5, healthy_within_s=10)
            done = machine.run("earshot", "update", dead, check=False, timeout=INSTALL_S)
            assert done.returncode == 1 and "rolled back" in done.stdout, done.stdout + done.stderr
            machine.wait(lambda: speaker.runs("900.0.0"))
            assert machine.journal().count("Downloading release 901.0.0") == 1  # though it is still wanted

            configure(steady_s=5, healthy_within_s=600)
            machine.run("earshot", "update", dead, "--no-wait")
            current = machine.path("/opt/earshot/current")
            machine.wait(lambda: current.readlink().name == "902.0.0", INSTALL_S)
            machine.cut_power()
        machine.power_on()
        speaker.reaches("902.0.0", "rolled_back")
        assert "cut short" in speaker.record()["error"]
        machine.wait(lambda: speaker.runs("900.0.0"))
        speaker.has_kept("apple", "banana")
        assert speaker.releases() == ["900.0.0"]
