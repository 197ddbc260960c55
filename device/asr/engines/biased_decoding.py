"""Decodes freely, and if that gives no command, looks for a known sentence that is nearly as likely."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from math import inf

import numpy as np
from numpy.typing import NDArray

from device.asr.engines.moonshine import (
    END,
    FIRST_SPECIAL,
    DecoderStep,
    EncodedClip,
    Hypothesis,
    Moonshine,
    letters,
)

MARGIN_PER_NAT = 5.0  # of the free text's own cost, at most: one that was heard clearly is left alone
LONGEST_S = 6.0
NOISE_CONFIDENCE = 0.3  # under this, any short sentence fits as well as the free text
BEAM = 16  # hypotheses followed at once
MOST_ROUNDS = 20
MOST_TOKENS, MOST_BRANCHES = 1000, 100  # looked at, and followed up, after each hypothesis
DEPTH_BONUS = 1.0  # nats for each letter, so that hypotheses that have got further can compete

Candidates = dict[str, float]  # lower-case words, and the nats by which they may be less likely


@dataclass(frozen=True)
class Decoded:
    """The result of a decode."""

    text: str
    confidence: float  # the geometric mean of the tokens' probabilities
    guided: bool = False


def decode(
    model: Moonshine,
    samples: NDArray[np.float32],
    candidates_for: Callable[[str], Candidates],
    opening: str = "",
) -> Iterator[Decoded | None]:
    """Yields None wherever the work may be dropped, and the result last.

    `opening` is what the samples are known to begin with, such as the wake word. The text leaves it out.
    """
    clip = model.encode(samples)
    clip.begin_with(opening)
    steps: dict[tuple[int, ...], DecoderStep] = {}
    yield None
    for best in clip.beam(steps):  # noqa: B007 - the last one is the whole text
        yield None
    text, confidence = clip.text(best.tokens).strip(), clip.confidence(best)
    free = text
    worth_it = clip.seconds <= LONGEST_S and confidence >= NOISE_CONFIDENCE
    if worth_it and (candidates := candidates_for(text)):
        limits = {c: best.cost + min(margin, MARGIN_PER_NAT * best.cost) for c, margin in candidates.items()}
        for found in _search(clip, steps, limits):
            if found:  # two decodes agree on the sound, so it is no more doubtful than the first
                text = clip.text(found.tokens).strip()
                confidence = max(confidence, clip.confidence(found))
            yield None
    yield Decoded(text, confidence, guided=text != free)


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[a-z%]+|\d+(?:\.\d+|:\d*)?", re.sub("['’]", "", text.lower())))


class _Spellings:
    """Which tokens keep a hypothesis on the way to a candidate, within that candidate's limit."""

    def __init__(self, clip: EncodedClip, limits: Candidates) -> None:
        self._clip, self._limits = clip, limits
        self._reach: dict[str, float] = {}  # the most that each start of a candidate may cost
        for text, limit in sorted(limits.items(), key=lambda item: -item[1]):
            for size in range(len(text) + 1, -1, -1):
                if (start := f"{text} "[:size]) in self._reach:
                    break
                self._reach[start] = limit
        self._starts = {letters(start.encode()) for start in self._reach}

    def after(self, step: DecoderStep, words: str) -> Iterator[tuple[Hypothesis, str]]:
        """Each longer hypothesis with its plain words, likeliest first."""
        within = np.flatnonzero(step.costs[:FIRST_SPECIAL] <= self._reach[words] - step.after.cost)
        so_far = letters(words.encode())
        for token in within[np.argsort(step.costs[within])[:MOST_TOKENS]].tolist():
            if token != END and so_far + letters(self._clip.pieces[token]) not in self._starts:
                continue
            longer = step.take(token)
            text = self._clip.text(longer.tokens)
            words = _plain(text) + " " * bool(re.search(r"[a-z%][^a-z%\d'’]+$|\d[ ,?!-]$", text.lower()))
            limit = self._limits.get(words.strip(), -1) if token == END else self._reach.get(words, -1)
            if longer.cost <= limit:
                yield longer, words


def _search(
    clip: EncodedClip, known: dict[tuple[int, ...], DecoderStep], limits: Candidates
) -> Iterator[Hypothesis | None]:
    """A beam over the tokens that spell a candidate. Yields None at each round, then the likeliest."""
    spellings, found = _Spellings(clip, limits), Hypothesis((), inf, {})
    beam = [(clip.opening, "")]
    cheapest: dict[tuple[str, bool], float] = {}  # other capitals and marks are not worth a place
    for _ in range(MOST_ROUNDS):
        new = [hypothesis for hypothesis, _ in beam if hypothesis.tokens not in known]
        steps = known | {step.after.tokens: step for step in (clip.steps(new) if new else ())}
        branches = [
            (longer.cost - DEPTH_BONUS * len(further.strip()), longer, further)
            for hypothesis, words in beam
            for longer, further in islice(spellings.after(steps[hypothesis.tokens], words), MOST_BRANCHES)
        ]
        ended = [hypothesis for _, hypothesis, _ in branches if hypothesis.tokens[-1] == END]
        found, beam = min([found, *ended], key=lambda hypothesis: hypothesis.cost), []
        for _, hypothesis, words in sorted(branches, key=lambda branch: branch[0]):
            key = words, clip.text(hypothesis.tokens).endswith(("'", "’"))
            is_open = hypothesis.tokens[-1] != END and hypothesis.cost < min(
                found.cost, cheapest.get(key, inf)
            )
            if is_open and len(beam) < BEAM:
                cheapest[key] = hypothesis.cost
                beam.append((hypothesis, words))
        if not beam:
            break
        yield None
    yield found if found.tokens else None
