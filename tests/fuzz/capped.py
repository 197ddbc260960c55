"""A child that gives each parser its worst input, with little memory and processor time to spare.

It prints what came of each. One that goes past either cap ends the child.
"""

import gzip
import itertools
import re
import resource
import socket
import struct
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from device.api.mqtt.configure import changes
from device.api.mqtt.envelope import peek, unpack
from device.diagnose.tracing import traces
from device.messages.errors import EarshotError
from device.settings.load import load
from device.settings.schema import DeviceSettings
from device.system import control as wire
from device.system.mqtt import messages
from device.system.net.protocols import azure as azure_frames
from device.system.net.protocols import doubao as doubao_frames
from device.system.net.protocols import wyoming
from device.system.net.sse import SseParser
from device.tts.pcm_body import PcmBody
from device.update.release import MAX_HEAD_BYTES, read_head

MIB = 1 << 20
SPARE_BYTES, CPU_S = 96 * MIB, 2
FILLERS = (b"/", b" ", b":", b"?a", b"a.")
SUMMARY = b'{"version":1,"id":"a","time":"","outcome":"answered"}\n{"policy":{},"core":0}\n'


def deep(depth):
    return b"[" * depth + b"]" * depth


def wide(size):
    """The JSON that takes the most memory for its size."""
    return b"[" + b"{}," * (size // 3 - 20) + b"{}]"


def for_ever(feed, head, filler):
    for piece in itertools.chain([head], itertools.repeat(filler * (32_768 // len(filler)))):
        feed(piece)


def doubao(form, payload, size=None):
    return doubao_frames.decode(bytes([0x11, 0x90, form, 0]) + (size or len(payload)).to_bytes(4) + payload)


def wyoming_feed():
    decoder = wyoming.WyomingDecoder()
    return lambda data: decoder.feed(data) or list(iter(decoder.take, None))


def wyoming_data(data):
    assert wyoming_feed()(b'{"type":"a","data_length":%d}\n{"a":%s}' % (len(data) + 6, data))


def mqtt(payload, kind=messages.CommandMessage):
    peek(payload, "id")
    return unpack(payload, kind, DeviceSettings(id="den"), list)[0]


def command(value):
    return mqtt(b'{"id":"a","action":"say","args":{"a":%s}}' % value)


def wanted(section, name, value):
    message = mqtt(b'{"revision":1,"settings":{"%s":{"%s":%s}}}' % (section, name, value), messages.Wanted)
    values = changes(message.settings, {}, True, "")
    load(Path("/dev/null"), environ={}, read_files=False, pushed=values)


def long_texts():
    """What makes a careless pattern take the square of the length. The first needs no signature."""
    for name, filler in itertools.product([b"audio.quiet_hours", b"llm.url", b"mqtt.url"], FILLERS):
        try:
            wanted(*name.split(b"."), b'"http://%sx"' % (filler * (60_000 // len(filler))))
        except EarshotError as error:
            assert len(str(error)) < 500, name


def control(head, filler=b""):
    def send():
        with suppress(OSError):
            for_ever(theirs.sendall, head, filler) if filler else theirs.sendall(head)

    ours, theirs = socket.socketpair()
    sender = threading.Thread(target=send)
    sender.start()
    try:
        wire.receive(ours, 60)
    finally:
        ours.close()
        sender.join()
        theirs.close()


def sparse(read):
    with tempfile.NamedTemporaryFile() as file:
        file.truncate(1 << 30)
        read(Path(file.name))


PAST = {
    "doubao: a length of 4 GiB": lambda: doubao(0x10, b"{}", 2**32 - 1),
    "doubao: unpacks to 128 MiB": lambda: doubao(0x11, BOMB),
    "azure: 1 MiB of headers": lambda: azure_frames.decode("Path:a\r\n" * (MIB // 8)),
    "azure: a length past the end": lambda: azure_frames.decode(b"\xff\xffPath:a"),
    "sse: an endless line": lambda: for_ever(SseParser().feed, b"data:", b"x"),
    "sse: an endless event": lambda: for_ever(SseParser().feed, b"", b"data\n"),
    "wyoming: an endless line": lambda: for_ever(wyoming_feed(), b"{", b" "),
    "wyoming: a huge payload": lambda: for_ever(
        wyoming_feed(), b'{"type":"a","payload_length":1048577}\n', b"x"
    ),
    "wyoming: too deep": lambda: wyoming_data(deep(64)),
    "wyoming: far too deep": lambda: wyoming_data(deep(500_000)),
    "wav: an endless header": lambda: for_ever(PcmBody("", 24_000).feed, b"RIFF....WAVE", b"junk\0\0\0\0"),
    "wav: a chunk of 4 GiB": lambda: for_ever(
        PcmBody("", 24_000).feed, b"RIFF....WAVEfmt \xff\xff\xff\xff", b"x"
    ),
    "wav: 65,535 channels": lambda: PcmBody("", 24_000).feed(
        b"RIFF....WAVEfmt " + struct.pack("<IHHIIHH", 16, 1, 65_535, 8000, 0, 0, 16)
    ),
    "mqtt: just too large": lambda: command(wide(66_000)),
    "mqtt: the largest that is peeked at": lambda: command(wide(MIB // 8 - 100)),
    "mqtt: the largest packet": lambda: command(wide(4 * MIB)),
    "mqtt: too deep": lambda: command(deep(63)),
    "mqtt: far too deep": lambda: command(deep(30_000)),
    "wanted: a deep value": lambda: wanted(b"llm", b"extra_body", b'{"a":%s}' % deep(20)),
    "wanted: a deep list in a text": lambda: wanted(b"llm", b"fallback", b'"%s1"' % (b"[" * 60_000)),
    "wanted: a long name": lambda: wanted(b"audio", b"volume" * 10_000, b"1"),
    "wanted: a long choice": lambda: wanted(b"listen", b"mode", b'"%s"' % (b"wake" * 15_000)),
    "wanted: a long number": lambda: wanted(b"audio", b"volume", b"9" * 60_000),
    "control: an endless line": lambda: control(b"{", b" "),
    "control: too deep": lambda: control(b'{"a":%s}\n' % deep(64)),
    "control: a long number": lambda: control(b'{"a":%s}\n' % (b"9" * (MIB - 9))),
    "trace: 1 GiB": lambda: sparse(traces.read),
    "trace: 300,000 steps": lambda: traces.parse(SUMMARY + b"[0,{}]\n" * 299_000, "a"),
    "trace: too deep": lambda: traces.parse(SUMMARY + b'[0,{"a":%s}]' % deep(63), "a"),
    "release: too deep": lambda: read_head(b'{"a":%s}' % deep(MAX_HEAD_BYTES // 2 - 9), ["a"]),
    "settings: 1 GiB": lambda: sparse(lambda path: load(path, environ={})),
}
WITHIN = {
    "doubao": lambda: doubao(0x11, gzip.compress(bytes(MIB - 1))),
    "sse": lambda: SseParser().feed(b"data\n\n" * 5000 + b"data:" + b"x" * (MIB - 9) + b"\n\n"),
    "wyoming, wide": lambda: wyoming_data(wide(MIB)),
    "wyoming, deep": lambda: wyoming_data(deep(63)),
    "mqtt, wide": lambda: command(wide(65_000)),
    "mqtt, deep": lambda: command(deep(62)),
    "wanted": lambda: wanted(b"llm", b"extra_body", b'{"a":%s}' % wide(65_000)),
    "wanted, long texts": long_texts,
    "control, wide": lambda: control(b'{"a":%s}\n' % wide(MIB)),
    "control, deep": lambda: control(b'{"a":%s}\n' % deep(63)),
    "trace, wide": lambda: traces.parse(SUMMARY + b'[0,{"a":%s}]' % wide(2 * MIB - 99), "a"),
    "trace, long": lambda: traces.parse(SUMMARY + b"[0,{}]\n" * 19_998, "a"),
}


def cap(kind, most):
    resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


if __name__ == "__main__":
    BOMB = gzip.compress(bytes(128 * MIB), 1)
    control(b"{}\n")  # a thread's first start reserves address space
    cap(resource.RLIMIT_CORE, 0)
    used = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    cap(resource.RLIMIT_DATA, used + SPARE_BYTES)
    for name, attempt in (PAST | WITHIN).items():
        print(name, end="\t", flush=True)
        cap(resource.RLIMIT_CPU, int(began := time.process_time()) + CPU_S + 1)
        try:
            attempt()
            print("taken", end="\t")
        except (ValueError, EarshotError) as error:
            print("refused" if len(str(error)) < 500 else "quoted at length", end="\t")
        print(f"{(time.process_time() - began) * 1000:.0f} ms")
