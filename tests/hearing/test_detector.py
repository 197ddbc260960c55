import numpy as np
import pytest

from device.hearing.detector import SpeechDetector, speech_span
from device.hearing.silero import Silero
from device.messages.listening import Quiet, Voiced
from device.settings.schema import VadSettings
from device.system.models.store import ModelStore
from device.system.workers.onnx import open_session


@pytest.fixture
def vad(defaults):
    return Silero(ModelStore(defaults.models).path("silero-vad"))


def feed(detector, samples):
    frames = np.asarray(samples[: len(samples) // 512 * 512], np.int16).reshape(-1, 512)
    return [event for frame in frames if (event := detector.feed(frame))]


def voiced(events):
    return [event for event in events if isinstance(event, Voiced)]


def wake(detector):
    woke = detector.wake()
    detector.focus.engaged = True
    return woke


def noise(samples, level=30):
    return np.random.default_rng(1).normal(0, level, samples)


class Counting:
    def __init__(self, vad):
        self.vad, self.calls, self.reset_after = vad, 0, []

    def __call__(self, frame):
        self.calls += 1
        return self.vad(frame)

    def reset(self):
        self.reset_after.append(self.calls)
        self.vad.reset()


def test_silero_on_numpy_scores_as_onnxruntime_does(vad, spoken, defaults):
    clip = spoken(1, "What is the capital of France?", 1)
    sound = (clip + noise(len(clip))).astype(np.float32)[: len(clip) // 512 * 512]
    session = open_session(ModelStore(defaults.models).path("silero-vad") / "silero_vad.onnx")
    state, padded, expected = np.zeros((2, 1, 128), np.float32), np.pad(sound, (64, 0)) / 32768, []
    for at in range(0, len(sound), 512):
        inputs = {"input": padded[None, at : at + 576], "state": state, "sr": np.array(16_000)}
        probability, state = session.run(None, inputs)
        expected.append(probability.item())
    assert min(expected) < 0.1 < 0.9 < max(expected)
    assert [vad(frame) for frame in sound.reshape(-1, 512)] == pytest.approx(expected, abs=1e-4)


def test_the_edges_of_speech_are_found_to_within_a_frame_or_two(vad, spoken):
    clip = spoken(1, "What is the capital of France?", 1)
    audible = np.flatnonzero(np.abs(clip) > 300)
    start, end = speech_span(vad, VadSettings(), (clip + noise(len(clip))).astype(np.int16))
    assert -1600 < start - audible[0] < 1600
    assert -2400 < end - audible[-1] < 800


def test_noise_and_clicks_are_not_speech(vad):
    sound = noise(160_000, 300)
    sound[::16_000] = 30_000
    assert speech_span(vad, VadSettings(), sound.astype(np.int16)) is None


def test_quiet_frames_stop_coming_some_seconds_after_speech(vad, spoken):
    events = feed(SpeechDetector(vad, VadSettings()), spoken("Hello there.", 20))
    assert 4000 < max(event.silent_ms for event in events if isinstance(event, Quiet)) < 5500


@pytest.mark.parametrize("gate", [True, False])
def test_the_gate_saves_work_but_not_at_the_cost_of_quiet_speech(vad, spoken, gate):
    counting, clip = Counting(vad), spoken(30, "What time is it?") / 16
    events = feed(SpeechDetector(counting, VadSettings(energy_gate=gate)), clip + noise(len(clip), 50))
    assert len(voiced(events)) > 12 and voiced(events)[0].start < 30.5 * 16_000
    assert (counting.calls < len(clip) / 512 / 4) if gate else (counting.calls == len(clip) // 512)


def test_a_reset_waits_for_the_end_of_speech(vad, spoken):
    counting, clip = Counting(vad), spoken("I would like a large cup of warm lemonade now.", 1)
    detector = SpeechDetector(counting, VadSettings(quiet_reset_s=0))
    feed(detector, clip[:16_384])
    assert detector.speaking
    detector.request_reset()
    events = feed(detector, clip[16_384:])
    assert detector.resets == 1 and counting.reset_after[0] * 512 >= voiced(events)[-1].end


@pytest.mark.parametrize(("period", "resets"), [(0, 0), (2, 4)])
def test_the_state_is_also_reset_in_quiet(vad, period, resets):
    counting = Counting(vad)
    feed(SpeechDetector(counting, VadSettings(quiet_reset_s=period, energy_gate=False)), noise(9 * 16_000))
    assert len(counting.reset_after) == resets


@pytest.mark.parametrize("television", [True, False])
def test_once_woken_it_ignores_softer_talk_only_if_there_was_some_before(vad, spoken, television):
    talk = (
        spoken("The weather will stay dry in the north, and rain is on its way to the southern coast.") // 4
    )
    detector = SpeechDetector(vad, VadSettings())
    feed(detector, talk if television else noise(len(talk)))
    before = detector.position
    feed(detector, spoken("Hello computer.")[:-2000])
    assert abs((woke := wake(detector)).start - before - 3200) < 4800 and woke.background_talk == television
    assert voiced(feed(detector, spoken("What time is it?", 0.3)))
    assert bool(voiced(feed(detector, talk))) != television
    detector.focus.engaged = False
    assert voiced(feed(detector, talk))


def test_the_person_who_wakes_it_may_have_been_talking_already(vad, spoken):
    detector = SpeechDetector(vad, VadSettings())
    feed(detector, spoken("Hold on a moment, I will find out how long the soup needs."))
    feed(detector, spoken("Hello computer.")[:-2000])
    assert not wake(detector).background_talk
    assert voiced(feed(detector, spoken("Ten minutes.") // 2))


def test_a_bang_in_softer_talk_does_not_make_it_the_persons(vad, spoken):
    talk = spoken("The weather will stay dry in the north, and rain is on its way to the southern coast.")
    detector = SpeechDetector(vad, VadSettings())
    feed(detector, np.concatenate([talk[:32_000] // 5, talk[32_000:36_000], talk[36_000:] // 5]))
    feed(detector, spoken("Hello computer.")[:-2000])
    wake(detector)
    assert voiced(feed(detector, spoken("What time is it?", 0.3)))
    assert not voiced(feed(detector, talk // 5))


@pytest.mark.parametrize(
    ("ago_s", "engaged", "background_talk"), [(30, False, True), (70, False, False), (1, True, False)]
)
def test_long_talk_as_loud_as_the_person_crowds_the_room_for_a_minute(
    vad, spoken, ago_s, engaged, background_talk
):
    talk = spoken("The weather will stay dry in the north, and rain is on its way to the southern coast.")
    detector = SpeechDetector(vad, VadSettings())
    detector.focus.engaged = engaged  # then it was said to the device, or by it
    feed(detector, np.tile(talk, 2))
    detector.focus.engaged = False
    feed(detector, spoken(ago_s, "Hello computer.")[:-2000])
    assert wake(detector).background_talk == background_talk


def reverberant(clip, rt60=0.6):
    tail = noise(16_000, 1) * 10 ** (-3 * np.arange(16_000) / 16_000 / rt60)
    path = np.r_[1, tail / np.linalg.norm(tail)]
    return np.fft.irfft(np.fft.rfft(clip, 1 << 17) * np.fft.rfft(path, 1 << 17))[: len(clip)] / 4


def test_a_rooms_tail_is_not_speech(vad, spoken):
    late = []
    for text in ("What is the capital of Peru?", "Tell me about the weather today.", "Play something slow."):
        clip = spoken(0.5, text, 1)
        dry, wet = (
            speech_span(vad, VadSettings(), one.astype(np.int16))[1] for one in (clip, reverberant(clip))
        )
        late.append((wet - dry) / 16)
    assert min(late) > -200 and np.median(late) < 60


def test_over_an_echo_only_near_end_speech_counts(vad, spoken):
    frames = spoken("What is the capital of France?")[:24_576].reshape(-1, 512)
    for near, heard in ((0.05, False), (0.9, True)):
        detector = SpeechDetector(vad, VadSettings())
        assert bool(voiced([detector.feed(frame, near) for frame in frames])) == heard
