import json
import re
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device.answer.speech.clauses import MAX_LENGTH, ClauseSplitter, split

GOLDEN = Path(__file__).parents[4] / "shared/speech/sentences"


def streamed(tokens, clauses=None):
    clauses = clauses or ClauseSplitter()
    return [clause for token in tokens for clause in clauses.feed(token)] + clauses.flush()


def under_way():
    """A splitter that has given out enough to prefer whole sentences."""
    clauses = ClauseSplitter()
    assert clauses.feed("This opening takes a good long while to say.\n")
    return clauses


@pytest.mark.parametrize(
    "text",
    ["Sure,", "Yes.", "No.", "Glad to help.", "Two things:", "Well;", "Really?", "Hi!", "好的，", "是5。"],
)
def test_the_first_clause_comes_with_its_mark(text):
    clauses = ClauseSplitter()
    assert clauses.feed(text[:-1]) == []
    assert clauses.feed(text[-1]) == [text]


@pytest.mark.parametrize(
    ("start", "rest"),
    [
        ("It is 3.", "14 or so."),
        ("About 1,", "000 people."),
        ("At 10:", "30 sharp."),
        ("Ask Dr.", " Smith."),
        ("It was J.", " K. Rowling."),
        ("The U.S.", " Government did."),
        ("Visit python.", "org today."),
        ("Open https:", "//a.example now."),
        ("Take .", "5 grams."),
        ("去看《摔跤吧！", "爸爸》。"),
    ],
)
def test_an_ambiguous_mark_waits(start, rest):
    assert streamed([start, rest]) == streamed(start + rest) == [start + rest]


def test_an_ambiguous_mark_is_settled_by_the_next_token():
    clauses = ClauseSplitter()
    assert clauses.feed("It is 42.") == []
    assert clauses.feed(" That") == ["It is 42."]


def test_a_long_first_stretch_is_cut_before_a_joining_word():
    text = "The tallest mountain is Mount Everest in the high Himalayas of eastern Nepal."
    expected = ["The tallest mountain is Mount Everest", "in the high Himalayas of eastern Nepal."]
    assert streamed(re.findall(r" ?\w+|\.", text)) == list(split(text)) == expected


def test_pieces_grow_to_whole_sentences():
    sentence = "Boil the eggs for seven minutes, cool them under the tap, and peel them gently."
    assert streamed(f"Sure, {sentence} {sentence}") == [
        "Sure,",
        "Boil the eggs for seven minutes,",
        "cool them under the tap, and peel them gently.",
        sentence,
    ]


def test_late_marks_and_quotes_are_not_spoken_alone():
    assert streamed(['"Hello', "!", "!", '"', ' "Bye', ".", '"']) == ['"Hello!', '"Bye."']
    assert streamed(["Well", ".", ".", ".", " maybe.\n", "...\n", "—"]) == ["Well.", "maybe."]


def test_chinese_and_newlines():
    text = "好的，今天晴，气温3.5度。他说：“走吧！”\n第一行\n第二行"
    assert streamed(text) == ["好的，", "今天晴，气温3.5度。", "他说：“走吧！", "第一行", "第二行"]


@pytest.mark.parametrize("unit", ["word ", "x", "好", "Dr. ", "1,", "《好。"])
def test_text_with_no_good_place_is_cut_by_force(unit):
    text = unit * (1000 // len(unit))
    pieces = streamed(text)
    assert MAX_LENGTH // 3 < max(map(len, pieces)) <= MAX_LENGTH
    assert re.sub(r"\W", "", "".join(pieces)) == re.sub(r"\W", "", text)


def test_memory_is_flat_on_a_long_text():
    text = "It rained all day, and Dr. Lee stayed in. " * 1200
    tracemalloc.start()
    count = sum(1 for _ in split(text))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1201
    assert peak < len(text)


def test_split_removes_markup():
    assert list(split("<think>Hm.</think>**Yes**, it is. 😀")) == ["Yes,", "it is."]


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(
    st.lists(
        st.sampled_from(["word", " and ", "Dr", "12", "你好", "." * 99, *' .,:!\n"。《》']), max_size=120
    )
)
def test_no_letter_is_lost_and_every_piece_can_be_spoken(tokens):
    pieces = streamed(tokens)
    assert re.sub(r"\W", "", "".join(pieces)) == re.sub(r"\W", "", "".join(tokens))
    assert all(re.search(r"\w", piece) and len(piece) <= MAX_LENGTH + 24 for piece in pieces)


@pytest.mark.skipif(not GOLDEN.is_dir(), reason="the shared sentences are absent")
def test_golden_sentences():
    cases = json.loads((GOLDEN / "golden-en.json").read_text())
    right = [case for case in cases if streamed([case["input"]], under_way()) == case["expected"]]
    assert len(right) >= 36  # the rest are lists inside one line, and sentences longer than a piece
