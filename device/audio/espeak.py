"""Runs espeak-ng, which makes speech with no model, network or resident memory."""

import io
import subprocess
import wave

from device.locales import Language, get_locale
from device.messages.errors import Fault, ServiceError

WORDS_A_MINUTE = 175
TIMEOUT_S = 5.0


def options(language: Language, speed: float = 1.0) -> list[str]:
    return ["-v", get_locale(language).espeak_voice, "-s", str(round(WORDS_A_MINUTE * speed))]


def say(text: str, options: list[str]) -> tuple[bytes, int]:
    """PCM and its rate. Raises ServiceError."""
    try:
        done = subprocess.run(
            ["espeak-ng", "--stdout", "--stdin", "-b", "1", *options],
            input=text.replace("[", "(").encode(),  # [[...]] would be read as phonemes
            capture_output=True,
            timeout=TIMEOUT_S,
            check=True,
        )
        with wave.open(io.BytesIO(done.stdout)) as sound:
            return sound.readframes(len(done.stdout)), sound.getframerate()
    except (OSError, EOFError, subprocess.SubprocessError, wave.Error) as error:
        fix = "Install it: sudo apt install espeak-ng"
        raise ServiceError(Fault.CRASHED, f"espeak-ng failed ({error}).", fix) from None
