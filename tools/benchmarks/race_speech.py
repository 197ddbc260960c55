"""What is said in the race: clips, with the time of each word."""

import re
from pathlib import Path

import msgspec
import numpy as np
import soundfile
from numpy.typing import NDArray

from device.messages.base import RATE
from device.messages.errors import UsageError
from device.settings.load import load
from device.system.models.store import ModelStore, needed
from tests.support.reader import Reader

Timed = list[tuple[str, float, float]]  # word, start, end
Clip = tuple[Path, Timed]

LEAD_S = 0.2
SOUNDING = 300  # a sample's value; the reader cuts its end by the same
FRAME, REACH = RATE // 100, 6  # a word may end so many frames from where its letters put it
# None is a built-in command, so each goes to the cloud.
QUESTIONS = (
    "I would like a large tea with lemon and a little honey.",
    "Can I have a bowl of tomato soup?",
    "Why is the sky blue?",
    "Give me a small pizza with olives and extra cheese.",
    "Who painted the ceiling of that famous chapel?",
    "I want a toasted sandwich with ham and mustard.",
    "How do bees make honey?",
    "Could you find a good book about the history of trains?",
    "Get me a glass of cold milk and two biscuits.",
    "Tell me a story about a fox.",
    "I need a present for my brother who likes fishing.",
    "Bring me a plate of rice with beans and fried onions.",
    "Where do penguins live?",
    "May I have a slice of apple pie with cream?",
    "Explain the rules of chess to a child.",
    "I will take a green salad with nuts and no dressing.",
    "Do cats dream?",
    "Make me a strong coffee with a spoon of sugar.",
    "Suggest a name for my new puppy.",
    "Order a loaf of brown bread and six eggs.",
)


def word_times(text: str, samples: NDArray[np.int16]) -> Timed:
    """The first start and the last end are exact, and only they enter the figures.

    The voice does not tell where the words between meet: each gets its letters' share of the time, and ends
    at the quietest frame nearby.
    """
    words = re.findall(r"[\w']+", text.lower())
    first = int(np.flatnonzero(np.abs(samples) > SOUNDING)[0])
    power = np.add.reduceat(np.square(samples, dtype=float), np.arange(0, len(samples), FRAME))
    letters = np.cumsum([len(word) + 1 for word in words])
    edges = [first]
    for share in letters[:-1] / letters[-1]:
        guess = round((first + share * (len(samples) - first)) / FRAME)
        earliest = max(guess - REACH, edges[-1] // FRAME + 1)
        edges.append((earliest + int(power[earliest : guess + REACH + 1].argmin())) * FRAME)
    edges.append(len(samples))
    return [(word, edges[n] / RATE, edges[n + 1] / RATE) for n, word in enumerate(words)]


def made_up(folder: Path, count: int) -> list[Clip]:
    """The local voice with its randomness off, so that every run hears the same."""
    settings = load(Path("/dev/null")).settings
    ModelStore(settings.models).ensure(needed(settings))
    reader, clips = Reader(settings), []
    for number, text in enumerate(QUESTIONS[:count], 1):
        samples = np.pad(reader.read(text), (round(LEAD_S * RATE), 0))
        soundfile.write(path := folder / f"question-{number:02}.wav", samples, RATE)
        clips.append((path, word_times(text, samples)))
    return clips


def recorded(folder: Path) -> list[Clip]:
    script, fix = folder / "race.json", "See --help for its form."
    try:
        labels = msgspec.json.decode(script.read_bytes(), type=dict[str, Timed])
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {script}: {error}.", fix) from None
    if not labels:
        raise UsageError(f"{script} names no clip.", fix)
    for name, words in labels.items():
        if not (folder / name).is_file():
            raise UsageError(f"There is no file {folder / name}.", f"Correct its name in {script}.")
        if not words or not all(0 <= start < end for _, start, end in words):
            raise UsageError(f"In {script}, {name} needs words that each end after they start.", fix)
    return [(folder / name, words) for name, words in labels.items()]
