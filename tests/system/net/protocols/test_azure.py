import re

import pytest

from device.system.net.protocols.azure import decode, encode_audio, encode_text


def test_a_text_message_has_an_empty_line_before_its_body():
    text = encode_text("Speech.Config", "AB12", "你好\r\n\r\n!")
    stamp = r"\d{4}-\d\d-\d\dT[\d:.]{12}Z"
    assert re.match(rf"Path:Speech.Config\r\nX-RequestId:AB12\r\nX-Timestamp:{stamp}\r\n.*json\r\n\r\n", text)
    message = decode(text)
    assert (message.path, message.request_id, message.body.decode()) == (
        "speech.config",
        "ab12",
        "你好\r\n\r\n!",
    )


@pytest.mark.parametrize("body", [b"", b"\r\n\r\n\xff"])
def test_a_binary_message_has_a_length_and_no_empty_line(body):
    data = encode_audio("ab", body)
    assert data[: 2 + int.from_bytes(data[:2])].endswith(b"Z\r\nX-StreamId:1\r\n")
    assert (decode(data).path, decode(data).body) == ("audio", body)


@pytest.mark.parametrize("message", ["", "{}", b"", b"\0\x20Path:a", b"\0\1\xff", "Path:" + "a" * 9000])
def test_malformed_messages(message):
    with pytest.raises(ValueError):
        decode(message)
