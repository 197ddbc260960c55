import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device.tts.base import AudioChunk
from device.tts.crossfade import Crossfader
from tests.tts.support import pcm

RATE = 8000


def piece(*runs):
    """Each run is a level and a length in ms."""
    return np.concatenate([np.full(8 * ms, level, np.int16) for level, ms in runs]).tobytes()


def joined(crossfade_ms, pieces, size=1 << 20):
    crossfaders, out = Crossfader(crossfade_ms), b""
    for text, data in pieces:
        out += pcm(
            crossfaders.join(
                text, (AudioChunk(data[at : at + size], RATE) for at in range(0, len(data), size))
            )
        )
    return np.frombuffer(out, np.int16)


@pytest.mark.parametrize("padding_ms", [0, 700])
@pytest.mark.parametrize(("text", "least", "most"), [("One.", 250, 260), ("好，", 120, 130), ("and", 0, 70)])
def test_the_pause_follows_the_punctuation_not_the_engine(text, least, most, padding_ms):
    padded = piece((0, padding_ms), (5000, 100), (0, padding_ms))
    loud = np.flatnonzero(joined(50, [(text, padded), ("two", padded)]) == 5000)
    assert loud[0] <= 80 and least <= np.diff(loud).max() // 8 <= most


def test_one_pieces_decay_fades_into_the_next_ones_breath():
    out = joined(100, [("a", piece((5000, 10), (100, 500))), ("b", piece((-100, 500), (5000, 10)))])
    seam = out[160:960]
    assert (seam[0], seam[-1]) == (100, -100) and set(np.diff(seam)) == {0, -1}


def test_sound_is_passed_on_before_the_next_chunk_is_asked_for():
    chunks = iter([AudioChunk(piece((0, 300), (5000, 5)), RATE), AudioChunk(piece((5000, 5)), RATE)])
    assert next(Crossfader(200).join("One.", chunks)).pcm == piece((0, 10), (5000, 5))
    assert next(chunks)


RUNS = st.lists(st.tuples(st.sampled_from([0, 60, 200, -9000]), st.integers(1, 300)), min_size=1, max_size=5)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(RUNS, min_size=1, max_size=3), st.integers(0, 200), st.integers(20, 2000))
def test_no_sound_is_lost_and_chunking_does_not_matter(runs, crossfade_ms, samples):
    pieces = [("Go.", piece(*one)) for one in runs]
    out, given = (
        joined(crossfade_ms, pieces, 2 * samples),
        np.frombuffer(pcm(AudioChunk(p, 0) for _, p in pieces), np.int16),
    )
    assert np.array_equal(out[np.abs(out) > 120], given[np.abs(given) > 120])
    assert np.array_equal(out, joined(crossfade_ms, pieces))
