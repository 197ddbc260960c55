import pytest

from device.messages.base import CardLost
from device.messages.errors import Fault
from device.messages.listening import (
    Flush,
    KeepListening,
    Listen,
    NotHeard,
    Onset,
    Phrase,
    Refresh,
    Shape,
    Trust,
)
from device.messages.replying import (
    Acknowledge,
    Apologise,
    Drop,
    Failed,
    Outcome,
    Part,
    Pause,
    Permit,
    Played,
    Reached,
    Release,
    Report,
    Sounded,
    Stage,
    Starved,
    Think,
    WantsToAct,
)
from tests.support.scene import Scene


def test_thinks_at_the_first_pause_but_speaks_only_when_the_turn_is_over():
    scene = Scene()
    scene.say(Shape.UNSURE)
    assert len(scene.all(Flush)) == len(scene.all(Think)) == 1
    scene.pause(544)
    assert not scene.all(Release)
    scene.pause(64)
    assert scene.all(Release) == [Release(scene.last(Think).reply)]


@pytest.mark.parametrize("patience", ["quick", "normal", "patient"])
@pytest.mark.parametrize("shape", list(Shape))
def test_a_300_ms_pause_ends_nothing(patience, shape):
    scene = Scene(f"turn.patience={patience}")
    scene.say(shape)
    scene.pause(160)
    scene.speak(500)
    assert not scene.all(Release)
    assert len(scene.all(Listen)) == len(scene.all(KeepListening)) == 1


def waited_ms(shape, *settings, **facts):
    scene = Scene(*settings)
    scene.say(shape)
    while not scene.all(Release):
        scene.pause(32, **facts)
    return (scene.position - scene.speech_end) // 16


def test_the_wait_follows_the_words_and_the_patience():
    order = [waited_ms(s) for s in (Shape.COMPLETE, Shape.UNSURE, Shape.EXTENSIBLE, Shape.DANGLING)]
    assert order == sorted(set(order))
    assert order[0] < 350 and order[-1] > 2000
    assert waited_ms(Shape.UNSURE, "turn.patience=quick") < order[1]
    assert waited_ms(Shape.COMPLETE, "turn.patience=patient") > 2200


def test_sound_in_the_room_stretches_the_wait_within_a_bound():
    plain = waited_ms(Shape.COMPLETE)
    assert plain < waited_ms(Shape.COMPLETE, stirring=True) < waited_ms(Shape.COMPLETE, unbroken=True) < 1600


def test_no_guess_follows_a_dangling_word_or_with_the_feature_off():
    for scene, shape in ((Scene(), Shape.DANGLING), (Scene("turn.think_early=false"), Shape.UNSURE)):
        scene.say(shape)
        scene.pause(500)
        assert not scene.all(Think)
        scene.pause(2000)
        assert len(scene.all(Think)) == len(scene.all(Release)) == 1


def test_wasted_guesses_are_dropped_counted_and_capped():
    scene = Scene()
    for _ in range(9):
        scene.say(Shape.UNSURE)
        scene.pause(200)
    scene.pause(600)
    *wasted, real = scene.all(Think)
    assert scene.all(Drop) == [Drop(guess.reply, keep=False) for guess in wasted]
    scene.finish(scene.sound(real.reply))
    assert scene.last(Report).wasted_guesses == len(wasted) == 6


def test_after_a_wasted_guess_it_waits_for_a_longer_pause():
    scene = Scene()
    for _ in range(3):
        scene.say(Shape.UNSURE)
    assert len(scene.all(Think)) == 1
    scene.pause(128)
    assert len(scene.all(Think)) == 2


def test_an_interim_starts_a_guess_but_only_a_final_ends_the_turn():
    scene = Scene()
    scene.say(final=False)
    scene.pause(900)
    assert scene.all(Think) and not scene.all(Release)
    scene.hear(same=True)
    assert len(scene.all(Think)) == len(scene.all(Release)) == 1


def test_an_interim_after_the_final_text_is_asked_to_end_once():
    scene = Scene()
    scene.say(Shape.UNSURE)
    scene.pause(200)
    scene.hear(Shape.UNSURE, final=False)
    scene.hear(Shape.UNSURE, final=False)
    scene.pause(900)
    assert len(scene.all(Flush)) == 2 and not scene.all(Release)
    scene.hear(Shape.UNSURE)
    assert len(scene.all(Release)) == 1


@pytest.mark.parametrize(("clatter_ms", "guesses"), [(192, 1), (384, 0)])
def test_a_final_just_before_the_vad_ends_starts_a_guess_but_does_not_end_the_turn(clatter_ms, guesses):
    scene = Scene()
    scene.speak(800)
    scene.hear()
    scene.speak(clatter_ms, clear=False)
    assert not scene.all(Think)
    scene.pause(900)
    assert len(scene.all(Think)) == guesses and not scene.all(Release)
    scene.hear(same=True)
    assert len(scene.all(Think)) == len(scene.all(Release)) == 1


def test_a_tool_waits_for_the_end_of_the_turn_and_never_runs_on_a_dropped_guess():
    scene = Scene()
    scene.say(Shape.UNSURE)
    scene.send(WantsToAct(scene.last(Think).reply, slow=False))
    scene.pause(500)
    scene.say(Shape.UNSURE)
    scene.pause(128)
    scene.send(WantsToAct(scene.last(Think).reply, slow=False))
    assert not scene.all(Permit)
    scene.pause(800)
    assert scene.all(Permit) == [Permit(scene.last(Think).reply)]


def test_a_late_last_word_replaces_a_reply_that_has_not_sounded():
    scene = Scene()
    old = scene.ask()
    scene.hear()
    assert scene.last(Drop) == Drop(old, keep=False) and scene.last(Release).reply > old
    scene.sound(scene.last(Release).reply)
    assert scene.hear() == []


def test_an_endless_talker_is_answered_at_the_longest_length():
    scene = Scene("turn.max_utterance_s=3")
    scene.speak(3100)
    scene.hear(Shape.DANGLING)
    scene.speak(2000)
    assert len(scene.all(Release)) == len(scene.all(Listen)) == 1 and not scene.all(Pause)


def test_timings_run_from_the_last_sample_of_speech_to_the_first_at_the_card():
    scene = Scene()
    reply = scene.ask()
    scene.send(Reached(reply, Stage.TOKEN))
    scene.send(Sounded(reply, scene.now + 0.05))
    scene.send(Played(reply, scene.now + 0.5))
    assert scene.state == "speaking"  # the card still holds the last samples
    scene.wait(0.6)
    report = scene.last(Report)
    assert report.outcome == Outcome.ANSWERED
    expected = {"end_to_text": 128, "text_to_token": 224, "token_to_audio": 50, "end_to_audio": 402}
    assert expected.items() <= report.timings_ms.items()


class TestBargeIn:
    def playing(self, shape=Shape.COMPLETE, *settings, **options):
        scene = Scene(*settings, **options)
        return scene, scene.sound(scene.ask(shape))

    def test_one_frame_pauses_and_a_click_resumes(self):
        scene, _ = self.playing()
        assert Pause(True) in scene.send(Onset(scene.position))
        scene.pause(192)
        assert scene.last(Pause) == Pause(False) and len(scene.all(Listen)) == 1

    @pytest.mark.parametrize(
        "facts",
        [
            {"shape": Shape.EMPTY},
            {"shape": Shape.FILLER},
            {"echo": True},
            {"trust": Trust.NONE},
            {"ms": 100},
            {"clear": False},
            {"ms": 700, "trust": Trust.WEAK},
            {"clear": False, "command": True, "guided": True},
            {"ms": 192, "clear": False, "command": True, "trust": Trust.WEAK},
        ],
    )
    def test_anything_but_words_lets_the_reply_go_on(self, facts):
        scene, _ = self.playing()
        scene.say(**facts)
        scene.pause(400)
        assert scene.all(Pause) == [Pause(True), Pause(False)]
        assert not scene.all(Drop) and scene.state == "speaking"

    @pytest.mark.parametrize("better", [{"ms": 256}, {"clear": True}, {"trust": Trust.FAIR}])
    def test_a_command_interrupts_unless_it_is_short_unclear_and_doubted(self, better):
        scene, reply = self.playing()
        scene.say(**{"ms": 192, "clear": False, "command": True, "trust": Trust.WEAK} | better)
        assert Drop(reply, keep=True) in scene.all(Drop)

    def test_unsure_words_in_a_sound_that_is_half_voice_are_a_sneeze(self):
        scene, _ = self.playing()
        scene.speak(400)
        scene.say(Shape.UNSURE, ms=320, clear=False)
        scene.pause(400)
        assert not scene.all(Drop) and scene.state == "speaking"

    def test_words_drop_the_reply_before_the_speaker_is_unpaused(self):
        scene, reply = self.playing()
        scene.wait(3)
        scene.speak(500)
        commands = scene.hear(Shape.UNSURE, final=False)
        assert commands.index(Drop(reply, keep=True)) < commands.index(Pause(False))
        assert scene.last(Report).outcome == Outcome.INTERRUPTED
        assert scene.send(Played(reply, scene.now)) == []

    @pytest.mark.parametrize(
        ("first", "after_s", "second", "joined"),
        [
            (Shape.UNSURE, 0.5, {"shape": Shape.UNSURE}, True),
            (Shape.COMPLETE, 0.5, {"shape": Shape.UNSURE, "continues": True}, True),
            (Shape.COMPLETE, 0.5, {"shape": Shape.COMPLETE}, False),
            (Shape.UNSURE, 0.5, {"command": True}, False),
            (Shape.UNSURE, 4, {"shape": Shape.UNSURE}, False),
        ],
    )
    def test_going_on_joins_both_halves(self, first, after_s, second, joined):
        scene, reply = self.playing(first)
        scene.wait(after_s)
        scene.say(**second)
        assert scene.last(Think).joins == (reply if joined else None)

    def test_a_noise_that_never_ends_cannot_hold_the_reply_for_ever(self):
        scene, _ = self.playing(interims=False)
        scene.speak(9000)
        assert scene.all(Pause) == [Pause(True), Pause(False)]
        assert len(scene.all(Flush)) > 5

    def test_it_can_be_turned_off(self):
        scene, reply = self.playing(Shape.COMPLETE, "turn.barge_in=false")
        scene.speak(1000)
        scene.finish(reply)
        scene.speak(300)
        assert len(scene.all(Listen)) == 1
        scene.speak(300)
        assert len(scene.all(Listen)) == 2


class TestWaits:
    def test_a_slow_answer_is_acknowledged_once_and_that_is_not_its_first_audio(self):
        scene = Scene()
        reply = scene.ask()
        scene.wait(1.5)
        assert not scene.all(Acknowledge)
        scene.wait(2.5)
        scene.finish(scene.sound(reply))
        assert scene.all(Acknowledge) == [Acknowledge(reply)]
        assert scene.last(Report).timings_ms["end_to_audio"] > 4000

    def test_a_tool_call_is_acknowledged_at_once_and_renews_the_deadline(self):
        scene = Scene()
        reply = scene.ask()
        assert scene.send(WantsToAct(reply, slow=True)) == [Permit(reply), Acknowledge(reply)]
        scene.wait(4)
        scene.send(Reached(reply, Stage.TOOL_DONE))
        scene.wait(4.9)
        assert not scene.all(Apologise)
        scene.wait(0.2)
        assert scene.all(Apologise) == [Apologise(reply, Phrase.TOO_SLOW)]

    def test_a_stall_in_mid_reply_blames_the_voice(self):
        scene = Scene()
        reply = scene.sound(scene.ask())
        scene.wait(60)
        scene.send(Starved(reply, True))
        scene.wait(2.9)
        assert not scene.all(Apologise)
        scene.wait(0.2)
        assert scene.last(Apologise).phrase == Phrase.CANNOT_SPEAK

    def test_a_turn_ends_even_if_its_apology_never_plays(self):
        scene = Scene()
        scene.send(Failed(scene.ask(), Part.LLM, Fault.KEY_REFUSED))
        assert scene.last(Apologise).phrase == Phrase.KEY_REFUSED
        scene.wait(7)
        report = scene.last(Report)
        assert (report.outcome, report.part, scene.state) == (Outcome.FAILED, Part.LLM, "idle")
        assert "end_to_audio" not in report.timings_ms

    def test_a_dead_recogniser_is_admitted_only_once_the_person_has_finished(self):
        scene = Scene()
        scene.speak(500)
        scene.send(NotHeard(scene.last(Listen).turn, Fault.UNREACHABLE))
        scene.speak(2000)
        assert not scene.all(Apologise)
        scene.pause(900)
        assert scene.last(Apologise).phrase == Phrase.CANNOT_HEAR

    def test_a_lost_card_ends_the_turn(self):
        scene = Scene()
        scene.sound(scene.ask())
        scene.send(CardLost())
        assert (scene.last(Report).part, scene.state) == (Part.AUDIO, "idle")

    def test_hearing_is_refreshed_every_30_s_without_speech_and_never_during_it(self):
        scene = Scene("turn.max_utterance_s=50")
        scene.wait(29)
        scene.speak(40_000)
        assert not scene.all(Refresh)
        scene.pause(128)
        scene.hear(Shape.EMPTY)
        scene.pause(1000)
        scene.wait(65)
        assert len(scene.all(Refresh)) == 2


@pytest.mark.parametrize(
    ("interims", "facts", "flushes"),
    [
        (False, {"trust": Trust.WEAK}, 2),
        (False, {"trust": Trust.SURE}, 1),
        (False, {"trust": Trust.WEAK, "command": True}, 1),
        (True, {"trust": Trust.WEAK}, 1),
    ],
)
def test_doubtful_text_is_asked_for_once_more_with_what_followed_it(interims, facts, flushes):
    scene = Scene(interims=interims)
    scene.say(Shape.UNSURE, **facts)
    scene.pause(900)
    assert len(scene.all(Flush)) == flushes and bool(scene.all(Release)) == (flushes == 1)
    if flushes == 2:
        scene.hear(Shape.UNSURE, **facts)
        assert scene.last(Release).reply == scene.last(Think).reply and len(scene.all(Flush)) == 2


def graded_wait_ms(scene, finished, **facts):
    released = len(scene.all(Release))
    scene.say(Shape.UNSURE, finished=finished)
    while len(scene.all(Release)) == released:
        scene.pause(32, **facts)
    return (scene.position - scene.speech_end) // 16


def test_the_wait_falls_as_the_model_grows_surer():
    waits = [graded_wait_ms(Scene(), finished) for finished in (0.001, 0.02, 0.05, 0.2, 0.3, 0.95)]
    assert waits == sorted(set(waits), reverse=True)


def test_a_sentence_that_is_no_command_outlasts_a_breath():
    assert graded_wait_ms(Scene(), 0.99, fade_db=9) > 352


def test_a_voice_that_trails_off_ends_the_turn_sooner_but_not_after_a_dangling_word():
    assert graded_wait_ms(Scene(), 0.3, fade_db=8) < graded_wait_ms(Scene(), 0.3, fade_db=0)
    assert graded_wait_ms(Scene(), 0.01, fade_db=8) == graded_wait_ms(Scene(), 0.01, fade_db=0)


def test_someone_who_paused_for_long_gets_more_time():
    slow = Scene()
    slow.say(Shape.DANGLING, finished=0.001)
    slow.pause(1200)
    assert graded_wait_ms(slow, 0.5) > graded_wait_ms(Scene(), 0.5) + 300
