"""What the command line may ask of a running speaker."""

from concurrent.futures import wait
from typing import Any

from device.actions import Source
from device.api.control import doctor as examination
from device.api.control import monitoring as watching
from device.api.control.server import Handler
from device.messages.errors import EarshotError, UsageError
from device.runtime.announcer import Announcement
from device.runtime.health.report import HealthReporter
from device.runtime.pipeline import Pipeline
from device.runtime.reconfigure.reload import Reloader

SAY_WAIT_S = 8.0

Document = dict[str, Any]


def say(pipeline: Pipeline, text: object, urgent: bool) -> Announcement:
    """Returns once the text is playing, has failed, or has been queued for SAY_WAIT_S."""
    if problem := pipeline.card.problem:
        raise EarshotError(problem)
    if not urgent and not pipeline.parts.mixer.voice.gain:
        raise EarshotError(
            "The volume is 0, so nobody would hear it.", "Raise it, or send the text as urgent."
        )
    announcement = pipeline.parts.announcer.say(text, urgent)
    wait([announcement.began], SAY_WAIT_S)
    return announcement


def _progress(announcement: Announcement) -> Document:
    """Raises what has gone wrong. `said` takes the `number`, to ask again."""
    ended, playing = announcement.ended.done(), announcement.began.done()
    if playing:
        announcement.began.result()
    if ended:
        announcement.ended.result()
    return {"playing": playing, "ended": ended, "number": announcement.number}


def handlers(pipeline: Pipeline, health: HealthReporter, tuner: Reloader) -> dict[str, Handler]:
    parts = pipeline.parts

    def act(args: Document) -> Document:
        return {
            "said": parts.household.actions.run(str(args.get("name")), args.get("args") or {}, Source.CLI)
        }

    def mute(args: Document) -> Document:
        if not isinstance(on := args.get("on"), bool):
            raise UsageError("mute needs `on`, true or false.")
        parts.mute.set(on, Source.CLI)
        return {"muted": parts.mute.on}

    def listen(_: Document) -> Document:
        if parts.mute.on:
            raise EarshotError(
                "The microphone is muted.", "Run `earshot mute off`, or press the mute button."
            )
        pipeline.press()
        return {}

    own: dict[str, Handler] = {
        "say": lambda args: _progress(say(pipeline, args.get("text"), args.get("urgent") is True)),
        "said": lambda args: _progress(parts.announcer.find(args.get("number"))),
        "act": act,
        "mute": mute,
        "listen": listen,
    }
    return (
        own
        | watching.handlers(pipeline)
        | examination.handlers(pipeline)
        | {"status": lambda _: health.document(), "reload": lambda _: tuner.reload()}
    )
