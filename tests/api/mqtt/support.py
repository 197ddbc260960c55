"""A real daemon that reads a settings file, and the manager's end of its broker."""

import json

import jsonschema
import tomlkit

from device.system.crypto import new_device_key, new_signing_key, public_key, sealing_key
from device.system.mqtt import messages
from tests.support.daemon import EARSHOT, PATIENCE_S, UNHURRIED, Daemon
from tools.schemas import FOLDER

KEY, DEVICE_KEY = new_signing_key(), new_device_key()


def check(name, message):
    """Against the published schema. Readers must allow fields that it lacks, but we must send none."""
    schema = json.loads((FOLDER / f"{name}.json").read_text())
    for kind in schema["$defs"].values():
        kind["additionalProperties"] = False
    jsonschema.validate(message, schema)
    return message


def sealed(secrets, device_key=DEVICE_KEY):
    return messages.seal_settings(secrets, sealing_key(device_key))


class Speaker(Daemon):
    """Its settings are in a file, since --set would win over the fleet's."""

    def __init__(self, room, folder, settings=(), base=""):
        super().__init__(room, folder / "state")
        folder.mkdir(exist_ok=True)
        self.file, self._tables = folder / "config.toml", tomlkit.parse(base).unwrap()
        own = (
            {}
            if base
            else {"device.id": "den", "fleet.keys": [public_key(KEY)], "fleet.device_key": DEVICE_KEY}
        )
        own |= {"device.state_dir": str(self.state_dir), "privacy.log_words": True, "fleet.trial_s": 1}
        self.settings = {"device.state_dir": self.state_dir}
        own |= {} if room.noise else {"audio.dead_after_s": 0}  # the room is digital silence
        self.edit(own | UNHURRIED | dict(settings))
        self.id = self._tables["device"]["id"]

    def edit(self, settings):
        for key, value in settings.items():
            section, name = key.split(".")
            self._tables.setdefault(section, {})[name] = value
        self.file.write_text(tomlkit.dumps(self._tables))

    def start(self, wait_for=r"\bready\b"):
        self.room.log.write_text("")
        self._seen = 0
        self.room.start([*EARSHOT, "run", f"--config={self.file}"], wait_for, settle=0)
        return self

    def codes(self):
        return [problem["code"] for problem in self.health()["problems"]]


class Desk:
    def __init__(self, broker, device_id="den", key=KEY):
        self.heard, self.id, self.key = broker.subscribe(), device_id, key

    def topic(self, leaf):
        return messages.topic(self.id, leaf)

    def result(self, command_id, **fields):
        def fits(result):
            return result["id"] == command_id and fields.items() <= result.items()

        return check("result", self.heard.wait_for(self.topic("result"), fits, PATIENCE_S))

    def send(self, action, args=None, to=None, signed=False):
        command = messages.new_command(to or self.id, action, args)
        check("cmd", json.loads(messages.pack(command)))
        self.heard.publish(
            messages.command_topic(command.to), messages.pack(command, self.key if signed else None)
        )
        return command.id

    def run(self, action, args=None, **how):
        return self.result(self.send(action, args, **how))

    def configure(self, settings, signed=True, **more):
        return self.run("configure", {"settings": settings, **more}, signed=signed)

    def want(self, revision, settings, signed=True, **more):
        wanted = messages.Wanted(revision, settings, to=self.id, **more)
        check("wanted", json.loads(messages.pack(wanted)))
        payload = messages.pack(wanted, self.key if signed else None)
        check("signed" if signed else "wanted", json.loads(payload))
        self.heard.publish(self.topic("wanted"), payload, retain=True).wait_for_publish(PATIENCE_S)

    def health(self, test=lambda _: True):
        return check("health", self.heard.wait_for(self.topic("health"), test, 2 * PATIENCE_S))

    def settings(self, **fields):
        """The first health whose `settings` has these."""
        return self.health(lambda health: fields.items() <= health["settings"].items())
