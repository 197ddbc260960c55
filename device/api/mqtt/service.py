"""The speaker's MQTT service. It is imported only if a broker is set."""

import json
import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import inf
from typing import Any

import msgspec

from device import __version__
from device.api.mqtt.actions import actions
from device.api.mqtt.commands import CommandRunner, Handler, arguments
from device.api.mqtt.configure import RemoteSettings
from device.api.mqtt.discovery import discovery
from device.api.mqtt.envelope import CommandRefused, peek, unpack
from device.api.mqtt.link import MqttLink, RateLimit, Subscription
from device.messages.errors import EarshotError
from device.messages.health import UpdateState
from device.messages.release_version import newer
from device.runtime.health.report import HealthReporter
from device.runtime.pipeline import Pipeline
from device.runtime.reconfigure.reload import Reloader
from device.settings.schema import Settings
from device.system.crypto.keys import trusted_keys
from device.system.mqtt import messages
from device.system.mqtt.messages import SCHEMA, Claim, Configure, UpdateArguments, Wanted
from device.update.client import Updates

REMEMBER_S = 300.0  # twins take turns at the broker, a minute apart at most


class DuplicateIdDetector:
    """`boots` are this speaker's latest, the present one last: a broker may restore an earlier claim."""

    def __init__(self, boots: Sequence[str]) -> None:
        self._boots, self.claim = boots, Claim(SCHEMA, boots[-1])
        self._claimed, self._seen_at = False, -inf
        self.echoed = False  # on this connection, so the broker lets us both write and read

    def on_claim(self, payload: bytes, retained: bool) -> None:
        try:
            boot = msgspec.json.decode(payload, type=Claim).boot
        except (ValueError, RecursionError):
            return
        if boot == self.claim.boot:
            self._claimed, self.echoed = True, self.echoed or not retained
        elif self._claimed and boot not in self._boots:  # before our own, it may be a replaced board's
            self._seen_at = time.monotonic()

    @property
    def found(self) -> bool:
        return time.monotonic() - self._seen_at < REMEMBER_S


log = logging.getLogger(__name__)

WANTED_BURST, WANTED_PER_S = 10, 0.2  # each may be a write to the flash card
UPDATE_AGAIN_S = 900.0
CATCH_UP_S = 2.0
_UPDATE_OVER = ("idle", "done", "failed", "rolled_back")
_KEEP_CONNECTION = ("mqtt.health_interval_s", "mqtt.discovery", "mqtt.discovery_prefix")


def _check_release_sender(signed: bool) -> None:
    """The file carries a signature too, but by then its address has been fetched."""
    if not signed:
        raise CommandRefused("needs_signature", "A release needs the fleet's signature.", "Sign the message.")


class MqttService:
    """`wake` asks for an early `tick`."""

    def __init__(self, settings: Settings, wake: Callable[[], None]) -> None:
        self._settings, self._wake = settings, wake
        self.link = MqttLink(settings, self._on_connect)
        self._updates = Updates(settings)
        self._update = self._update_refused = UpdateState()
        self._release: UpdateArguments | None = None
        self._release_at = 0.0
        self._wanted: bytes | None = None  # only the latest matters
        self._wanted_pace = RateLimit(WANTED_BURST, WANTED_PER_S)
        self._wanted_lane, self._lock = ThreadPoolExecutor(1, "wanted"), threading.Lock()
        self._reconnect = self._fresh = False
        self._shown: object = None
        self._published_at, self._state, self._discovered = 0.0, "", ("", "")

    def start(
        self, pipeline: Pipeline, health: HealthReporter, tuner: Reloader, boots: Sequence[str]
    ) -> None:
        self._pipeline, self._health, self._twins = pipeline, health, DuplicateIdDetector(boots)
        self._remote = RemoteSettings(self._settings, tuner, self._signs)
        handlers = actions(pipeline, health, tuner) | {
            "configure": Handler(self._configure, "settings"),
            "update": Handler(self._begin_update),
        }
        self._keys = partial(trusted_keys, self._settings)
        self._commands = CommandRunner(self._settings.device, self._keys, handlers, self.link, self._wake)
        tuner.on_change = self._on_change
        health.sources.append(self._problems)
        health.fleet = self._facts
        self._listen()
        self.link.start(msgspec.structs.replace(self._settings.mqtt), online=False)

    def catch_up(self) -> None:
        """Before the microphone opens, since a mute may be waiting at the broker."""
        deadline = time.monotonic() + CATCH_UP_S
        while (not self.link.caught_up or self._commands.busy()) and time.monotonic() < deadline:
            time.sleep(0.01)

    def close(self) -> None:
        self.link.stop_receiving()
        self._commands.close()
        self.link.close()

    def busy(self) -> bool:
        """A restart or a new connection now would lose the result of the command that asked for it."""
        return self._commands.busy("settings")

    def show(self, state: str) -> None:
        """For Home Assistant: a whole health document at each change would be too much."""
        if state != self._state and self._settings.mqtt.discovery:
            self._state = state
            self.link.send("state", state.encode(), retain=True)

    def on_turn(self, document: dict[str, Any]) -> None:
        self.link.deliver("turn", document)
        self._fresh = True
        self._wake()

    def tick(self) -> None:
        self._remote.tick()
        if self._reconnect and not self.busy():
            self._reconnect = self._twins.echoed = False
            self.link.close()
            self.link.start(msgspec.structs.replace(self._settings.mqtt))
        now, parts = time.monotonic(), self._pipeline.parts
        if (release := self._release) and now > self._release_at:
            self._release_at = now + UPDATE_AGAIN_S
            self._want_release(release)
        codes = [code for code, _ in self._health.problems()]
        if self._fresh or self._update.state not in _UPDATE_OVER:  # only then, since it reads a file
            self._update = self._update_state()
        controls = (parts.mute.on, parts.volume.level, parts.household.help.calling)
        shown = (codes, controls, self._remote.pushes.status(), self._update)
        due = now >= self._published_at + self._settings.mqtt.health_interval_s
        if self.link.connected and (due or self._fresh or shown != self._shown):
            self._fresh, self._shown, self._published_at = False, shown, now
            self._discover()
            self.link.send("health", self._health.document(), retain=True)

    def _problems(self) -> list[tuple[str, str]]:
        twin = f"Another speaker also has the id {self._settings.device.id}. Give each its own device.id."
        found = (("mqtt_down", self.link.error), ("duplicate_id", twin * self._twins.found))
        return [(code, message) for code, message in found if message]

    def _signs(self) -> list[tuple[str, str]]:
        """A broker takes a login that its ACL then ignores, and only the claim's echo shows that."""
        unheard = self.link.connected and not self._twins.echoed
        message = "The broker took the login, but passes no messages."
        return self._health.problems() + [("mqtt_unheard", message)] * unheard

    def _facts(self) -> dict[str, Any]:
        return {
            "reconnects": max(0, self.link.connections - 1),
            "settings": self._remote.pushes.status(),
            "update": self._update_state(),
        }

    def _listen(self) -> None:
        device, on_ack = self._settings.device, self._pipeline.parts.household.help.on_ack
        own, on_command = partial(messages.topic, device.id), self._commands.on_message
        command = Subscription(on_command, as_published=True, late=partial(on_command, late=True))
        self.link.listen(
            {
                own("cmd"): command,
                own("wanted"): Subscription(self._on_wanted),
                own("claim"): Subscription(self._twins.on_claim),
                own("help/ack"): Subscription(
                    lambda payload, retained: None if retained else on_ack(payload)
                ),
            }
            | {messages.group_topic(name): command for name in (messages.EVERYONE, *device.groups)}
        )

    def _on_connect(self) -> None:
        self._twins.echoed, self._state, self._discovered = False, "", (self._discovered[0], "")
        self.link.send("claim", self._twins.claim, retain=True)
        self._fresh = True
        self._wake()

    def _on_change(self, keys: list[str]) -> None:
        self._listen()
        self._reconnect |= any(key.startswith("mqtt.") and key not in _KEEP_CONNECTION for key in keys)
        self._fresh = True
        self._wake()

    def _discover(self) -> None:
        device, mqtt = self._settings.device, self._settings.mqtt
        topic = messages.discovery_topic(device.id, mqtt.discovery_prefix) if mqtt.discovery else ""
        old, new = self._discovered, (topic, json.dumps(discovery(device), separators=(",", ":")))
        if old[0] not in ("", topic):
            self.link.publish(old[0], "", True)  # which removes the device from Home Assistant
        if not topic or new == old or self.link.publish(*new, True):
            self._discovered = new

    def _configure(self, args: dict[str, Any], signed: bool) -> dict[str, Any]:
        return self._remote.configure(arguments(args, Configure), signed)

    def _on_wanted(self, payload: bytes, _: bool) -> None:
        with self._lock:
            if self._wanted is None:
                self._wanted_lane.submit(self._take_wanted)
            self._wanted = payload

    def _take_wanted(self) -> None:
        self._wanted_pace.wait()
        with self._lock:
            payload, self._wanted = self._wanted or b"", None
        try:
            wanted, signed = unpack(payload, Wanted, self._settings.device, self._keys)
            if wanted.release:
                _check_release_sender(signed)
            # First, since settings that this release refuses may be meant for that one.
            if signed and self._remote.pushes.is_latest(wanted) and wanted.release != self._release:
                self._release, self._release_at, self._update_refused = wanted.release, 0.0, UpdateState()
            self._remote.want(wanted, signed)
        except EarshotError as error:
            revision = peek(payload, "revision")
            self._remote.refuse(revision if isinstance(revision, int) else None, error)
        except Exception:
            log.exception("The wanted settings could not be handled")
        self._wake()

    def _begin_update(self, args: dict[str, Any], signed: bool) -> dict[str, Any]:
        _check_release_sender(signed)
        self._request(arguments(args, UpdateArguments))
        return msgspec.structs.asdict(self._update_state())

    def _request(self, release: UpdateArguments) -> None:
        self._updates.request(release.version, release.url)
        self._update_refused, self._fresh = UpdateState(), self._fresh or release.version != __version__

    def _want_release(self, release: UpdateArguments) -> None:
        if newer(__version__, release.version):  # it has since been updated in another way
            return
        try:
            self._request(release)
        except EarshotError as error:
            self._update_refused = UpdateState("failed", release.version, str(error)[:500])
            self._fresh = True

    def _update_state(self) -> UpdateState:
        status, refused = self._updates.status(), self._update_refused
        if refused.error and (status["version"], status["state"]) != (refused.version, "rolled_back"):
            return refused
        return UpdateState(status["state"], status["version"] or None, status["error"] or None)
