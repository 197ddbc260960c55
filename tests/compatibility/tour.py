"""Uses a speaker as its owner and its fleet's manager would, and notes what comes back.

The same tour ran on 340e492, and what it left on the disk is 340e492/stored/.
"""

import json
import re
import subprocess
import urllib.request
from contextlib import ExitStack, contextmanager

from device.system.control import request
from tests.compatibility.pins import fields, schema_fields
from tests.support.daemon import EARSHOT, PATIENCE_S, UNHURRIED, flags, through
from tests.support.mosquitto import Mosquitto
from tests.support.room import Room, until
from tools.emulators import Cloud

QUESTION, ANSWER = "tell me about the moon", "It is round."
OWNERS_SETTINGS = """\
[commands]
file = "sentences.toml"
[help]
enabled = true
[privacy]
publish_words = true
trace_words = true
[fleet]
trial_s = 1
"""
SENTENCES = '[[command]]\nsay = ["(turn|switch) on [the] lamp", "开灯"]\nreply = "Done."\n'
HOUSEHOLD = (
    ("set_timer", {"seconds": 36_000, "name": "ham"}),
    ("set_timer", {"seconds": 7200, "name": "dough"}),
    ("pause_timer", {"name": "dough"}),
    ("set_alarm", {"hour": 6, "minute": 45, "repeat": "weekdays", "name": "work"}),
    ("set_reminder", {"hour": 18, "day": "tomorrow", "text": "water the fern"}),
    ("set_reminder", {"seconds": 36_000, "text": "给妈妈打电话"}),
    ("remember", {"text": "my keys are in the drawer"}),
    ("remember", {"text": "护照在书房"}),
)
# By the code that each must get.
REFUSED = {
    "malformed": {},
    "unknown_action": {"action": "fly"},
    "bad_arguments": {"action": "set_volume", "args": {"level": 101}},
    "expired": {"action": "status", "expires_at": "2020-01-01T00:00:00Z"},
    "needs_signature": {"action": "forget_everything"},
}


class Speaker:
    """The daemon `den` in the room, with its files in `folder`, and a broker and a cloud on loopback."""

    def __init__(self, folder, room, broker, cloud):
        self.folder, self.room, self.broker, self.cloud = folder, room, broker, cloud
        self.mqtt, self.offer = broker.subscribe("#"), {}
        self._own = {"device.state_dir": folder / "state", "mqtt.url": broker.url, "audio.dead_after_s": 0}
        self._own |= UNHURRIED

    def words(self, *words, remote=True):
        if words[0] == "fleet":
            return [*EARSHOT, *words, f"--set=mqtt.url={self.broker.url}"]
        if words[0] in ("provision", "setup"):  # they would save each --set
            return [*EARSHOT, *words, f"--config={self.folder}/config.toml"]
        services = {key: value for key, value in through(self.cloud).items() if remote and value}
        return [*EARSHOT, *words, f"--config={self.folder}/config.toml", *flags(self._own | services)]

    def cli(self, *words, note=None, status=(0,), **how):
        """Its JSON, whose fields are noted under the name `note`."""
        argv = [*self.words(*words, **how), "--json"]
        done = subprocess.run(argv, cwd=self.folder, env=self.room.env, capture_output=True, timeout=300)
        assert done.returncode in status, (words, done.stdout, done.stderr)
        document = json.loads(done.stdout)
        self.offer |= fields(f"earshot {note or ' '.join(words)}: ", document)
        return document

    @contextmanager
    def streaming(self, *words):
        argv = [*self.words(*words), "--json"]
        with subprocess.Popen(argv, cwd=self.folder, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process.stdout
            finally:
                process.kill()

    def start(self):
        self.room.log.write_text("")
        self.mqtt.clear()
        self.room.start(self.words("run"), r"\bready\b", settle=0)
        self.heard("status", lambda status: status == "online")

    def stop(self):
        self.room.command.terminate()
        assert self.room.command.wait(PATIENCE_S) == 0

    def heard(self, leaf, fits=lambda _: True):
        return self.mqtt.wait_for(f"earshot/den/{leaf}", fits, PATIENCE_S)

    def command(self, name, topic="earshot/den/cmd", **message):
        self.mqtt.publish(topic, json.dumps({"id": name, **message}))
        return self.heard("result", lambda result: result["id"] == name)

    def act(self, action, **args):
        return request(self.folder / "state", "act", {"name": action, "args": args}, PATIENCE_S)["said"]

    def wait(self, test):
        assert until(test, PATIENCE_S), self.room.log.read_text()

    def settle(self):
        self.wait(lambda: _is_settled(self.cli("status", status=(0, 1))))


def _is_settled(health):
    return health["state"] != "starting" and health["settings"]["state"] == "settled"


@contextmanager
def speaker_in(folder):
    with ExitStack() as stack:
        cloud = stack.enter_context(Cloud(lambda pcm: QUESTION))
        cloud.chat.respond = lambda body: ANSWER
        yield Speaker(folder, stack.enter_context(Room()), stack.enter_context(Mosquitto()), cloud)


def _set_up(den):
    (den.folder / "speakers.csv").write_text('id,name,groups\nden,Den 书房,"east, upstairs"\nattic,,\n')
    (den.folder / "config.toml").write_text(OWNERS_SETTINGS)
    (den.folder / "sentences.toml").write_text(SENTENCES)
    den.cli("fleet", "enroll", "speakers.csv", "--broker", den.broker.url, note="fleet enroll")
    den.cli("fleet", "retire", "attic")
    acl = "".join(path.read_text() for path in (den.folder / "fleet/broker").iterdir())
    den.offer["ACL has"] = sorted(set(re.findall(r"(?m)^(?:pattern|topic) .*", acl)))
    den.cli("provision", "fleet/devices/den.toml")
    den.cli("setup", "--yes", "--no-test", "--language", "en")
    for words in ("config check", "config show --changed", "completion bash", "models pull --quick"):
        den.cli(*words.split())
    for words in ("models list", "update"):  # their status tells of this machine
        den.cli(*words.split(), status=(0, 1))
    den.cli("volume", "101", status=(2,))


def _talk(den, question):
    with den.streaming("monitor") as lines:
        seen = [json.loads(next(lines))]
        den.room.play(question)
        while seen[-1]["what"] != "turn":
            seen.append(json.loads(next(lines)))
    for line in seen:
        den.offer |= fields(f"earshot monitor, {line['what']}: ", line)
    assert den.heard("turn")["reply"] == ANSWER
    for tool in (tool["function"] for tool in den.cloud.chat.bodies[-1]["tools"]):
        schema = {"type": "object", "properties": {}} | tool.get("parameters", {})
        den.offer |= schema_fields(f"action {tool['name']}", schema, {}, incoming=True)
    den.wait(lambda: den.cli("turns")["turns"])
    den.cli("replay")


def _control(den):
    for action, args in HOUSEHOLD:
        den.act(action, **args)
    for words in ("memory list", "volume 35", "say Hello", "reload", "listen", "mute on"):
        den.cli(*words.split())
    den.act("call_for_help")
    den.mqtt.publish("earshot/den/help/ack", json.dumps({"id": den.heard("help")["id"]}))
    den.heard("help", lambda call: call["state"] == "acknowledged")
    checks = den.cli("doctor", status=(0, 1))["checks"]
    den.offer["doctor's checks has"] = sorted(check["name"] for check in checks)
    den.offer["bundle's files has"] = [
        name for name in den.cli("bundle", "--out", "bundle.tar.gz")["files"] if "/" not in name
    ]


def _manage(den):
    commands = {
        "set_volume": {"level": 35},
        "mute": {"on": True},
        "say": {"text": "Hello", "urgent": True},
        "status": {},
        "doctor": {},
        "configure": {"settings": {"turn": {"patience": "patient"}}},
    }
    for action, args in commands.items():
        den.offer |= fields(f"result of {action}: ", den.command(action, action=action, args=args))
    for group in ("all", "east"):
        assert den.command(group, f"earshot-group/{group}/cmd", action="status")["ok"]
    for code, message in REFUSED.items():
        den.offer[f"refusal {code}"] = den.command(code, **message)["code"]
    den.settle()
    den.cli("fleet", "send", "den", "set_volume", "level=35")
    den.cli("fleet", "rollout", "all", "configure", "timers.snooze_s=120", "--soak", "1s")
    den.cli("fleet", "resend")
    den.cli("fleet", "list")
    with den.streaming("fleet", "watch") as lines:
        den.offer |= fields("earshot fleet watch: ", json.loads(next(lines)))
    with den.streaming("fleet", "export", "--listen", "127.0.0.1:0") as lines:
        url = next(match[0] for line in lines if (match := re.search(r"http://[^\"]+", line)))
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as page:
            den.offer["metrics has"] = sorted(re.findall(r"# TYPE (earshot_.*)", page.read().decode()))


def _send_a_secret(den):
    (den.folder / "key.txt").write_text("made-up")
    secret, boot = ("--secret", "homeassistant.api_key=key.txt"), den.heard("health")["boot"]
    den.cli("fleet", "send", "den", "configure", "--wanted", *secret, note="fleet send --wanted")
    den.heard("health", lambda health: health["boot"] != boot and _is_settled(health))  # it needs a restart


def _note_topics(den):
    for topic, payload in list(den.mqtt.messages):
        if not topic.endswith(("/cmd", "/result")) and "attic" not in topic:
            den.offer |= fields(f"topic {topic}: ", payload)


def take(folder, question, before_erasing=lambda: None):
    """`question` is a sound file with any speech. Returns the offer."""
    with speaker_in(folder) as den:
        _set_up(den)
        den.start()
        _talk(den, question)
        _control(den)
        _manage(den)
        _send_a_secret(den)
        _note_topics(den)
        den.stop()
        before_erasing()
        den.start()
        den.cli("fleet", "send", "den", "forget_everything")
        den.cli(
            "fleet",
            "send",
            "den",
            "update",
            "version=0.0.1",
            f"url={den.cloud.chat.url}",
            status=(1,),
            note="fleet send update",
        )
        den.offer |= fields("result of restart: ", den.command("restart", action="restart"))
    with speaker_in(folder) as alone:
        for words in ("memory erase", "turns --erase", "ask --text Hello", "say Hello --out hello.wav"):
            alone.cli(*words.split())
        (folder / "config.toml").write_text("")
        for words in ("demo", "bench --turns 1 --out bench"):
            alone.cli(*words.split(), remote=False)
    return den.offer | alone.offer
