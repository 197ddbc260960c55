"""`earshot`, with faults that no sound server can cause. A test switches them through a pipe, in JSON.

The card is still PortAudio on ALSA; only what it offers, and what its callbacks carry, is tampered with.
"""

import json
import os
import random
import runpy
import threading
import time

import pyaudio

from device.audio.capture import Capture
from device.backends.cascade.asr_controller import AsrController
from device.backends.cascade.reply_controller import ReplyController
from device.core.conversation import Conversation
from device.hearing.silero import Silero
from device.runtime.components import Components
from device.system.board import panel
from device.system.board.panel import Panel
from tests.faults import chips

ASR_COMMANDS = ("Listen", "Flush", "KeepListening", "StopListening")
faults = json.loads(os.environ["FAULTS"])


def obey(path):
    with open(os.open(path, os.O_RDWR)) as pipe:
        for line in pipe:
            faults.update(json.loads(line))
            for pin, level in faults.pop("pins", ()):
                chips.drive(pin, level)
            print("sabotaged", flush=True)


def strike(place):
    """Once, unless it is `always`."""
    how = faults.get(place) if faults.get("always") else faults.pop(place, None)
    if how:
        print(f"struck at {time.monotonic()}", flush=True)
    if how == "raise":
        raise RuntimeError("sabotage")
    while how == "spin":
        pass
    if how == "block":
        threading.Event().wait()
    if isinstance(how, float):
        time.sleep(how)


def trap(owner, name, place, when=lambda *_: True):
    real = getattr(owner, name)

    def trapped(*args, **more):
        if when(*args):
            strike(place)
        return real(*args, **more)

    setattr(owner, name, trapped)


class Card(pyaudio.PyAudio):
    def get_device_info_by_index(self, index):
        info = super().get_device_info_by_index(index)
        if only := faults.get("only"):
            info |= {"defaultSampleRate": only[0], "maxInputChannels": only[1], "maxOutputChannels": 2}
        return info

    def is_format_supported(self, rate, **asked):
        only = faults.get("only")
        if only and [rate, asked.get("input_channels", only[1])] != only:
            raise ValueError("Invalid sample rate")
        return super().is_format_supported(rate, **asked)

    def open(self, rate, channels, *args, stream_callback, **options):
        line = bytearray(2 * channels * round(rate * faults.get("buffer_s", 0)))
        asleep, silent = rate, 0
        chance = random.Random(0)

        def capture(data, *rest):
            strike("callback")
            zeroed = chance.random() < faults.get("zeroed", 0)
            return stream_callback(bytes(len(data)) if zeroed else data, *rest)

        def render(_, count, when, status):
            nonlocal asleep, silent
            if line:
                when = when | {"current_time": 0, "output_buffer_dac_time": faults["buffer_s"] + 0.03}
            data, flag = stream_callback(None, count, when, status)
            line.extend(data)
            data, asleep = bytes(line[: len(data)]), asleep - count
            del line[: len(data)]
            silent = 0 if any(data) else silent + count
            if faults.get("sleepy") == "in silence" and silent > rate:
                asleep = rate
            return bytes(len(data)) if asleep > 0 and faults.get("sleepy") else data, flag

        callback = capture if options.get("input") else render
        return super().open(rate, channels, *args, stream_callback=callback, **options)


def hold_the_start(parts, hear, start=Components.start):
    while faults.get("loading"):
        time.sleep(0.02)
    start(parts, hear)


def tell_the_light(lights, state, show=Panel.show):
    if faults.get("light", state) != state:
        faults["light"] = state
        print(f"light {state}", flush=True)
    show(lights, state)


def tell_when_live(capture, *block, put=Capture.put):
    if not capture.muted and not faults.get("live"):
        faults["live"] = True
        print("the microphone is live", flush=True)
    put(capture, *block)


if "chips" in faults:
    chips.install(faults["chips"], os.path.dirname(os.environ["FAULTS_PIPE"]))
    chips.levels.update(faults.pop("pins", ()))
if faults.get("unhurried"):  # bounds that a busy machine cannot miss
    from device.api.mqtt import link
    from device.api.mqtt import service as remote

    link.BACKLOG_GAP_S, remote.CATCH_UP_S = 2, 40
panel.STUCK_S = faults.get("stuck_s", panel.STUCK_S)
Capture.put = tell_when_live
pyaudio.PyAudio, Components.start, Panel.show = Card, hold_the_start, tell_the_light
time.time = lambda real=time.time: real() + faults.get("clock_s", 0)
trap(Silero, "__call__", "hearing")
trap(Conversation, "step", "step")
trap(AsrController, "handle", "loop", lambda _, command: type(command).__name__ in ASR_COMMANDS)
trap(ReplyController, "handle", "drop", lambda _, command: type(command).__name__ == "Drop")
threading.Thread(target=obey, args=(os.environ["FAULTS_PIPE"],), daemon=True).start()
runpy.run_module("device", run_name="__main__")
