import pytest

from device.messages.attention import Chime, FollowUp, Hush, Muted, Pressed, Ring, Ringing, Woke
from device.messages.errors import Fault
from device.messages.listening import Hold, Listen, Prepare, Shape, StopListening, Trust
from device.messages.replying import Announce, Announced, Drop, Pause, Read, Release, Think
from tests.support.scene import Scene


def wake(scene):
    scene.send(Woke(scene.position - 12_000, scene.position))


@pytest.fixture
def scene():
    return Scene("listen.mode=wake")


@pytest.mark.parametrize("mode", ["wake", "button"])
def test_nothing_is_heard_or_connected_until_it_wakes(mode):
    scene = Scene(f"listen.mode={mode}")
    scene.speak(3000)
    assert scene.commands == [] and scene.state == "idle"


def test_a_wake_with_no_command_chimes_and_goes_back_to_idle(scene):
    wake(scene)
    scene.wait(1)
    assert scene.commands == [Prepare(), Chime()] and scene.state == "listening"
    scene.wait(6)
    scene.speak(500)
    assert scene.state == "idle" and not scene.all(Listen)


def test_a_command_with_no_pause_is_heard_from_the_wake_word_and_gets_no_chime(scene):
    scene.speak(700)
    wake(scene)
    woke_at = scene.position
    scene.position -= 1024  # the same sound goes on
    scene.say()
    scene.pause(300)
    assert scene.last(Listen).woken and scene.last(Listen).start == woke_at - 12_000
    assert scene.all(Release) and not scene.all(Chime)


@pytest.mark.parametrize("facts", [{}, {"command": True, "guided": True}])
def test_a_misheard_wake_word_alone_is_no_question(scene, facts):
    wake(scene)
    scene.position -= 1024
    scene.say(Shape.UNSURE, ms=256, **facts)
    scene.pause(1000)
    assert not scene.all(Think) and scene.all(Chime) and scene.state == "listening"


@pytest.mark.parametrize(
    ("after_s", "closed", "heard"), [(4, False, True), (6, False, False), (1, True, False)]
)
def test_the_follow_up_window_opens_after_the_last_sample(scene, after_s, closed, heard):
    wake(scene)
    reply = scene.sound(scene.ask())
    scene.wait(20)
    scene.finish(reply, follow_up=False if closed else None)
    scene.wait(after_s)
    scene.speak(200)
    assert len(scene.all(Listen)) == 1 + heard


def test_a_question_from_the_device_keeps_even_a_button_microphone_open():
    scene, reply = pressed_and_answered()
    scene.finish(reply, follow_up=True)
    assert scene.state == "listening"


def test_the_first_releases_follow_up_event_still_replays():
    scene, reply = pressed_and_answered()
    scene.finish(reply)
    assert scene.state == "idle"
    scene.send(FollowUp(wanted=True))
    assert scene.state == "listening"


def test_the_button_holds_a_turn_open_and_stops_a_reply():
    scene = Scene("listen.mode=button")
    scene.send(Hold(True))
    assert Chime() in scene.send(Pressed(scene.position))
    scene.say()
    scene.pause(3000)
    assert not scene.all(Release)
    scene.send(Hold(False))
    reply = scene.sound(scene.last(Release).reply)
    assert Drop(reply, keep=True) in scene.send(Pressed(scene.position))
    assert scene.state == "idle"


def test_mute_ends_the_open_turn_and_nothing_wakes_through_it():
    scene = Scene()
    scene.say(Shape.UNSURE)
    assert {type(command) for command in scene.send(Muted(True))} == {Drop, StopListening}
    scene.commands.clear()
    wake(scene)
    scene.send(Pressed(scene.position))
    scene.speak(1000)
    assert scene.commands == []


def test_it_rings_until_told_and_hears_stop_without_waking(scene):
    scene.send(Ringing(True))
    for _ in range(3):
        scene.finish(scene.sound(scene.last(Ring).reply))
        scene.wait(3.1)
    assert len(scene.all(Ring)) == 4
    scene.say(command=True)
    scene.pause(300)
    assert scene.last(Listen).local_only and not scene.all(Prepare)
    scene.send(Ringing(False))
    scene.finish(scene.sound(scene.last(Release).reply))
    assert scene.state == "idle"
    scene.wait(10)
    assert len(scene.all(Ring)) == 4


def test_the_button_hushes_a_ring_even_when_muted(scene):
    scene.send(Muted(True))
    scene.send(Ringing(True))
    assert Hush() in scene.send(Pressed(scene.position))


def test_an_announcement_waits_for_the_conversation_and_its_follow_up(scene):
    wake(scene)
    reply = scene.sound(scene.ask())
    scene.send(Announce(-1))
    scene.finish(reply)
    scene.wait(4)
    assert not scene.all(Read)
    scene.wait(2)
    scene.sound(scene.last(Read).reply)
    assert scene.all(Announced) == [Announced(-1)]


def test_an_urgent_one_cuts_in_ahead_of_the_line_and_cannot_be_talked_over():
    scene = Scene()
    reply = scene.sound(scene.ask())
    scene.send(Announce(-1))
    assert Drop(reply, keep=True) in scene.send(Announce(-2, urgent=True))
    scene.speak(1000)
    assert [read.text for read in scene.all(Read)] == [-2] and not scene.all(Pause)


def test_the_line_of_announcements_is_bounded():
    scene = Scene()
    for number in range(20):
        scene.send(Announce(-number))
    assert [refusal.fault for refusal in scene.all(Announced)] == [Fault.RATE_LIMITED] * 3


def test_talk_that_gets_no_answer_does_not_keep_a_timer_from_ringing():
    scene = Scene()
    scene.speak(500)
    scene.send(Ringing(True))
    scene.finish(scene.ask())
    assert scene.all(Ring)


@pytest.mark.parametrize("cut", [Scene.ask, wake, lambda scene: scene.send(Announce(-9, urgent=True))])
def test_an_announcement_cut_off_before_its_first_sound_keeps_its_place(cut):
    scene = Scene()
    scene.send(Announce(-1))
    scene.send(Announce(-2))
    cut(scene)
    assert not scene.all(Announced)
    for _ in range(3):
        scene.finish(scene.sound(scene.last(Release).reply))
        scene.wait(4)
        scene.wait(4 * (scene.state == "listening"))
    assert [one for one in scene.all(Announced) if one.text != -9] == [Announced(-1), Announced(-2)]


def test_a_question_about_a_command_that_nobody_woke_it_for_sends_no_audio_away(scene):
    scene.send(Ringing(True))
    scene.say(command=True)
    scene.pause(300)
    scene.finish(scene.sound(scene.last(Release).reply), follow_up=True)
    scene.wait(1)
    scene.speak(500)
    assert [listen.local_only for listen in scene.all(Listen)] == [True, True]


def pressed_and_answered():
    scene = Scene("listen.mode=button")
    scene.send(Pressed(scene.position))
    return scene, scene.sound(scene.ask())


def test_the_button_pressed_to_answer_a_question_listens_and_only_a_second_press_stops():
    scene, reply = pressed_and_answered()
    scene.finish(reply, follow_up=True)
    scene.send(Pressed(scene.position))
    assert scene.state == "listening"
    scene.send(Pressed(scene.position))
    assert scene.state == "idle"


@pytest.mark.parametrize("held", [True, False])
def test_the_button_that_stopped_a_reply_listens_while_it_is_held(held):
    scene, reply = pressed_and_answered()
    scene.send(Hold(True))
    assert Drop(reply, keep=True) in scene.send(Pressed(scene.position))
    scene.send(Hold(held))
    scene.wait(0.5)
    scene.speak(800)
    assert (len(scene.all(Listen)), len(scene.all(Chime))) == (1 + held, 1)


@pytest.mark.parametrize(
    ("sound", "obeyed"),
    [
        ({"ms": 64}, False),
        ({"ms": 160}, True),
        ({"ms": 64, "trust": Trust.SURE}, True),
        ({"ms": 64, "clear": True}, True),
    ],
)
@pytest.mark.parametrize("bell_ends", [False, True])
def test_a_stop_made_of_a_blip_of_echo_does_not_end_the_ringing(scene, sound, obeyed, bell_ends):
    scene.send(Ringing(True))
    ring = scene.sound(scene.last(Ring).reply)
    if bell_ends:
        scene.finish(ring)
    scene.say(command=True, **{"clear": False} | sound)
    scene.pause(800)
    assert bool(scene.all(Think)) == obeyed


class TestACrowdedRoom:
    @pytest.fixture
    def reply(self, scene):
        scene.send(Woke(scene.position - 12_000, scene.position, background_talk=True))
        return scene.ask()

    def test_talk_neither_holds_a_reply_back_nor_cancels_it_nor_follows_it_up(self, scene, reply):
        scene.say()
        assert not scene.all(Pause)
        scene.sound(reply)
        scene.say(ms=1600, trust=Trust.SURE)
        assert scene.all(Pause) == [Pause(True), Pause(False)] and not scene.all(Drop)
        scene.finish(reply)
        assert scene.state == "idle"
        listens = len(scene.all(Listen))
        scene.say()
        scene.pause(1000)
        assert len(scene.all(Listen)) == listens and len(scene.all(Think)) == 1

    def test_a_command_still_interrupts(self, scene, reply):
        scene.sound(reply)
        scene.say(command=True)
        assert scene.all(Drop) == [Drop(reply, keep=True)]

    def test_the_devices_questions_get_an_answer_but_not_for_ever(self, scene, reply):
        for _ in range(2):
            scene.sound(reply)
            scene.speak(300)
            scene.finish(reply, follow_up=True)
            reply = scene.ask()
        scene.finish(scene.sound(reply), follow_up=True)
        assert scene.state == "idle" and len(scene.all(Release)) == 3

    def test_a_blip_is_not_the_command(self, scene):
        scene.send(Woke(scene.position - 12_000, scene.position, background_talk=True))
        scene.wait(1)
        scene.say(ms=96)
        scene.pause(1000)
        assert not scene.all(Think) and scene.state == "listening"

    def test_the_next_wake_in_a_quiet_room_has_its_follow_up(self, scene, reply):
        wake(scene)
        scene.finish(scene.sound(scene.ask()))
        assert scene.state == "listening"

    @pytest.mark.parametrize(("mode", "replies"), [("wake", 4), ("open", 7)])
    def test_talk_that_starts_after_the_wake_word_cuts_off_only_three_replies(self, mode, replies):
        scene = Scene(f"listen.mode={mode}")
        wake(scene)
        for _ in range(7):
            scene.sound(scene.ask())
        assert len(scene.all(Release)) == replies
