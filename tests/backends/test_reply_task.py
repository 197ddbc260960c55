"""A reply's threads, from an answer to the track."""

import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device.answer.speech.clauses import ClauseSplitter
from device.answer.stream import Clause, Fallback, Fragment, Marker, ToolRequest
from device.audio.jitter_buffer import JitterBuffer, JitterTarget
from device.backends.cascade.reply_task import ReplyTask
from device.messages.errors import Fault, ServiceError
from device.messages.replying import Failed, Part, Reached, Stage, WantsToAct
from device.runtime.health.problems import Faults
from device.system.workers.threads import Cancel
from device.tts.failover import TextQueue
from device.tts.phrase_cache import CachedVoice, PhraseCache
from tests.system.net.support import WAIT_S
from tests.tts.support import Recorder, client, router
from tools.emulators import tone, wait_until

DOWN = ServiceError(Fault.UNREACHABLE, "Down.")


@pytest.fixture
def events():
    return []


@pytest.fixture
def task_for(tmp_path, events):
    tasks = []

    def task_for(voice, streaming=True):
        cached = CachedVoice(
            router({"en": voice, "zh": voice}, "en"), Recorder(), PhraseCache(tmp_path, "v"), {"Sure,"}
        )
        tasks.append(
            ReplyTask(1, JitterBuffer(24_000, JitterTarget()), cached, streaming, Faults(), events.append)
        )
        return tasks[-1]

    yield task_for
    for task in tasks:
        task.stop()
        task.track.drop()
    wait_until(lambda: not {"think", "speak", "tts-text"} & {thread.name for thread in threading.enumerate()})


@pytest.fixture
def doubao(voices):
    with client("doubao", voices.doubao.url) as voice:
        yield voice


def played(task):
    wait_until(lambda: task.track.read(1 << 20) is None and task.track.done)
    return task.track.said()


def written(tokens):
    clauses = ClauseSplitter()
    for token in tokens:
        yield Fragment(token)
        yield from map(Clause, clauses.feed(token))
    yield from map(Clause, clauses.flush())


def failure(events):
    wait_until(lambda: any(isinstance(event, Failed) for event in events))
    return events[-1]


@pytest.mark.parametrize(("streaming", "texts"), [(True, ["One.", "Two."]), (False, ["One. Two."])])
def test_clauses_are_spoken_in_order_without_their_tags(task_for, events, streaming, texts):
    task = task_for(voice := Recorder(), streaming)
    task.think(Clause(text) for text in ("One.", "Two [laugh]."))
    assert played(task) == "One. Two." and voice.texts == texts
    assert events == [Reached(1, Stage.TOKEN), Reached(1, Stage.CLAUSE), Reached(1, Stage.CHUNK)]


def test_the_times_of_synthesis(task_for, voices):
    queued = threading.Event()

    def clauses():
        yield from ("One.", "Two.")
        queued.set()

    def slowly(text, rate):
        queued.wait(WAIT_S)  # so that the second clause does have to wait
        time.sleep(0.05)
        return tone(text, rate)

    voices.kokoro.synthesize = slowly
    with client("kokoro", voices.kokoro.url) as voice:
        task = task_for(voice)
        assert task.summary().timings_ms == {}
        task.read(clauses())
        played(task)
    ms = task.summary().timings_ms
    assert ms["tts_total"] >= 100 and ms["tts_total"] > ms["tts_chunk_max"] >= ms["tts_first_chunk"] >= 50
    assert 0 < ms["tts_chunk_mean"] < ms["tts_chunk_max"] and ms["tts_queue_wait"] > 0


@pytest.mark.parametrize("streams", [False, True])
def test_what_came_before_a_broken_answer_is_spoken(task_for, events, doubao, streams):
    def answer():
        yield Clause("One.")
        raise DOWN

    task = task_for(doubao if streams else Recorder())
    task.think(answer())
    assert failure(events) == Failed(1, Part.LLM, Fault.UNREACHABLE)
    task.apologise("Sorry.", voice_works=False)
    assert played(task) == "One. Sorry."


@pytest.mark.parametrize("streams", [False, True])
def test_a_fallback_starts_over_only_if_the_voice_has_had_no_fragment(task_for, events, doubao, streams):
    task = task_for(doubao if streams else Recorder())
    task.think(item for item in (Fragment("The first"), Fallback(DOWN), Clause("The other.")))
    if streams:
        assert failure(events) == Failed(1, Part.LLM, Fault.UNREACHABLE)
    else:
        assert played(task) == "The other." and Reached(1, Stage.FALLBACK) in events


def test_a_broken_voice_is_reported_while_the_answer_goes_on(task_for, events):
    task_for(Recorder(error=DOWN)).read(iter(lambda: "More.", None))
    assert failure(events) == Failed(1, Part.TTS, Fault.UNREACHABLE)


def test_fragments_reach_doubao_before_their_clause_ends(task_for, events, voices, doubao):
    def tokens():
        yield "The sky"
        wait_until(lambda: voices.doubao.fragments == ["The sky"])
        yield from (" is blue", ". It", " is")
        wait_until(lambda: Reached(1, Stage.CHUNK) in events)
        yield " late."

    task = task_for(doubao)
    task.think(written(tokens()))
    assert played(task) == "The sky is blue. It is late."
    assert voices.doubao.texts == ["The sky is blue.", "It is late."] and len(voices.doubao.bodies) == 1


def test_a_fixed_opener_comes_from_the_cache_even_when_streaming(task_for, voices, doubao):
    for _ in range(2):
        task = task_for(doubao)
        task.think(written(["Su", "re", ", it", " is."]))
        assert played(task) == "Sure, it is."
    assert voices.doubao.texts == ["Sure,", "it is.", "it is."]


def test_words_are_not_held_back_while_a_tool_waits(task_for, events, voices, doubao):
    def answer():
        yield from (Clause("Let me see,"), ToolRequest(slow=True), Clause("Done."))

    task = task_for(doubao)
    task.think(answer())
    wait_until(lambda: voices.doubao.texts == ["Let me see,"] and WantsToAct(1, True) in events)
    task.permit()
    assert played(task) == "Let me see, Done." and len(voices.doubao.connections) == 1


def test_stopping_in_mid_stream_closes_the_socket_and_reports_nothing(task_for, events, voices, doubao):
    def answer():
        yield Fragment("The sky")
        task.cancel.wait(WAIT_S)
        yield Clause("Too late.")

    task = task_for(doubao)
    task.think(answer())
    wait_until(lambda: voices.doubao.fragments)
    task.stop()
    wait_until(lambda: voices.doubao.connections[0].is_closing() and len(voices.doubao.connections) == 2)
    assert not voices.doubao.texts and not any(isinstance(event, Failed) for event in events)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(["Go", " on", ".", ", ", "好", "。", "\n", " 3", '"']), st.booleans()))
)
def test_every_character_is_streamed_once_however_the_threads_interleave(steps):
    queue, clauses, out = TextQueue(Cancel()), ClauseSplitter(), ""
    fragments = queue.fragments()
    for token, reader_runs in [*steps[:60], (" end\n", False)]:
        queue.feed(token)
        for clause in clauses.feed(token):
            queue.add(clause)
        out += next(fragments) if reader_runs else ""
    queue.end()
    assert out + "".join(fragments) == "".join(token for token, _ in steps[:60]) + " end"


def test_a_clause_adds_only_what_its_fragments_lacked():
    queue = TextQueue(Cancel())
    queue.feed("It is B")
    queue.add("It is B<")
    queue.add("Done.")
    queue.end()
    assert "".join(queue.fragments()) == "It is B< Done."


@pytest.mark.parametrize("kind", ["clauses", "whole", "fragments"])
def test_retracted_text_is_not_played(task_for, doubao, events, kind):
    task = task_for(doubao if kind == "fragments" else Recorder(), streaming=kind != "whole")

    def answer():
        yield from written(["The user ", "wants a capital. ", "Let me see. " * 40, "So"])
        if kind != "whole":
            wait_until(lambda: task.track.buffered_s > 1)
        yield Marker.RETRACT
        yield from written(["It is ", "Paris."])
        retracted.set()

    retracted = threading.Event()
    task.think(answer())
    assert retracted.wait(WAIT_S)
    wait_until(lambda: task.track.finished)
    assert task.track.buffered_s == pytest.approx(len(tone("It is Paris.")) / 48_000, abs=0.1)
    assert played(task) == "It is Paris." and not [event for event in events if isinstance(event, Failed)]


def test_what_was_played_before_a_retraction_still_counts_as_said(task_for):
    task, heard = task_for(Recorder()), threading.Event()

    def answer():
        yield from (Clause("France."), Clause("It has a capital."))
        heard.wait(WAIT_S)
        yield Marker.RETRACT
        yield Clause("Paris.")

    task.think(answer())
    wait_until(lambda: task.track.buffered_s > 0.6)
    task.track.read(len(tone("France.")) // 2 + 100)
    heard.set()
    wait_until(lambda: task.track.finished)
    assert played(task) == "France. Paris."
