"""What `doctor` may ask of a running speaker. The checks are imported only when asked for."""

import threading
import time
from typing import TYPE_CHECKING, Any

from device import __version__
from device.api.control.server import Handler
from device.messages.errors import EarshotError
from device.runtime.pipeline import Pipeline

if TYPE_CHECKING:
    from device.api.doctor import Inside

_examining = threading.Lock()  # each one loads the local models again


def _inside(pipeline: Pipeline, deadline: float, health: dict[str, Any]) -> "Inside":
    from device.api.doctor import Inside
    from device.diagnose.doctor.card_tests import CardTests

    parts = pipeline.parts
    rig = CardTests(
        pipeline.settings,
        pipeline.card,
        parts.capture,
        parts.mixer,
        lambda: pipeline.state in ("thinking", "speaking"),
    )
    return Inside(rig, health, deadline)


def examine(pipeline: Pipeline, health: dict[str, Any] | None = None) -> dict[str, Any]:
    """`ok` and `checks`, as `earshot doctor --json` gives them. Blocks for up to 15 s.

    Only the health document can say how the buttons and the light are.
    """
    began = time.monotonic()
    if not _examining.acquire(blocking=False):
        raise EarshotError("The speaker is in the middle of another examination.", "Ask again in 15 s.")
    try:
        from device.api.doctor import check_up
        from device.diagnose.doctor.checks import TIMEOUT_S

        problems = [{"code": code, "message": said} for code, said in pipeline.parts.faults.problems()]
        health = health or {
            "state": pipeline.state,
            "version": __version__,
            "problems": problems,
            "partial": True,
        }
        return check_up(_inside(pipeline, began + TIMEOUT_S, health), began + TIMEOUT_S)
    finally:
        _examining.release()


def handlers(pipeline: Pipeline) -> dict[str, Handler]:
    return {"doctor": lambda args: _inside(pipeline, 0, {}).ask(str(args.get("what")), args)}
