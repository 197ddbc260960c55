import threading
from types import SimpleNamespace

import numpy as np
import pytest
import soxr

from device.audio.aec.reference import EchoReference
from device.audio.capture import Capture
from device.audio.card import CardFormat
from device.audio.limiter import Limiter
from device.audio.mixer import Mixer
from device.audio.stream_buffer import StreamBuffer
from device.messages.errors import Cancelled
from device.settings.schema import AudioSettings

RATE, BLOCK = 48_000, 480


def tones(seconds, pitches=(200, 300), peak=10_000, rate=RATE):
    time = np.arange(round(seconds * rate))[:, None] / rate
    return (peak * np.sin(2 * np.pi * time * pitches)).astype(np.int16)


def playing(samples, rate=RATE, live=False, bus="media"):
    mixer = Mixer(lambda _: None, EchoReference())
    buffer = StreamBuffer(lambda: mixer.rate, rate, samples.shape[1], 0.1, 30, live)
    getattr(mixer, bus).source = buffer
    data = samples.tobytes()
    for at in range(0, len(data), 4099):  # a pipe may cut a frame in two
        buffer.write(data[at : at + 4099])
    buffer.end()
    return mixer, buffer


def run(mixer, seconds, channels=2):
    blocks = [mixer.render(BLOCK, 0.02, channels) for _ in range(round(seconds * 100))]
    return np.frombuffer(b"".join(blocks), np.int16).reshape(-1, channels).astype(int)


def pitches(channel):
    spectrum = np.abs(np.fft.rfft(channel[:RATE]))
    return np.flatnonzero(spectrum > spectrum.max() / 30).tolist()


@pytest.mark.parametrize("rate", [8000, 44_100, 48_000])
def test_stereo_stays_apart_and_keeps_its_pitch_and_length(rate):
    mixer, buffer = playing(tones(1.5, rate=rate), rate)
    out = run(mixer, 2)
    assert (pitches(out[4800:, 0]), pitches(out[4800:, 1])) == ([200], [300])
    assert abs(np.flatnonzero(out[:, 0])[-1] / RATE - 1.5) < 0.01 and not buffer.underruns


@pytest.mark.parametrize(("channels", "stereo"), [(1, True), (2, False)])
def test_a_mono_card_or_a_single_loudspeaker_gets_both_sides(channels, stereo):
    mixer, _ = playing(tones(1.2))
    mixer.stereo = stereo
    assert pitches(run(mixer, 1.1, channels)[4800:, 0]) == [200, 300]


def test_a_call_and_a_reply_are_summed_into_both_channels():
    mixer, _ = playing(tones(1.2, (500,), rate=8000), 8000, bus="call")
    track = mixer.track()
    track.write(tones(1.2, (700,)).tobytes(), RATE)
    mixer.voice.play(track, 1)
    out = run(mixer, 1.1)[4800:]
    assert pitches(out[:, 0]) == pitches(out[:, 1]) == [500, 700]


def test_ducking_is_quick_the_return_is_slow_and_neither_clicks():
    mixer, _ = playing(tones(5))
    parts = [run(mixer, 0.5)]
    mixer.media.focus = "ducked"
    parts += [run(mixer, 0.1), run(mixer, 0.5)]
    mixer.media.focus = "full"
    parts += [run(mixer, 0.2), run(mixer, 1)]
    assert [part.max() for part in parts[2:]] == pytest.approx([1000, 3200, 10_000], rel=0.1)
    assert np.abs(np.diff(np.concatenate(parts), axis=0)).max() < 450


@pytest.mark.parametrize(("live", "left_s"), [(False, 2.9), (True, 1.0)])
def test_a_pause_keeps_the_place_unless_the_sound_is_live(live, left_s):
    mixer, buffer = playing(tones(3), live=live)
    mixer.media.focus = "paused"
    assert not run(mixer, 2)[4800:].any()
    assert buffer.buffered_s == pytest.approx(left_s, abs=0.05)


def test_an_underrun_fades_and_gathers_again():
    mixer = Mixer(lambda _: None, EchoReference())
    mixer.media.source = buffer = StreamBuffer(lambda: RATE, RATE, 2, 0.3, 5)
    buffer.write(tones(0.5).tobytes())
    first = run(mixer, 0.7)
    buffer.write(tones(0.1).tobytes())
    assert buffer.underruns == 1 and not run(mixer, 0.2).any()
    assert np.abs(np.diff(first, axis=0)).max() < 450


def test_a_full_buffer_holds_its_writer_until_it_is_closed():
    buffer, full = StreamBuffer(lambda: RATE, RATE, 2, 0.1, 0.5), threading.Event()

    def write():
        with pytest.raises(Cancelled):
            while True:
                buffer.write(tones(0.1).tobytes())
                if buffer.buffered_s >= 0.5:
                    full.set()

    (writer := threading.Thread(target=write)).start()
    assert full.wait(30) and buffer.buffered_s < 0.7
    buffer.close()
    writer.join()


def test_the_limiter_holds_its_ceiling_without_harmonics_and_lets_go():
    limiter, loud = Limiter(-6), tones(2, (440, 440), 30_000).astype(np.float32) * 2
    soft = tones(2, (440, 440), 5000).astype(np.float32)
    blocks = np.concatenate([soft[:777], loud, soft])[: 4 * RATE].reshape(-1, BLOCK, 2)
    out = np.concatenate([limiter.process(block, RATE) for block in blocks])
    assert 16_000 < np.abs(out).max() <= 16_423
    spectrum = np.abs(np.fft.rfft(out[RATE : 2 * RATE, 0])) ** 2
    assert spectrum.sum() - spectrum[440] < spectrum[440] * 0.01**2
    assert np.array_equal(out[-BLOCK:], blocks[-1])


def test_the_echo_of_two_loudspeakers_with_paths_of_their_own_is_cancelled(monkeypatch):
    rng, clock = np.random.default_rng(1), [0.0]
    monkeypatch.setattr("device.audio.mixer.time", SimpleNamespace(monotonic=lambda: clock[0]))
    common, left, right = (soxr.resample(rng.normal(0, 1500, 60_000), 12_000, RATE) for _ in range(3))
    mixer = Mixer(lambda _: None, reference := EchoReference())
    mixer.media.source = buffer = StreamBuffer(lambda: RATE, RATE, 2, 0, 30)
    buffer.write(np.column_stack([common + left / 2, common + right / 2]).astype(np.int16).tobytes())
    capture, played = Capture(AudioSettings(), reference), np.zeros((4000, 2))
    for _ in range(450):
        played = np.concatenate([played, run(mixer, 0.01)])[-4000:]
        echo = 0.5 * played[-2400:-1920, 0] - 0.3 * played[-2430:-1950, 1]
        clock[0] += 0.01
        capture.add(echo.astype(np.int16).tobytes(), CardFormat(RATE, 1), clock[0], 0)
    left_over = capture.ring.read(capture.ring.end - 8000, capture.ring.end)
    assert left_over.std() < echo.std() / 15


def test_only_tones_play_until_a_voice_or_music_joins_a_bell_and_again_once_its_echo_is_over():
    mixer, music = playing(tones(0.5))
    mixer.media.source, bell, seen = None, mixer.track(), []
    bell.open_with_tone(tones(2, (1000,)).tobytes(), RATE)
    bell.write(tones(0.5, (200,)).tobytes(), RATE)
    bell.end()
    bell.finish()
    mixer.alert.play(bell, 1)
    for seconds in (1.9, 0.2, 1.5, 0.6):
        run(mixer, seconds)
        seen.append(mixer.only_tones)
    assert seen == [True, False, False, True]

    (bell := mixer.track()).open_with_tone(tones(2, (1000,)).tobytes(), RATE)
    mixer.alert.play(bell, 2)
    mixer.media.source = music
    run(mixer, 0.2)
    assert not mixer.only_tones
