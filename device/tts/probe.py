"""One real request to a voice."""

import time

from device.messages.errors import Cancelled, Fault, ServiceError
from device.settings.schema import Language
from device.system.net.cancel import Cancel
from device.system.workers.threads import start_timer
from device.tts.base import Voice

_SAMPLES = {"en": "Hello there.", "zh": "你好。"}
TIMEOUT_S = 10.0


def probe(voice: Voice, home: Language, section: str) -> float:
    """The seconds to its first sound. The whole sample must come. Raises ServiceError."""
    voice.start()
    cancel, first_s = Cancel(), None
    timer = start_timer(TIMEOUT_S, cancel.fire)
    began = time.monotonic()
    try:
        for chunk in voice.speak(_SAMPLES[home if home in voice.languages else voice.languages[0]], cancel):
            if first_s is None and any(chunk.pcm):
                first_s = time.monotonic() - began
    except Cancelled:
        cause = f"The voice did not finish two words in {TIMEOUT_S:.0f} s."
        raise ServiceError(Fault.TIMEOUT, cause, f"Check {section}.url and the network.") from None
    finally:
        timer.cancel()
    if first_s is None:
        fix = f"Check {section}.model and {section}.voice."
        raise ServiceError(Fault.BAD_REPLY, "The voice sent no sound.", fix)
    return first_s
