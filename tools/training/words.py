"""Synthesises the training words: "stop" in many voices, words that sound like it, and whole replies.

python -m tools.training.words DATA ENGINE COUNT, where ENGINE is kokoro, piper, flite or espeak.
"""

import io
import json
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import soxr

from device.audio.convert import Floats
from device.messages.base import RATE
from device.settings.load import load
from device.system.models.store import ModelStore
from device.system.workers.onnx import open_session

Synthesiser = Callable[[str], tuple[Floats, int]]

STOP_SHARE = 0.5
SIMILAR = """
top shop step stay start still spot soap stand store sob sock hop up drop pop swap slot stone sit six
seven set spa star steep stoop strap stamp stab stack style stove storm staff sop tap sap scrub skip slap
what not off on go no yes sorry thanks okay hot lot cup sharp salt song soft stick study story scarf spark
"""
PHRASES = (
    "what's that|it's not|that's a lot|what's up|pause|next|shut up|hold on|it's hot|first off|this top|"
    "start it|so what|set a timer|hmm|uh huh|achoo|yes please|louder|is that all|let's talk|let's start"
)
REPLIES = (
    "The next stop is Main Street.",
    "Say stop to end the alarm.",
    "Stop. Look both ways, and then cross.",
    "I will stop the timer now.",
    "You can always tell me to stop.",
    "Okay, stop! That is enough for today.",
    "The rain should stop by five, so wait at the bus stop.",
    "It is ten past seven in the evening.",
    "Your pasta timer is done.",
    "Sure, here is what I found about that.",
)
# The vowel of "stop" in the accents of English.
VOWELS = ("ɑː", "ɑ", "ɑ", "ɒ", "ɒ", "ɔ", "a", "ɔː")
PIPER_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
ESPEAK_ACCENTS = ("en-us", "en-gb", "en-gb-scotland", "en-029", "en-gb-x-rp", "en-gb-x-gbclan")
ESPEAK_VARIANTS = ("m1", "m2", "m3", "m4", "m7", "f1", "f2", "f3", "f4", "f5", "klatt", "klatt2", "klatt3")


def _phonemes(text: str) -> str:
    from piper.phonemize_espeak import EspeakPhonemizer

    if text[:-1] == "stop":
        return f"stˈ{random.choice(VOWELS)}p{text[-1]}"
    return " ".join("".join(part) for part in EspeakPhonemizer().phonemize("en-us", text))


def kokoro(data: Path) -> Synthesiser:
    session = open_session(data / "kokoro/model.onnx")
    ids = json.loads((data / "kokoro/tokenizer.json").read_bytes())["model"]["vocab"]
    voices = [np.fromfile(path, np.float32).reshape(-1, 1, 256) for path in data.glob("kokoro/voices/*.bin")]

    def speak(text: str) -> tuple[Floats, int]:
        tokens = [ids[sound] for sound in _phonemes(text) if sound in ids]
        first, second = random.sample(voices, 2)
        share, row = random.uniform(0.6, 1.25), len(tokens) + random.randrange(20)
        style = share * first[row] + (1 - share) * second[row]  # a mix of two voices is a third
        speed = np.array([random.uniform(0.85, 1.4)], np.float32)
        return session.run(None, {"input_ids": [[0, *tokens, 0]], "style": style, "speed": speed})[0][
            0
        ], 24000

    return speak


def piper(_: Path) -> Synthesiser:
    from piper import PiperConfig, PiperVoice, SynthesisConfig

    paths = [ModelStore(load().settings.models).path(name) / f"{name}.onnx" for name in PIPER_VOICES]
    voices = [
        PiperVoice(open_session(path), PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_bytes())))
        for path in paths
    ]

    def speak(text: str) -> tuple[Floats, int]:
        (voice,) = random.choices(voices, (4, 4, 1))  # the last is slow
        manner = SynthesisConfig(
            length_scale=random.uniform(0.75, 1.4), noise_scale=random.uniform(0.4, 0.9), noise_w_scale=0.9
        )
        ids = voice.phonemes_to_ids(list(_phonemes(text)))
        return np.asarray(voice.phoneme_ids_to_audio(ids, manner)), voice.config.sample_rate

    return speak


def _program(*command: str) -> tuple[Floats, int]:
    wav = subprocess.run(command, capture_output=True, check=True).stdout
    samples, rate = soundfile.read(io.BytesIO(wav), dtype="float32")
    return samples, rate


def flite(_: Path) -> Synthesiser:
    return lambda text: _program(
        *("flite", "-voice", random.choice(("awb", "rms", "slt", "kal16")), "-o", "/dev/stdout", "-t", text),
        *("--setf", f"duration_stretch={random.uniform(0.7, 1.4)}"),
        *("--setf", f"int_f0_target_mean={random.uniform(85, 230)}"),
    )


def espeak(_: Path) -> Synthesiser:
    return lambda text: _program(
        *("espeak-ng", "--stdout", "-v", f"{random.choice(ESPEAK_ACCENTS)}+{random.choice(ESPEAK_VARIANTS)}"),
        *("-s", str(random.randint(110, 200)), "-p", str(random.randint(25, 85)), text),
    )


def main() -> None:
    data, engine, count = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    speak = {"kokoro": kokoro, "piper": piper, "flite": flite, "espeak": espeak}[engine](data)
    others = SIMILAR.split() + PHRASES.split("|")
    for number in range(count):
        random.seed(f"{engine}{number}")
        kind, text = ("stop", "stop") if random.random() < STOP_SHARE else ("other", random.choice(others))
        text += random.choice("..!!,?")
        if number % 25 == 24:
            kind, text = "reply", random.choice(REPLIES)
        path = data / f"words/{kind}/{engine}-{number}.wav"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            samples, rate = speak(text)
            soundfile.write(path, soxr.resample(samples, rate, RATE) * 0.7, RATE)


if __name__ == "__main__":
    main()
