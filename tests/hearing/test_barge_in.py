"""The canceller, the network and the detector together, on a distorting loudspeaker in a ringing room."""

import numpy as np
import pytest
import soundfile
import soxr

from device.audio import tones
from device.audio.aec.reference import EchoReference
from device.audio.capture import Capture
from device.audio.card import CardFormat
from device.hearing.barge_in import StopSpotter
from device.hearing.capture_thread import CaptureThread
from device.hearing.silero import FRAME
from device.messages.attention import StopWord
from device.messages.listening import Voiced
from tests.audio.test_echo import ringing, through
from tests.hearing.test_detector import reverberant

RATE, AT = 16_000, 6 * 16_000
REPLY = (
    "Get off at the last stop. Stop. That is what the driver will say, and then the bus will stop for good."
)
MISHEARD = "Start with a pot of stock, and drop the pasta in."


def at_level(sound, rms):
    return sound * (rms / sound[np.abs(sound) > np.abs(sound).max() / 30].std())


def events(defaults, played, said=None, moved_at=None, moved_by=-1500, only_tones=False):
    """The echo is 10 dB over the person, who speaks after six seconds."""
    played = at_level(np.resize(played, AT + 3 * RATE).astype(float), 1800)
    heard = through(ringing(1), 12_000 * np.tanh(played / 12_000))
    if moved_at:
        heard[moved_at:] = np.roll(heard, moved_by)[moved_at:]  # by default, ahead of the reference
    heard += np.random.default_rng(1).normal(0, 10, len(heard))
    if said is not None:
        wet = at_level(reverberant(np.pad(said, (0, RATE // 2))), 570)
        heard[AT : AT + len(wet)] += wet[: 3 * RATE]
    reference, found = EchoReference(), []
    reference.open(RATE)
    capture = Capture(defaults.audio, reference)
    ears = CaptureThread(defaults, capture, lambda _: False, found.append, only_tones=lambda: only_tones)
    for at in range(0, len(heard), 160):
        reference.add(played[at : at + 160].astype(np.int16), 160, at / RATE, 0.02)
        capture.add(
            heard[at : at + 160].astype(np.int16).tobytes(), CardFormat(RATE, 1), (at + 160) / RATE, 0.0
        )
        ears.catch_up()
    return [event for event in found if isinstance(event, StopWord | Voiced)]


def stops(found):
    return [event for event in found if isinstance(event, StopWord)]


@pytest.fixture
def bell():
    return soxr.resample(np.frombuffer(tones.bell(), np.int16), tones.RATE, RATE)


@pytest.fixture(params=["reply", "bell"])
def played(request, spoken, bell):
    return spoken(REPLY) if request.param == "reply" else bell


def test_its_own_sound_is_neither_speech_nor_stop(defaults, played):
    assert events(defaults, played) == []


@pytest.mark.parametrize("before_ms", [-150, 0, 300, 2000, 3000])
def test_its_own_stop_does_not_count_when_the_echo_has_moved_out_of_reach(defaults, spoken, before_ms):
    first = np.pad(spoken("The harbour was quiet that morning, and the boats lay still."), (0, RATE))
    played = np.concatenate([first, spoken("Stop!"), np.zeros(AT)])
    assert not stops(events(defaults, played, moved_at=len(first) - 16 * before_ms))


@pytest.mark.parametrize("moved_at_s", [0.4, 0.8, 1.2])
def test_no_word_of_its_own_passes_for_stop_after_a_dropout(defaults, read_aloud, moved_at_s):
    played = np.pad(read_aloud(MISHEARD), (0, 9 * RATE))
    assert not stops(events(defaults, played, moved_at=int(moved_at_s * RATE)))


@pytest.mark.parametrize("moved_at", [RATE * 2 // 5, 2 * RATE])
def test_an_echo_that_has_just_moved_is_not_taken_for_a_person(defaults, read_aloud, moved_at):
    played = np.pad(read_aloud(MISHEARD), (0, 9 * RATE))
    found = events(defaults, played, moved_at=moved_at)
    assert not [event for event in found if isinstance(event, Voiced) and event.end < moved_at + 2 * RATE]


def test_stop_is_heard_again_once_the_echo_is_found(defaults, spoken):
    assert stops(events(defaults, spoken(REPLY), spoken("Stop!"), moved_at=2 * RATE, moved_by=800))


@pytest.mark.parametrize("moved_by", [90, 330, -1500])
def test_stop_is_heard_over_a_bell_whose_echo_has_just_moved(defaults, bell, spoken, moved_by):
    dropout = {"moved_at": AT - RATE // 8, "moved_by": moved_by, "only_tones": True}
    assert not stops(events(defaults, bell, **dropout))
    assert stops(events(defaults, bell, spoken("Stop!"), **dropout))


def test_no_frame_waits_for_a_further_block_and_the_echo_is_still_cancelled(defaults, spoken):
    played = np.pad(spoken(REPLY)[3200 : 4 * RATE], (RATE, 2 * RATE)) // 4
    heard = through(ringing(1), played).astype(np.int16)
    reference, waiting = EchoReference(), []
    reference.open(RATE)
    ears = CaptureThread(defaults, capture := Capture(defaults.audio, reference), lambda _: False, [].append)
    for end in range(FRAME, len(heard), FRAME):
        sound = played[end - FRAME : end]
        reference.add(sound if sound.any() else None, FRAME, (end - FRAME) / RATE, 0.02)
        capture.add(heard[end - FRAME : end].tobytes(), CardFormat(RATE, 1), end / RATE, 0.0)
        ears.catch_up()
        waiting.append(end - ears.detector.position)
    assert waiting[0] == waiting[-1] == 0 and max(waiting) == 8 * RATE // 1000
    assert capture.ring.read(3 * RATE, 4 * RATE).std() < heard[3 * RATE : 4 * RATE].std() / 10


def test_stop_is_heard_under_the_echo(defaults, played, spoken):
    assert AT < stops(events(defaults, played, spoken("Stop!")))[-1].position < AT + 1.5 * RATE


@pytest.mark.parametrize(("rms", "counts"), [(600, False), (3000, True)])
def test_a_stop_that_is_as_soft_as_the_background_talk_does_not_count(defaults, spoken, rms, counts):
    found = []
    ears = CaptureThread(defaults, capture := Capture(defaults.audio, EchoReference()), bool, found.append)

    def hear(sound):
        capture.add(sound.astype(np.int16).tobytes(), CardFormat(RATE, 1), 0.0, 0.0)
        ears.catch_up()

    hear(np.concatenate([at_level(spoken(MISHEARD, MISHEARD), 600), at_level(spoken("Alexa."), 3000)]))
    ears.detector.wake()
    ears.stoppable = ears.detector.focus.engaged = True
    hear(at_level(spoken(1, "Stop!", 1), rms))
    assert bool(stops(found)) == counts


def test_other_words_are_speech_but_no_stop(defaults, played, spoken):
    found = events(defaults, played, spoken("What time is it?"))
    assert len(found) > 10 and not stops(found) and found[0].end < AT + 0.8 * RATE


def test_most_real_people_are_heard(defaults, spoken, recorded):
    clips = [soundfile.read(path)[0] for path in sorted(recorded.glob("words-en/stop-*"))[:16:2]]
    assert sum(bool(stops(events(defaults, spoken(REPLY), clip))) for clip in clips) >= 6


@pytest.mark.parametrize(
    ("frames", "alone"),
    [
        ("..........sssssssssL..........", [True]),
        ("..........sssssssssS..........", [False, True]),
        ("..........sssssssssP..........", [True]),
        ("..........nnnnnnsnnP..........", []),  # a noise that the VAD does not take for speech
        ("..........nnnnnnsnnL..........", [True]),
        ("..........sssssssssLsssssssssssssssssssssssss..........", []),
        ("..........sssssssssSsssssssssssssssssssssssss..........", [False]),
        ("ssssssssssssssssssssssssssssssssssssssssssssssL..........", []),
        ("sssssssssL..ssssssssssssssssssL..ssssssssssssssssssL..........", [True]),
    ],
)
def test_a_likely_stop_counts_alone_and_a_sure_one_anywhere(frames, alone):
    spotter, scores = StopSpotter(), {"P": 0.4, "L": 0.8, "S": 0.99}
    found = [
        spotter.feed(512 * n, scores.get(kind, 0), kind != ".", kind == "s")
        for n, kind in enumerate(frames, 1)
    ]
    assert [word.alone for word in found if word] == alone
