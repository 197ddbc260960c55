"""What holds for every speech-to-speech service."""

import subprocess
import sys

import pytest

from device.diagnose.doctor.services import service_requests
from device.messages.errors import Fault
from device.messages.replying import Part, WantsToAct
from tests.system.net.support import fails
from tools.emulators import Call, Reply, wait_until

LONG = "One two three four five six seven eight nine ten. " * 3


def calling(rig, name, arguments="{}"):
    return Reply(calls=[Call("self." * (rig.provider == "xiaozhi") + name, arguments)])


def test_the_service_hears_the_whole_question_and_speaks_the_answer(rig):
    rig.server.late_frames = True
    summary = rig.start().ask(None, "It is. Why not?")
    assert (summary.question, summary.said, summary.kind) == (rig.words, "It is. Why not?", "chat")
    assert summary.providers == {"llm": rig.service.name} and rig.heard_ms[-1] >= 800
    assert (
        0.42 <= len(rig.sound) / 24_000 <= 0.55 and 4000 < rig.sound.std() / rig.parts.mixer.voice.gain < 7000
    )
    assert not rig.cloud.chat.bodies and not rig.cloud.speech.texts
    assert rig.ask("Say that again").said == "It is. Why not?"


def test_a_typed_question(rig):
    rig.server.respond = lambda question: f"You wrote {question}"
    assert rig.start().ask("a note.", typed=True).said == "You wrote a note."


def test_a_command_is_answered_on_the_device(rig):
    summary = rig.start().ask("Set the volume to 30")
    assert (summary.kind, summary.said, rig.speaker.volume) == ("command", "Okay, volume 30.", 30)
    assert not rig.sent("listen")


def test_a_tool_runs_only_once_the_turn_has_ended(rig):
    rig.start().server.respond = lambda q: (
        "Quieter now." if "30" in q else calling(rig, "set_volume", '{"level": 30}')
    )
    rig.listen()
    reply = rig.think(rig.pause())
    rig.next(lambda event: isinstance(event, WantsToAct))
    rig.drop(reply, keep=False)
    assert rig.speaker.volume == 80
    rig.go_on(500)
    rig.commit(reply := rig.think(rig.pause()))
    rig.play(reply)
    summary = rig.drop(reply)
    assert (summary.kind, summary.said, rig.speaker.volume) == ("tool", "Quieter now.", 30)


def test_a_claim_of_success_after_a_failed_call_is_not_played(rig):
    summary = rig.start().ask(None, calling(rig, "set_volume", '{"level": 900}'), "All set. Enjoy it.")
    assert summary.said == "Sorry, I couldn't do that."
    assert (
        rig.ask(None, calling(rig, "set_volume", '{"level": 900}'), "Sorry, too loud.").said
        == "Sorry, too loud."
    )


def test_muting_and_a_marked_mcp_tool_need_a_spoken_yes(rig):
    rig.start(mcp=[{"name": "desk", "url": rig.mcp.url, "tools": ["send"], "confirm": ["send"]}])
    assert rig.ask(None, calling(rig, "mute")).said.endswith("Shall I turn it off?")
    rig.server.respond = lambda q: (
        calling(rig, "desk_send") if "Mail" in q else "Sent." if "data" in q else "What?"
    )
    assert rig.ask("Mail it to Ann").said == "Shall I run desk send?" and not rig.mcp.logic.calls
    assert rig.ask("Yes").said == "Sent." and rig.mcp.logic.calls == [("send", {})]


def test_no_audio_of_an_interrupted_reply_reaches_the_next(rig):
    rig.server.gap_s = 0.005
    assert LONG.startswith(said := rig.start().ask(None, LONG, seconds=0.6).said) and 0 < len(said) < 26
    assert rig.ask(None, "Two.").said == "Two." and len(rig.sound) / 24_000 < 0.2


def test_mute_closes_the_session_and_erasing_replaces_it(rig):
    rig.start().backend.set_muted(True)
    wait_until(lambda: not rig.server.open_connections)
    rig.backend.set_muted(False)
    wait_until(lambda: len(rig.server.connections) == 2 and rig.service._keeper._usable)
    rig.ask()
    rig.backend.forget()
    wait_until(lambda: len(rig.server.connections) == 3 and rig.server.open_connections == 1)


def test_a_session_that_dies_while_idle_is_replaced_without_a_problem(rig):
    rig.start().server.drop_connections()
    wait_until(lambda: rig.server.open_connections)
    assert rig.ask().said == "Hello there." and not rig.parts.faults.problems()


def test_a_session_that_is_silently_dead_is_found_by_a_ping(rig, monkeypatch):
    monkeypatch.setattr("device.backends.speech_to_speech.link.PING_AFTER_S", 0.05)
    monkeypatch.setattr("device.backends.speech_to_speech.link.PONG_WITHIN_S", 0.4)
    first = rig.start().service._keeper.link
    rig.server._loop.call_soon_threadsafe(rig.server.connections[0].pause_reading)
    wait_until(lambda: rig.service._keeper.link is not first)
    assert first.error.fault is Fault.TIMEOUT


def kill(server):
    server.faults.refuse = 503
    server.drop_connections()


def test_killed_in_mid_sentence_the_cascade_takes_the_whole_question(rig, monkeypatch):
    monkeypatch.setattr("device.system.net.fallback_chain.USUAL_PAUSES_S", (0.05, 0.05))
    rig.start().listen()
    kill(rig.server)
    rig.commit(reply := rig.think(rig.pause()))
    rig.play(reply)
    assert rig.drop(reply).said == "The cascade answers."
    assert max(len(session.audio) for session in rig.cloud.deepgram.sessions) >= 800 * 32
    assert "llm_fallback" in dict(rig.parts.faults.problems())
    rig.server.faults.refuse = None
    wait_until(lambda: not rig.parts.faults.problems())
    assert rig.ask().said == "Hello there."


def test_frozen_after_the_question_the_cascade_answers(rig):
    rig.start(turn={"first_audio_timeout_s": 3, "think_early": False}).listen()
    text, rig.server.faults.freeze = rig.pause(), True
    rig.commit(reply := rig.think(text))
    rig.play(reply)
    assert rig.drop(reply).said == "The cascade answers."


def test_a_reply_that_breaks_off_is_made_again_by_the_cascade(rig):
    rig.server.faults.error_after = 2
    assert rig.start().ask(None, LONG).said.endswith("The cascade answers.")


def test_with_no_llm_behind_it_a_failure_has_its_reason(rig):
    rig.server.faults.error_after = 2
    rig.start(llm={"provider": "none"}).ask(None, LONG)
    assert rig.failure.part is Part.LLM and rig.failure.fault in (Fault.SERVER_ERROR, Fault.UNREACHABLE)


def test_after_a_tool_has_run_no_other_model_is_asked(rig):
    rig.server.faults.error_after = 0
    summary = rig.start().ask(None, calling(rig, "change_volume", '{"direction": "up"}'), "Louder.")
    assert summary.said.startswith("Okay, volume") and not rig.cloud.chat.bodies


def test_the_doctor_makes_a_real_request(rig):
    assert " ms" in service_requests(rig.settings())["realtime"]().text
    with fails(Fault.KEY_REFUSED, r"realtime\.api_key"):
        service_requests(rig.settings(realtime={"api_key": "wrong"}))["realtime"]()


def test_a_whole_turn_with_the_real_core_and_a_local_recogniser_standing_by(rig, spoken):
    simulation = rig.simulation(asr={"provider": "local" if rig.provider == "openai" else "deepgram"})
    turn = simulation.speak(spoken("Why is the sky blue?"))
    assert (turn.reply, turn.report.outcome) == ("Hello there.", "answered")
    assert {"end_to_text", "text_to_token", "token_to_audio", "end_to_audio"} <= turn.report.timings_ms.keys()
    recognisers = simulation.speaker._components.backend._asr.chain.all
    assert rig.provider != "openai" or recognisers[1].service.cold


@pytest.mark.parametrize("provider", ["openai"])
def test_what_is_not_in_the_settings_is_not_imported(rig):
    code = (
        "import sys, device.daemon, device.cli.run; from device.runtime.simulation import Simulation\n"
        "from device.settings.load import load; from pathlib import Path\n"
        f"Simulation(load(Path('/dev/null'), ['device.state_dir={rig._folder}']).settings)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    optional = {
        "speech_to_speech",
        "mcp",
        "aws",
        "h2",
        "onnxruntime",
        "opus",
        "elevenlabs",
        "cartesia",
        "deepgram",
        "dashscope",
        "assemblyai",
    }
    assert "device.backends.cascade" in loaded and not [
        name for name in loaded if optional & {*name.split(".")}
    ]
