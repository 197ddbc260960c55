import pytest

from device.messages.attention import Hush, Muted, Ring, Ringing, StopWord
from device.messages.listening import Listen, Shape, Trust
from device.messages.replying import Announce, Drop, Outcome, Read, Release, Report, Think, Typed
from tests.support.scene import Scene

MODES = pytest.mark.parametrize("mode", ["open", "wake", "button"])


def speaking(*settings):
    scene = Scene(*settings)
    scene.send(Typed(1))
    scene.sound(scene.last(Think).reply)
    scene.wait(1)
    return scene


def ringing(*settings):
    scene = Scene(*settings)
    scene.send(Ringing(True))
    scene.sound(scene.last(Ring).reply)
    return scene


def say_stop(scene, **misheard):
    scene.speak(400)
    end = scene.position
    scene.pause(128)
    if misheard and scene.all(Listen):
        scene.hear(**misheard)
    scene.pause(128)
    scene.send(StopWord(end, alone=True))


@MODES
@pytest.mark.parametrize("misheard", [{}, {"shape": Shape.UNSURE}], ids=["no recogniser", "misheard"])
def test_it_ends_a_reply_and_asks_nothing(mode, misheard):
    scene = speaking(f"listen.mode={mode}")
    say_stop(scene, **misheard)
    scene.speak(96)  # the room's tail
    scene.pause(3000)
    assert [report.outcome for report in scene.all(Report)] == [Outcome.INTERRUPTED]
    assert scene.state == "idle"


@MODES
def test_it_ends_a_bell_for_good(mode):
    say_stop(scene := ringing(f"listen.mode={mode}"))
    assert scene.all(Hush) and scene.last(Drop).reply == scene.last(Ring).reply


def test_among_other_words_it_ends_the_reply_and_they_are_still_heard():
    scene = speaking()
    scene.speak(400)
    scene.send(StopWord(scene.position, alone=False))
    assert scene.last(Report).outcome == Outcome.INTERRUPTED
    scene.ask()
    assert len(scene.all(Think)) == 2


@pytest.mark.parametrize("command", [True, False])
def test_among_other_words_it_ends_a_bell_unless_they_are_a_command(command):
    scene = ringing("listen.mode=wake")
    scene.speak(400)
    scene.send(StopWord(scene.position, alone=False))
    scene.say(Shape.COMPLETE if command else Shape.EMPTY, command=command)
    scene.pause(2500)
    assert bool(scene.all(Hush)) != command and len(scene.all(Ring)) == 1


def test_a_command_that_the_recogniser_heard_plainly_wins():
    say_stop(scene := ringing(), command=True)
    scene.pause(200)
    assert not scene.all(Hush) and scene.all(Think)


def test_a_short_question_over_a_reply_is_answered_though_its_last_word_sounds_like_it():
    scene = speaking()
    scene.say(Shape.UNSURE, ms=900, trust=Trust.SURE)
    scene.send(StopWord(scene.speech_end, alone=True))
    scene.pause(1500)
    assert scene.last(Report).outcome == Outcome.INTERRUPTED
    assert scene.last(Release).reply == scene.last(Think).reply != scene.all(Think)[0].reply


def test_a_question_that_ends_in_the_word_is_answered():
    scene = Scene()
    scene.ask()
    assert scene.send(StopWord(scene.speech_end + 1600, alone=True)) == []


def test_mute_an_urgent_announcement_and_no_barge_in_hold_against_it():
    muted, urgent, deaf = speaking(), Scene(), speaking("turn.barge_in=false")
    muted.send(Muted(True))
    urgent.send(Announce(-1, urgent=True))
    urgent.sound(urgent.last(Read).reply)
    for scene in (muted, urgent, deaf):
        assert scene.send(StopWord(scene.position, alone=True)) == [] and scene.state == "speaking"
