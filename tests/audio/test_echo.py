import numpy as np
import pytest
import soxr

from device.audio.aec.canceller import EchoCanceller
from device.audio.aec.reference import EchoReference, SampleClock
from tools.benchmarks.drift import TEXT, removed_db


def test_a_clock_finds_its_offset_through_jitter_and_a_dropout():
    rng, clock = np.random.default_rng(1), SampleClock(16_000)
    for block in range(6000):
        clock.observe(
            block * 320, 50 + block * 0.02 * 1.0002 + rng.exponential(0.002) + 0.04 * (block > 4000)
        )
    assert clock.offset == pytest.approx(50 + 0.024 + 0.04, abs=0.001)


def test_a_clock_waits_out_a_backlog_but_follows_lost_samples_at_once():
    clock = SampleClock(16_000)
    for block in range(200):  # the blocks of 0.6 s come in one burst
        clock.observe(block * 160, max(block * 0.01, 1.6 * (block >= 100)))
        assert clock.offset == pytest.approx(0, abs=0.001)
    for block in range(200, 230):
        clock.observe(block * 160, block * 0.01 + 0.1)
    assert clock.offset == pytest.approx(0.1)


def test_the_reference_keeps_its_place_through_dropouts_of_the_speaker():
    reference, clicks, heard = EchoReference(), [], []
    for block in range(300):
        now = block * 0.01
        if block % 50 < 30:  # the callbacks stall for 0.2 s in every 0.5 s
            click = block % 50 == 10
            clicks += [now] * click
            # After a stall, two more blocks refill the buffer at once.
            for _ in range(3 if block % 50 == 0 else 1):
                reference.add(np.full(480, 9000 * click, np.int16), 480, now, 0.02)
        taken = reference.take(block * 160, 160, now + 0.01)
        heard.append(np.zeros(160) if taken is None else taken)
    starts = np.flatnonzero(np.diff((np.concatenate(heard) > 4500).astype(int)) > 0) / 16_000
    assert starts == pytest.approx(clicks, abs=0.012)


@pytest.mark.parametrize("ppm", [0, 200, -200])
def test_echo_is_removed_while_the_cards_drift(spoken, ppm):
    reply = soxr.resample(spoken(TEXT), 16_000, 48_000)
    assert np.median(removed_db(reply, ppm, cycles=6)[-3:]) > 25


RATE, HALF = 16_000, 96_000


def ringing(seed, delay=900):
    """A loudspeaker's direct sound, and a room's tail 15 dB under it."""
    tail = np.random.default_rng(seed).normal(size=4000) * np.exp(-np.arange(4000) / 900)
    return np.r_[np.zeros(delay), 1, 0.18 * tail / np.linalg.norm(tail)]


def through(path, played):
    return np.fft.irfft(np.fft.rfft(played, 1 << 18) * np.fft.rfft(path, 1 << 18))[: len(played)]


def cancelled(heard, played, cancel=True):
    echo, heard = EchoCanceller(cancel), heard.round().astype(np.int16)
    blocks = range(0, len(heard), 640)
    return echo, np.concatenate(
        [echo.process(at, heard[at : at + 640], played[at : at + 640]) for at in blocks]
    )


def decibels(sound, rest):
    return 10 * np.log10(np.sum(np.square(sound, dtype=float)) / np.sum(np.square(rest, dtype=float)))


@pytest.fixture(scope="module")
def played(spoken):
    return np.resize(spoken(TEXT)[4800:-4800], 2 * HALF).astype(np.float32) / 3


def test_a_person_10_db_under_the_echo_comes_through_whole(spoken, played):
    echo, person = (
        through(ringing(1), played),
        spoken("Wait, tell me about the weather instead.").astype(float),
    )
    person *= echo.std() / person.std() / 10**0.5
    during = slice(HALF, HALF + len(person))
    echo[during] += person
    assert decibels(person, cancelled(echo, played)[1][during] - person) > 12


@pytest.mark.parametrize(
    ("path", "after_s"),
    [(ringing(1, 1733), 0.5), (ringing(1, 400), 0.5), (ringing(2), 3), (2 * ringing(1), 2)],
    ids=["a dropout", "lost input", "a moved speaker", "a turned knob"],
)
def test_it_follows_a_changed_echo_in_mid_sound(played, path, after_s):
    echo = np.r_[through(ringing(1), played)[:HALF], through(path, played)[HALF:]]
    later = slice(HALF + round(after_s * RATE), HALF + round((after_s + 2) * RATE))
    assert decibels(echo[later], cancelled(echo, played)[1][later]) > 20


def test_a_long_delay_is_found(played):
    echo = through(ringing(1, 7000), played)
    assert decibels(echo[HALF:], cancelled(echo, played)[1][HALF:]) > 25


@pytest.mark.parametrize("cancel", [True, False])
def test_with_no_echo_the_sound_is_left_as_it_is(spoken, played, cancel):
    person = np.resize(spoken("Wait, tell me about the weather instead."), len(played))
    assert np.array_equal(cancelled(person, played, cancel)[1], person)


def test_what_leaks_is_known_for_echo_and_a_person_is_not(spoken, played):
    echo, person = np.roll(played, 1500), np.resize(spoken("Wait, tell me about the weather."), len(played))
    for heard, leaks in ((echo, True), (person, False)):
        canceller = cancelled(heard, played, cancel=False)[0]
        ends = [end for end in range(2 * HALF - RATE, 2 * HALF, 512) if heard[end - 1536 : end].std() > 300]
        assert np.mean([canceller.leaks(end) == leaks for end in ends]) > 0.8
