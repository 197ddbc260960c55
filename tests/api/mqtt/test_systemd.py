"""The installed service under a real systemd, managed over MQTT."""

import functools
import json
import threading
from contextlib import ExitStack
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from device.system.crypto import key_file, public_key
from device.system.mqtt.messages import UpdateArguments
from tests.api.mqtt.support import KEY, Desk
from tests.support.mosquitto import Mosquitto
from tests.support.systemd import INSTALL_S, Machine

CONFIG = "/etc/earshot/config.toml"


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_restarts_reloads_rollbacks_and_a_wanted_release(defaults):
    with ExitStack() as stack:
        machine = stack.enter_context(Machine())
        stack.enter_context(machine.room())
        machine.install("--models", defaults.models.dir)
        (key := machine.share / "signing.key").write_bytes(key_file(KEY))
        words = ("--version", "99.0.0", "--key", key, "--out", machine.share)
        built = machine.run(machine.share / "source/tools/release", *words, online=True, timeout=INSTALL_S)
        with machine.network():
            broker = stack.enter_context(Mosquitto())
            desk = Desk(broker)
            files = functools.partial(SimpleHTTPRequestHandler, directory=machine.share)
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), files))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)

        def after(reason):
            def fits(health):
                return health["restarts"]["last"] == reason and health["ok"]

            machine.wait(lambda: any(map(fits, desk.heard.payloads("earshot/den/health"))), INSTALL_S)
            return desk.health(fits)

        config = (
            f'device.id = "den"\nmqtt.url = "{broker.url}"\nfleet.keys = ["{public_key(KEY)}"]\n'
            "fleet.trial_s = 3\nupdate.idle_s = 1\nupdate.steady_s = 3\n"
        )
        machine.write(CONFIG, config)
        machine.run("systemctl", "reload", "earshot")
        after("settings")
        machine.write(CONFIG, f"{config}audio.volume = 33\n")
        machine.run("systemctl", "reload", "earshot")
        assert desk.health(lambda health: health["volume"] == 33)["restarts"]["last"] == "settings"

        assert desk.run("restart")["ok"]
        after("command")
        assert "Failed with result" not in machine.journal()
        assert desk.configure({"audio": {"output": "no such card"}})["ok"]
        assert after("rollback")["settings"]["state"] == "rolled_back"
        machine.run("systemctl", "kill", "--kill-whom=main", "--signal=STOP", "earshot")
        after("watchdog")

        url = f"http://127.0.0.1:{server.server_port}/{built.stdout.strip().rpartition('/')[2]}"
        desk.want(1, {"device": {"name": "Hall"}}, release=UpdateArguments("99.0.0", url))
        assert after("update")["version"] == "99.0.0"
        desk.health(
            lambda health: health["update"]["state"] == "done" and health["settings"]["revision"] == 1
        )
        shown = json.loads(machine.run("earshot", "config", "show", "--json").stdout)
        assert (shown["settings"]["device"]["name"], shown["sources"]["device.name"]) == ("Hall", "fleet")
