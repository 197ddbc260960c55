from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from device.system.net.protocols.doubao import DoubaoFrame, DoubaoFrameKind, decode, encode

NUMBERS = st.none() | st.integers(-(2**31), 2**31 - 1)
FRAMES = st.builds(
    DoubaoFrame, st.sampled_from(DoubaoFrameKind), st.binary(), NUMBERS, st.booleans(), NUMBERS
)


def test_headers_are_those_of_the_vendors_client():
    assert encode(DoubaoFrame(DoubaoFrameKind.CLIENT_JSON, b"{}", 1))[:8].hex() == "1111110000000001"
    assert encode(DoubaoFrame(DoubaoFrameKind.CLIENT_AUDIO, b"ab", 2))[:8].hex() == "1121110000000002"
    assert (
        encode(DoubaoFrame(DoubaoFrameKind.CLIENT_AUDIO, b"", -3, last=True))[:8].hex() == "11231100fffffffd"
    )


def test_server_frames():
    assert decode(bytes.fromhex("11f01000 02aea591 00000002 7b7d")) == DoubaoFrame(
        DoubaoFrameKind.ERROR, b"{}", code=45000081
    )
    assert decode(bytes.fromhex("11931000 00000007 00000002 7b7d")) == DoubaoFrame(
        DoubaoFrameKind.SERVER_JSON, b"{}", 7, True
    )
    assert decode(bytes.fromhex("12901000 aaaaaaaa 00000000")) == DoubaoFrame(
        DoubaoFrameKind.SERVER_JSON, b""
    )


@settings(derandomize=True, deadline=None)
@given(FRAMES, st.integers(0, 1000))
def test_only_a_whole_frame_decodes(frame, place):
    data = encode(frame)
    assert decode(data) == frame
    place %= len(data)
    for wrong in (data[:place], data + b"x"):
        with pytest.raises(ValueError):
            decode(wrong)
    with suppress(ValueError):  # and no other exception
        decode(data[:place] + bytes([data[place] ^ 0x81]) + data[place + 1 :])


def test_unpacking_is_bounded():
    with pytest.raises(ValueError, match="over"):
        decode(encode(DoubaoFrame(DoubaoFrameKind.SERVER_JSON, bytes(3 << 20))))
