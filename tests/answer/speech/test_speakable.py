import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device.answer.speech.speakable import MAX_HELD, Speakable


def spoken(tokens):
    speakable = Speakable()
    return "".join(map(speakable.feed, tokens)) + speakable.flush()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>Is 1 < 2? <</think>\n\nYes.", "Yes."),
        ("Yes.<THINKING>never closed", "Yes."),
        ("</think>Yes.", "Yes."),
        ("It is **very** *nice*, __really__ _so_ ~~not~~.", "It is very nice, really so not."),
        ("**Sure!** Yes.", "Sure! Yes."),
        ("## Steps\n- one\n  * two\n+ three\n> four\n- [x] five", "Steps\none\ntwo\nthree\nfour\nfive"),
        ("1. Boil\n2) Cool\n3. **Peel**", "Boil\nCool\nPeel"),
        ("See [the map](https://a.example/x_(y)) or ![a cat](c.png).", "See the map or a cat."),
        ("Run:\n```bash\nls\n```\nthen `cd`.", "Run:\nls\nthen cd."),
        ("| City | Size |\n|:---|---:|\n| Oslo | 5 |\n", "City, Size\nOslo, 5\n"),
        ("See https://en.wikipedia.org/wiki/Paris_(city)?x=1#a, then go.", "See en.wikipedia.org, then go."),
        ("Try www.bbc.co.uk/news/world-1234. Or (http://www.w3.org)?", "Try bbc.co.uk. Or (w3.org)?"),
        ("详见https://example.com:8080/a/b?c=1。who knows", "详见example.com。who knows"),
        ("One\n\n---\n\nTwo", "One\nTwo"),
        ("Hi 👋🏽 all👨‍👩‍👧of you 🇬🇧☀️.", "Hi all of you ."),
        ("a<br>b\x1b\x00", "a b"),
        ("这是**重点**，*很*好😀。\n1、先煮\n2.再切", "这是重点，很好。\n先煮\n再切"),
        (r"So \(x\) is 2 \* y.", "So x is 2 * y."),
    ],
)
def test_markup_is_removed(text, expected):
    assert spoken([text]) == spoken(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("3 * 4", "3*4", "(1+2)*3", "2**8", "C#", "#1 is best", "-5", "It is -5 °C", "snake_case", "B♭"),
        *("1 < 2 > 0", "x <t", "42. That is the answer.", "1.5 litres", "1", "1.", "~5 km", "10 - 3"),
    ],
)
def test_meaning_is_kept(text):
    assert spoken(text) == text


@pytest.mark.parametrize("token", ["Sure,", "Yes!", "好的，", "It is 5", "**Yes."])
def test_plain_text_is_not_held_back(token):
    assert Speakable().feed(token) == token.lstrip("*")


@pytest.mark.parametrize(
    "opening", ["*" * 500, "-" * 500, "```" + "x" * 500, "[a](" + "x" * 5000, "| " * 500]
)
def test_unclosed_markup_does_not_silence_the_rest(opening):
    assert Speakable().feed(opening + " word" * MAX_HELD).endswith("word word")


def test_flush_starts_afresh():
    speakable = Speakable()
    assert speakable.feed("<think>hm") + speakable.flush() == ""
    assert speakable.feed("Hello") == "Hello"


PIECES = ["<think>", "</think>", "```", "1. ", "](", "http://", "www.", *"<>*_~`#-|[]()!\\.\n a1好😀"]


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.integers(1, 7))
def test_the_split_into_tokens_does_not_matter(text, size):
    result = spoken(text[start : start + size] for start in range(0, len(text), size))
    assert result == spoken([text])
    assert "😀" not in result
