"""The three kinds of file that people write, saved and typed in the ways that people do."""

import re

import pytest

from device.answer.intents.custom_commands import read_commands
from device.fleet.enrolment.csv_import import read_device_csv
from device.messages.errors import UsageError
from device.settings.load import load
from tests.formats.support import SAMPLES

READERS = {
    "config.toml": lambda path: load(path, environ={}).settings,
    "sentences.toml": lambda path: [(text, command.args) for text, command in read_commands(path)],
    "devices.csv": lambda path: read_device_csv(path).rows,
}
NAME = r"(?m)^\[+[a-z.]+\]+$|\b[a-z_]+(?= =)|^id,.*"  # sections, keys and headings
WORD = r"\b(true|false|en|zh|wake|openai|wyoming)\b"
WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


def spaced(text):
    text = re.sub(r'(?m)^(\w+ = )"(.*)"$', r'\1" \2 "', text)
    return re.sub(r"(?m)^(.+)$", "  \\1 \t", text).replace(" = ", "\t=  ").replace(",", " , ") + " \n\n"


WAYS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no-last-newline": str.rstrip,
    "upper-names": lambda text: re.sub(NAME, lambda found: found[0].upper(), text),
    "title-names": lambda text: re.sub(NAME, lambda found: found[0].title(), text),
    "upper-words": lambda text: re.sub(f'"?{WORD}"?', lambda found: f'"{found[1].upper()}"', text),
    "quoted-numbers": lambda text: re.sub(r"(?:(?<== )|(?<=,))[\d.]+(?=[,\n])", r'"\g<0>"', text),
    "stray-spaces": spaced,
    "no-break-spaces": lambda text: re.sub(r"(?<=\w) (?=\w)", "\xa0", text),
}


def read(tmp_path, name, way=lambda text: text):
    data = way((SAMPLES / "owner" / name).read_text())
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return READERS[name](tmp_path / name)


def test_the_clean_files(tmp_path):
    settings, commands, rows = (read(tmp_path, name) for name in READERS)
    assert (settings.device.name, settings.listen.sensitivity) == ("Küche 厨房", 0.6)
    assert (settings.audio.echo_cancel, settings.asr.fallback[0].provider) == (False, "wyoming")
    assert [args["payload"] for _, args in commands] == ["", "", "ON", "ON", "ON", "ON", "40"]
    assert [(row.id, row.settings["audio"]["volume"]) for row in rows] == [
        ("k-1", 40),
        ("007", 55),
        ("lift-2", 100),
    ]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", READERS)
def test_the_result_is_that_of_the_clean_file(tmp_path, name, way):
    clean = (SAMPLES / "owner" / name).read_text()
    assert WAYS[way](clean) not in (clean, clean.encode())
    assert read(tmp_path, name, WAYS[way]) == read(tmp_path, name)


@pytest.mark.parametrize("name", ["config.toml", "devices.csv"])
def test_numbers_and_choices_typed_in_full_width(tmp_path, name):
    def widen(text):
        return re.sub(r'"?\b(0\.6|55|en|false)\b"?', lambda found: f'"{found[1].translate(WIDE)}"', text)

    assert read(tmp_path, name, widen) == read(tmp_path, name)


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        (lambda text: text.replace("false", "False"), "lower case"),
        (lambda text: text.replace('"', "“"), "curly quotes"),
        (lambda text: text.replace(" = ", " =\xa0"), "no-break space"),
        (lambda text: f"```toml\n{text}```\n", "Remove the lines"),
        (lambda text: text.encode("gb18030"), "Save the file as UTF-8"),
    ],
)
@pytest.mark.parametrize("name", ["config.toml", "sentences.toml"])
def test_what_toml_forbids_is_refused_with_its_line_and_cause(tmp_path, name, way, cause):
    with pytest.raises(UsageError, match=rf"{name}, line \d+: .*{cause}"):
        read(tmp_path, name, way)
