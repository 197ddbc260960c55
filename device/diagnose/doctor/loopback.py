"""Play a sound, and measure what comes back through the microphone."""

from math import log10

import numpy as np

from device.audio.aec.alignment import delay_of
from device.audio.aec.canceller import LONGEST_DELAY
from device.audio.capture import Capture
from device.audio.card import Card
from device.audio.convert import Floats, to_samples
from device.audio.mixer import DB_PER_STEP, Mixer
from device.diagnose.doctor.checks import Check, Fail, Skip, Warn, attempt
from device.diagnose.doctor.recording import CLIPPED_AT, Recording, decibels
from device.messages.base import PER_MS, RATE
from device.settings.schema import AudioSettings

LOOPBACK = tuple(f"loopback.{name}" for name in ("heard", "delay", "echo", "dropouts", "barge_in"))
LEAD_S, SOUND_S, TAIL_S = 0.3, 3.0, 0.9
LONGEST_S = 6.0  # a busy card plays it late
SETTLED_S = 1.5  # the canceller learns until then
SOUND_RMS = 3000  # as loud as a voice
EARLIEST, LATEST = -RATE // 5, round(TAIL_S * RATE)
LEAST_REMOVED_DB, NEAR_FLOOR_DB = 10, 6
PERSON_DBFS = -35  # someone across a room, at a usual microphone gain
MARGIN_DB, STOP_MARGIN_DB = 10, 4  # how far above the residual echo a command must be, and "stop"
MOST_CLIPPED = 0.001  # the share of samples


def _sound() -> bytes:
    """Noise in the band of speech, swelling as syllables do. No voice, so it starts no turn."""
    count = round(SOUND_S * RATE)
    pitches = np.fft.rfftfreq(count, 1 / RATE)
    shape = ((pitches > 200) & (pitches < 6000)) / np.sqrt(1 + pitches / 800)
    noise = np.fft.irfft(np.fft.rfft(np.random.default_rng(0).normal(size=count)) * shape, count)
    noise *= 0.3 + np.abs(np.sin(np.arange(count) * 3 * np.pi / RATE))
    return to_samples(noise * SOUND_RMS / noise.std()).tobytes()


def loopback(audio: AudioSettings, card: Card, capture: Capture, mixer: Mixer) -> list[Check]:
    if not mixer.voice.gain:
        raise Fail("volume_zero", "The volume is 0, so there is nothing to hear.", "Run `earshot volume 60`.")
    track = mixer.track()
    track.write(_sound(), RATE)
    track.end()
    track.finish()
    before = card.dropouts + capture.overruns
    with Recording(capture) as recording:
        recording.wait(LEAD_S * RATE)
        mixer.voice.play_first(track)
        try:
            while not track.done and recording.length < LONGEST_S * RATE:
                recording.wait(recording.length + RATE / 10)
            recording.wait(recording.length + TAIL_S * RATE)
        finally:
            interrupted = not track.done
            mixer.remove(track)
    if interrupted:
        cause = "The test sound did not play to its end."
        raise Fail("interrupted", cause, "Run `earshot doctor --loopback` again while nobody talks.")
    dropouts = card.dropouts + capture.overruns - before

    def steady() -> str:
        if dropouts:
            cause = f"Dropouts during the test: {dropouts}. Each one lets echo through."
            raise Warn("dropouts", cause, "Look for a busy process in `top`, or raise audio.block_ms.")
        return "none"

    volume = 100 + 20 * log10(mixer.voice.gain) / DB_PER_STEP
    return [*judge(audio, *recording.echo(), volume), attempt(LOOPBACK[3], steady)]


def judge(
    audio: AudioSettings, played: Floats, heard: Floats, left: Floats, volume: float = 100
) -> list[Check]:
    if (delay := delay_of(played, heard, EARLIEST, LATEST)) is None:
        raise Fail(
            "not_heard",
            "The microphone did not hear the test sound.",
            "If you did not either, run `earshot volume 80`, or choose a speaker in `sudo earshot setup`. "
            "If you did, try `earshot doctor --listen`: an echo-cancelling array also gives this.",
        )
    start = int(np.flatnonzero(np.abs(played) >= 1)[0]) + delay
    settled = slice(start + round(SETTLED_S * RATE), start + round(SOUND_S * RATE))
    clipped = np.mean(np.abs(heard[settled]) >= CLIPPED_AT) > MOST_CLIPPED
    heard, left = heard - heard.mean(), left - left.mean()
    floor = decibels(heard[: round(LEAD_S * RATE)])
    loud, rest = decibels(heard[settled]), decibels(left[settled])

    def timing() -> str:
        if not 0 <= delay <= LONGEST_DELAY:
            cause = f"The echo comes after {delay // PER_MS} ms, outside 0 to {LONGEST_DELAY // PER_MS}."
            fix = "Choose a wired speaker with `sudo earshot setup`, or set turn.barge_in = false."
            raise Warn("echo_delay", cause, fix)
        return f"{delay // PER_MS} ms from speaker to microphone, buffers included"

    def removed() -> str:
        if not audio.echo_cancel:
            raise Skip("audio.echo_cancel is off")
        if loud - rest < LEAST_REMOVED_DB and rest - floor > NEAR_FLOOR_DB:
            fix = "Try `earshot volume 60`, move the microphone further off, or set turn.barge_in = false."
            raise Warn("echo_left", f"Only {loud - rest:.0f} dB of the echo is removed.", fix)
        return f"{loud - rest:.0f} dB removed, leaving {rest:.0f} dBFS"

    def barge_in() -> str:
        if clipped:
            cause = "Talking over a reply will not work: the echo overloads the microphone."
            raise Warn("clipped", cause, "Lower the capture gain in `alsamixer`, or the volume.")
        if not 0 <= delay <= LONGEST_DELAY:
            cause = "Talking over a reply will not work: its echo cannot be cancelled."
            raise Warn("barge_in", cause, "Choose a wired speaker with `sudo earshot setup`.")
        return _headroom(audio, volume, rest, floor)

    level = f"the microphone hears the speaker at {loud:.0f} dBFS; the room is at {floor:.0f}"
    probes = {LOOPBACK[1]: timing, LOOPBACK[2]: removed, LOOPBACK[4]: barge_in}
    return [Check(LOOPBACK[0], "ok", level), *(attempt(name, probe) for name, probe in probes.items())]


def _headroom(audio: AudioSettings, volume: float, rest: float, floor: float) -> str:
    """Compares a person's level with what is left of the echo, and with the room's noise."""
    short = MARGIN_DB - (PERSON_DBFS - max(rest, floor))
    if short <= 0:
        return f"talking over a reply will work, with {-short:.0f} dB to spare"
    why = "the echo"
    if rest - floor <= NEAR_FLOOR_DB:
        why = "the room's noise"
        fix = "Move it away from the noise, and run `earshot doctor --loopback` again."
    elif audio.echo_cancel:
        lower = max(1, int(volume - short / DB_PER_STEP - 1))
        fix = f"Run `earshot volume {lower}`, or move the microphone away from the loudspeaker."
    else:
        fix = "Set audio.echo_cancel = true, and run `earshot reload`."
    works = 'Only "stop"' if short <= MARGIN_DB - STOP_MARGIN_DB else "Only a raised or near voice"
    levels = f"{why} is at {max(rest, floor):.0f} dBFS, and a person across a room at about {PERSON_DBFS}"
    raise Warn("barge_in", f"{works} will work over a reply: {levels}.", fix)
