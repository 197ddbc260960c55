"""What a command over MQTT may ask of the speaker itself. None reads out anything personal."""

from typing import Annotated, Any

from msgspec import Meta

from device.actions import Door
from device.actions.base import Arguments
from device.actions.volume import Level
from device.fleet.commands import Handler, Ongoing, arguments, missed
from device.fleet.envelope import Refusal
from device.messages.errors import EarshotError
from device.runtime.controls import say
from device.runtime.examination import examine
from device.runtime.health import Health
from device.runtime.pipeline import Pipeline
from device.runtime.tuning import Tuner

LONGEST_TEXT = 2000

Document = dict[str, Any]


class Say(Arguments, frozen=True):
    text: Annotated[str, Meta(max_length=LONGEST_TEXT)]
    urgent: bool = False


class Mute(Arguments, frozen=True):
    on: bool


def actions(pipeline: Pipeline, health: Health, tuner: Tuner) -> dict[str, Handler]:
    parts = pipeline.parts

    def speak(args: Document, _: bool) -> Ongoing:
        wanted = arguments(args, Say)
        announcement = say(pipeline, wanted.text, wanted.urgent)
        began, ended = announcement.began, announcement.ended
        if not began.done():
            return Ongoing({"playing": False}, {began: {"playing": True}, ended: None})
        began.result()  # which raises if the voice has failed
        return Ongoing({"playing": True}, {ended: None})

    def set_volume(args: Document, _: bool) -> Document:
        parts.volume.set(arguments(args, Level).level)
        return {"volume": parts.volume.level}

    def mute(args: Document, _: bool) -> Document:
        parts.mute.set(arguments(args, Mute).on, Door.MQTT)
        return {"muted": parts.mute.on}

    def mute_late(args: Document, _: bool) -> Document:
        if not parts.mute.set_late(arguments(args, Mute).on):
            raise missed()
        return {"muted": parts.mute.on}

    def forget_everything(args: Document, signed: bool) -> Document:
        if not signed:
            raise Refusal("needs_signature", "Erasing needs the fleet's signature.", "Sign the message.")
        parts.household.actions.run("forget_everything", args, Door.MQTT)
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
