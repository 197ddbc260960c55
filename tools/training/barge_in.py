"""Trains `device/hearing/barge_in.npz`.

python -m tools.training.barge_in DATA MINUTES
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from device.audio.convert import Floats
from device.hearing.barge_in import BANDS, HOP, LAYERS, MODEL, SIZE, features
from device.hearing.silero import FRAME
from device.messages.base import RATE
from tools.training.fitting import fit
from tools.training.sounds import (
    Corpus,
    at_level,
    convolve,
    equaliser,
    frame_powers,
    gain,
    pick,
    rng,
    room,
    stretched,
)

FRAMES, BATCH = 160, 32
COUNT = FRAMES * FRAME
UNLABELLED = -1
STOP_FROM, STOP_TO = -2, 8  # frames from the end of the word, in which it must be spotted
CHANNELS = 16


class Network(nn.Module):
    """A convolution over the bands, which serves high and low voices alike, and two recurrent layers."""

    def __init__(self) -> None:
        super().__init__()
        self.bands = nn.Sequential(
            *(nn.Conv1d(6, CHANNELS, 5, padding=2), nn.ReLU(), nn.MaxPool1d(2), nn.Flatten()),
            *(nn.Dropout(0.1), nn.Linear(CHANNELS * BANDS // 2, SIZE)),
        )
        self.progress, self.norm = nn.Linear(2, SIZE), nn.LayerNorm(SIZE)
        self.memory = nn.LSTM(SIZE, SIZE, LAYERS, batch_first=True)
        self.out = nn.Linear(SIZE, 2)
        self.out.bias.data[1] = -4

    def forward(self, rows: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        bands = self.bands(rows[..., :-2].reshape(-1, 6, BANDS)).reshape(rows.shape[0], -1, SIZE)
        mixed = self.norm(bands + self.progress(rows[..., -2:])).relu()
        hidden, states = self.memory(mixed, (state[:LAYERS], state[LAYERS:]))
        logits = self.out(hidden + mixed)
        return logits, torch.cat(states)


def _casually(word: Floats, may_cut: bool) -> Floats:
    """People say a word with a softer start, a shorter vowel and a weaker release than a synthesiser."""
    voice = frame_powers(np.convolve(word, np.hanning(8), "same").astype(np.float32), 160)
    weak, top = np.r_[True, voice < voice.max() / 50, True], int(voice.argmax())
    first, last = 160 * int(np.flatnonzero(weak[: top + 1])[-1]), 160 * (top + int(weak[top + 1 :].argmax()))
    onset, vowel, release = word[:first], word[first:last], word[last:]
    if (removed := int(len(vowel) * rng.uniform(0, 0.45))) and len(vowel) > 2400:
        at, fade = (len(vowel) - removed) // 2, np.linspace(0, 1, 320, dtype=np.float32)
        joint = vowel[at - 320 : at] * fade[::-1] + vowel[at + removed - 320 : at + removed] * fade
        vowel = np.concatenate([vowel[: at - 320], joint, vowel[at + removed :]])
    if may_cut:
        release = release[: rng.choice([500, 2400, 4000])] * gain(rng.uniform(-24, 0))
    return np.concatenate([onset * gain(rng.uniform(-18, 2)), vowel, release])


class Scenes:
    """Mixes people and noise into the saved residual echoes."""

    def __init__(self, data: Path) -> None:
        self._corpus = Corpus(data)
        self._echoes = [dict(np.load(path)) for path in sorted(data.glob("echoes/*.npz"))]
        self._rooms = [room(rng.uniform(0.15, 1.0), rng.uniform(-14, 6)) for _ in range(400)]
        self._noises = [self._corpus.noise(2 * COUNT) for _ in range(250)]

    def _people(self) -> tuple[Floats, Floats, list[tuple[int, int]]]:
        """The dry speech, the other sounds, and the first and last frame of each "stop"."""
        corpus, (speech, events), stops = self._corpus, np.zeros((2, COUNT), np.float32), []
        at = int(rng.integers(COUNT // 3)) if rng.random() < 0.88 else COUNT
        while at < COUNT - RATE // 2:
            kind = rng.choice(4, p=(0.3, 0.3, 0.28, 0.12))
            clips = (
                corpus.stops,
                corpus.others,
                [corpus.speech(int(rng.uniform(0.4, 2.5) * RATE))],
                corpus.events,
            )
            clip = pick(clips[kind])[: 3 * RATE]
            if kind < 2 and rng.random() < 0.85:
                clip = _casually(clip, may_cut=kind == 0 or rng.random() < 0.3)
            clip = at_level(stretched(clip, 0.2), rng.uniform(-34, -26))
            if kind == 0:
                stops.append((at // FRAME, (at + len(clip)) // FRAME))
            (events if kind == 3 else speech)[at : at + len(clip)] += clip[: COUNT - at]
            at += len(clip) + int(RATE * (rng.uniform(0.3, 1.6) if rng.random() < 0.8 else 0.01))
        return speech, events, stops

    def draw(self) -> tuple[Floats, Floats, Floats, Floats]:
        """For each frame: its features, its label for speech, the "stop" it may spot, and 1 if none."""
        saved = self._echoes[rng.integers(len(self._echoes))]
        first = 0 if rng.random() < 0.2 else rng.integers(len(saved["progress"]) - FRAMES)
        signals = saved["signals"][:, first * FRAME :][:, :COUNT].astype(np.float32)
        signals *= np.array([level := gain(rng.uniform(-8, 4)), level, gain(rng.uniform(-4, 4))])[:, None]
        signals *= rng.random() > 0.1  # it also listens before a reply and between rings
        speech, events, stops = self._people()
        response = pick(self._rooms) if rng.random() < 0.85 else np.ones(1, np.float32)
        response = np.convolve(response / np.sqrt(response @ response), equaliser(7))
        level = gain(rng.uniform(-13, 8))
        near = convolve(speech + events, response) * level
        signals[0] += rng.standard_normal(COUNT, np.float32) * 32768 * gain(rng.uniform(-90, -58))
        if rng.random() < 0.45:
            signals[0] += (
                pick(self._noises)[rng.integers(COUNT) :][:COUNT] * 1000 * level * gain(rng.uniform(-28, -4))
            )
        dry, masking = frame_powers(speech * level, FRAME), frame_powers(signals[0], FRAME)
        talking = np.where(np.convolve(dry > dry.max() / 3000, np.ones(8))[:FRAMES] > 0, UNLABELLED, 0)
        talking[(dry > dry.max() / 100) & (dry > masking / 6)] = 1
        windows, no_stop = np.zeros(FRAMES), np.ones(FRAMES)
        for number, (start, end) in enumerate(stops, 1):
            no_stop[(start + 2 * end) // 3 - 1 : end + 2 * STOP_TO] = 0
            if end + STOP_TO // 2 < FRAMES and dry[start:end].sum() > masking[start:end].sum() / 4:
                windows[end + STOP_FROM : end + STOP_TO] = number
        signals[0] += near
        signals *= np.array([level := gain(rng.uniform(-8, 8)), level, 1], np.float32)[:, None]
        rows = features(np.pad(signals, ((0, 0), (HOP, 0))), saved["progress"][first : first + FRAMES])
        return rows, talking.astype(np.float32), windows.astype(np.float32), no_stop.astype(np.float32)


def main() -> None:
    data = Path(sys.argv[1])
    scenes, model = Scenes(data), Network()
    state = torch.zeros(2 * LAYERS, BATCH, SIZE)
    recent = [scenes.draw() for _ in range(20 * BATCH)]

    def losses() -> Tensor:
        nonlocal state
        for _ in range(BATCH // 4):  # mixing costs more than learning, so each scene is seen four times
            recent[rng.integers(len(recent))] = scenes.draw()
        batch = [recent[index] for index in rng.choice(len(recent), BATCH, replace=False)]
        rows, talking, windows, no_stop = (
            torch.from_numpy(np.array(part)) for part in zip(*batch, strict=True)
        )
        # Half go on from another scene's state, so that it holds up through a long reply.
        logits, state = model(rows, state.detach() * (torch.rand(1, BATCH, 1) < 0.5))
        speech, stop = logits.unbind(2)
        missed = (softplus(-speech) * (talking == 1)).mean()
        imagined = (softplus(speech) * (talking == 0)).mean() + 0.03 * softplus(
            speech - 30 * talking.abs()
        ).amax(1).mean()
        spotted = torch.cat(
            [(stop - 60 * (windows != n)).amax(1)[(windows == n).any(1)] for n in range(1, 5)]
        )
        false_stop = softplus(stop - 60 * (1 - no_stop))
        return torch.stack(
            [
                2 * missed,
                2 * imagined,
                0.8 * softplus(-spotted).mean(),
                1.0 * false_stop.amax(1).mean() + false_stop.mean(),
            ]
        )

    fit(model, losses, 3e-3, float(sys.argv[2]), data / "barge_in.pt")
    np.savez(MODEL, **{name: weight.half().numpy() for name, weight in model.state_dict().items()})


if __name__ == "__main__":
    main()
