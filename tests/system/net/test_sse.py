import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device.system.net.sse import SseEvent, SseParser

TEXT = "\ufeffdata: 你好\n\n: comment\n\nevent: error\nid: 1\ndata:a\ndata:  b\n\ndata: unfinished"


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(0, 100), max_size=40))
def test_any_split_and_line_ending_gives_the_same_events(ending, cuts):
    data, parser, cuts = TEXT.replace("\n", ending).encode(), SseParser(), sorted(cuts)
    events = [e for a, b in zip([0, *cuts], [*cuts, None], strict=True) for e in parser.feed(data[a:b])]
    assert events == [SseEvent("message", "你好".encode()), SseEvent("error", b"a\n b")]


@pytest.mark.parametrize("piece", [b"x" * 4096, b"data: " + b"x" * 4096 + b"\n"], ids=["line", "event"])
def test_nothing_grows_without_bound(piece):
    parser = SseParser()
    with pytest.raises(ValueError, match="over"):
        for _ in range(300):
            parser.feed(piece)
