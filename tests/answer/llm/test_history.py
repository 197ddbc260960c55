from hypothesis import given, settings
from hypothesis import strategies as st

from device.answer.llm.history import LONGEST_QUESTION, QUESTION_WAITS_S, Answer, History


class Talk:
    def __init__(self, turns=8, characters=6000, idle_s=300):
        self.now, self.count = 0.0, 0
        self.history = History(turns, characters, idle_s, lambda: self.now)

    def begin(self, question="?", joins=None):
        self.count += 1
        return self.history.begin(self.count, question, joins)

    def add(self, question, said="ok", joins=None, **fields):
        query = self.begin(question, joins)
        self.history.add(Answer(query, clauses=[said], **fields), said)
        return query

    def texts(self):
        return [message["content"] for message in self.history.before(self.begin())]


def test_what_was_not_heard_is_not_kept_but_can_be_continued():
    talk = Talk()
    half = talk.add("Who wrote.", said="")
    assert talk.texts() == []
    assert talk.add("Emma", joins=half.id).text == "Who wrote Emma"


def test_a_whole_question_replaces_its_first_half():
    talk = Talk()
    half = talk.add("Who wrote", "Wrote wh")
    assert talk.history.before(talk.begin("Emma", half.id)) == []
    talk.add("Emma", "Austen.", half.id)
    assert talk.texts() == ["Who wrote Emma", "Austen."]


def test_a_long_question_keeps_its_end():
    question = Talk().begin("a" * 9000 + "z").text
    assert len(question) == LONGEST_QUESTION and question.endswith("z")


def test_only_idle_time_expires_it():
    talk = Talk()
    for _ in range(3):
        talk.now += 299
        talk.add("q")
    assert len(talk.texts()) == 6
    talk.now += 301
    assert talk.texts() == [] and talk.history.last_reply == ()


def test_the_front_is_cut_seldom():
    talk, fronts = Talk(), set()
    for number in range(20):
        talk.add(f"q{number}")
        fronts.add(talk.texts()[0])
    assert fronts == {"q0", "q3", "q6", "q9", "q12"}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 9), st.integers(0, 400), st.lists(st.integers(1, 300), max_size=20))
def test_it_stays_within_its_bounds_and_keeps_the_latest_that_fits(turns, characters, sizes):
    talk = Talk(turns, characters)
    for size in sizes:
        talk.add("q" * size)
        texts = talk.texts()
        assert len(texts) <= 2 * turns and len("".join(texts)) <= characters
        assert texts[-2:] == (["q" * size, "ok"] if turns and size + 2 <= characters else [])


def test_home_assistant_does_not_wait_for_ever_and_gets_a_reply_in_two_halves():
    talk = Talk()
    talk.add("Lights", "Which?", home_asks=True)
    half = talk.add("the", said="")
    assert talk.begin("hall", half.id).answers_home and not talk.begin("hall").answers_home
    talk.add("Lights", "Which?", home_asks=True)
    talk.now += QUESTION_WAITS_S + 1
    assert not talk.begin().answers_home
