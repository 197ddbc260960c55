"""What a command over MQTT may ask of the speaker itself. None reads out anything personal."""

from typing import Annotated, Any

from msgspec import Meta

from device.actions import Source
from device.actions.base import Arguments
from device.actions.basic import VolumeArguments
from device.api.control.actions import say
from device.api.control.doctor import examine
from device.api.mqtt.commands import Handler, Ongoing, arguments, missed
from device.api.mqtt.envelope import CommandRefused
from device.messages.errors import EarshotError
from device.runtime.health.report import HealthReporter
from device.runtime.pipeline import Pipeline
from device.runtime.reconfigure.reload import Reloader

LONGEST_TEXT = 2000

Document = dict[str, Any]


class SayArguments(Arguments, frozen=True):
    text: Annotated[str, Meta(max_length=LONGEST_TEXT)]
    urgent: bool = False


class RemoteMuteArguments(Arguments, frozen=True):
    on: bool


def actions(pipeline: Pipeline, health: HealthReporter, tuner: Reloader) -> dict[str, Handler]:
    parts = pipeline.parts

    def speak(args: Document, _: bool) -> Ongoing:
        wanted = arguments(args, SayArguments)
        announcement = say(pipeline, wanted.text, wanted.urgent)
        began, ended = announcement.began, announcement.ended
        if not began.done():
            return Ongoing({"playing": False}, {began: {"playing": True}, ended: None})
        began.result()  # which raises if the voice has failed
        return Ongoing({"playing": True}, {ended: None})

    def set_volume(args: Document, _: bool) -> Document:
        parts.volume.set(arguments(args, VolumeArguments).level)
        return {"volume": parts.volume.level}

    def mute(args: Document, _: bool) -> Document:
        parts.mute.set(arguments(args, RemoteMuteArguments).on, Source.MQTT)
        return {"muted": parts.mute.on}

    def mute_late(args: Document, _: bool) -> Document:
        if not parts.mute.set_late(arguments(args, RemoteMuteArguments).on):
            raise missed()
        return {"muted": parts.mute.on}

    def forget_everything(args: Document, signed: bool) -> Document:
        if not signed:
            raise CommandRefused(
                "needs_signature", "Erasing needs the fleet's signature.", "Sign the message."
            )
        parts.household.actions.run("forget_everything", args, Source.MQTT)
        return {"erased": True}

    def restart(args: Document, _: bool) -> Document:
        arguments(args, Arguments)
        try:
            tuner.ask_restart("command")
        except EarshotError as error:
            raise EarshotError(f"The speaker does not restart. {error.cause}", error.fix) from None
        return {"restarting": True}

    return {
        "say": Handler(speak, "speech"),
        "set_volume": Handler(set_volume),
        "mute": Handler(mute, late=mute_late),
        "forget_everything": Handler(forget_everything),
        "status": Handler(lambda *_: health.document()),
        "doctor": Handler(lambda *_: examine(pipeline, health.document()), "doctor"),
        "restart": Handler(restart, "settings"),
    }
