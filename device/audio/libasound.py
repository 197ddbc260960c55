"""What PortAudio does not tell of ALSA, asked of the C library itself."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_size_t, c_void_p
from functools import cache

NONBLOCK = 1
SOUND_SERVERS = (b"pulse", b"pipewire", b"jack")


@cache
def _c() -> ctypes.CDLL:
    """The symbols that PortAudio's own calls reach."""
    ctypes.CDLL("libasound.so.2", ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(None)


@cache
def _null_stream() -> int:
    _c().fopen.restype = c_void_p
    return int(_c().fopen(os.devnull.encode(), b"we"))


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Drops what ALSA, JACK and PortAudio print for each format that is refused. Python's stderr stays."""
    stream = c_void_p.in_dll(_c(), "stderr")
    before, stream.value = stream.value, _null_stream()
    try:
        yield
    finally:
        stream.value = before


@contextlib.contextmanager
def _config() -> Iterator[c_void_p]:
    top = c_void_p()
    if (error := _c().snd_config_update_ref(byref(top))) < 0:
        raise OSError(f"ALSA's settings: {os.strerror(-error)}")
    try:
        yield top
    finally:
        _c().snd_config_unref(top)


def default_is_a_server() -> bool:
    node, kind = c_void_p(), c_char_p()
    with _config() as top:
        if _c().snd_config_search(top, b"pcm.default.type", byref(node)) == 0:
            _c().snd_config_get_string(node, byref(kind))
        return kind.value in SOUND_SERVERS


def card_behind(name: str, capture: bool) -> int | None:
    """The number of the card that a PCM such as `default` leads to. None for a sound server."""
    c, pcm = _c(), c_void_p()
    if c.snd_pcm_open(byref(pcm), name.encode(), capture, NONBLOCK) < 0:
        return None
    info = ctypes.create_string_buffer(c.snd_pcm_info_sizeof())
    number = c.snd_pcm_info_get_card(info) if c.snd_pcm_info(pcm, info) == 0 else -1
    c.snd_pcm_close(pcm)
    return number if number >= 0 else None


def define(name: str, target: str) -> None:
    """Names a PCM in this process. PortAudio opens only what it lists, and lists no PCM with arguments."""
    text, source = f'pcm.!{name} "{target}"\n'.encode(), c_void_p()
    with _config() as top:
        if _c().snd_input_buffer_open(byref(source), text, c_size_t(len(text))) == 0:
            _c().snd_config_load(top, source)
            _c().snd_input_close(source)
