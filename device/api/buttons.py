"""What the buttons do."""

from collections.abc import Callable
from functools import partial

from device.actions import Source
from device.messages.listening import Hold
from device.runtime.pipeline import Pipeline
from device.system.board.panel import Buttons
from device.system.workers.threads import start_thread


def buttons_for(pipeline: Pipeline) -> Buttons:
    parts = pipeline.parts
    actions = parts.household.actions

    def talk(pressed: bool) -> None:
        pipeline.post(Hold(pressed))
        if pressed:
            pipeline.press()

    def volume(up: bool) -> None:
        actions.run("change_volume", {"direction": "up" if up else "down"}, Source.BUTTON)

    def call_for_help() -> None:
        parts.announcer.enqueue(actions.run("call_for_help", {}, Source.BUTTON), urgent=True)

    def aside(work: Callable[[], None]) -> None:
        start_thread("button", work, critical=False)  # each writes to the disk

    return Buttons(
        talk=talk,
        mute=lambda: parts.mute.set(not parts.mute.on, Source.BUTTON),
        volume=lambda up: aside(partial(volume, up)),
        help=lambda: aside(call_for_help),
    )
