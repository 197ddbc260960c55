"""Traces and releases come from other machines, and a card can garble what the speaker stored."""

import json
from contextlib import suppress

import msgspec
from hypothesis import example, given
from hypothesis import strategies as st

from device.audio.convert import wav
from device.cli.main import main
from device.diagnose.tracing import traces
from device.fleet.folder import FleetFolder
from device.messages.errors import EarshotError
from device.system.crypto import public_key, sign
from device.tts.base import AudioChunk
from device.tts.phrase_cache import PhraseCache
from device.update import environment
from device.update.release import check_fit, check_version, read_head
from tests.actions.support import House
from tests.formats.support import SAMPLES, TESTS
from tests.fuzz.support import altered, damaged, dump, fuzz
from tests.update.support import release

TRACE = traces.trace_files(TESTS / "diagnose/tracing/samples")[0].read_bytes().splitlines()
TELLING = [0, 1, *(n for n, line in enumerate(TRACE) if n > 1 and json.loads(line)[2:] not in ([], [[]]))]
KEY = FleetFolder(SAMPLES / "fleet").signing_key()
RELEASE = release(key=KEY, wheels={"a.whl": b"a wheel"})
MANIFEST = read_head(RELEASE.partition(b"\n")[0], [public_key(KEY)])


def changed_line(number):
    return st.tuples(st.just(number), altered(json.loads(TRACE[number])).map(dump) | damaged(TRACE[number]))


@fuzz(50)
@given(changed_line(0) | changed_line(1) | st.one_of(map(changed_line, TELLING[2:])))
def test_a_trace_is_shown_or_refused(tmp_path, capsys, change):
    number, line = change
    (tmp_path / "traces").mkdir(exist_ok=True)
    path = tmp_path / "traces/00000001-answered-a-1.jsonl"
    path.write_bytes(b"\n".join([*TRACE[:number], line, *TRACE[number + 1 :]]))
    for words in [["replay", path], *([["turns", path], ["turns"]] if number == 0 else [])]:
        status = main([*map(str, words), "--config=/dev/null", f"--set=device.state_dir={tmp_path}"])
        out, err = capsys.readouterr()
        assert "\x1b" not in out + err and "Traceback" not in err
        assert ("damaged" in err or "version" in err) if status == 2 else (out and not err)


@fuzz(50)
@given(damaged(RELEASE))
def test_a_damaged_release_gives_no_other_wheel(tmp_path, data):
    (tmp_path / "release").write_bytes(data)
    with suppress(EarshotError), (tmp_path / "release").open("rb") as file:
        manifest = read_head(file.readline(), [public_key(KEY)])
        wheels = environment.unpack(file, manifest, tmp_path)
        assert (manifest, [wheel.read_bytes() for wheel in wheels]) == (MANIFEST, [b"a wheel"])


@fuzz(100)
@given(altered(json.loads(msgspec.json.encode(MANIFEST))))
def test_a_signed_manifest_is_not_taken_on_trust(tmp_path, fields):
    with suppress(EarshotError):
        manifest = read_head(msgspec.json.encode(sign("release", dump(fields), KEY)), [public_key(KEY)])
        check_version(manifest.version, "0.1.0", None)
        check_fit(manifest, tmp_path, 1)
        assert (manifest.format, manifest.version) == (1, MANIFEST.version)
        assert 0 < manifest.size <= 1 << 30 and manifest.installed_size >= 0


@fuzz(50)
@given(altered(json.loads((TESTS / "actions/samples/schedule/schedule.json").read_bytes())))
def test_no_stored_schedule_stops_a_new_timer(tmp_path_factory, schedule):
    folder = tmp_path_factory.mktemp("state")
    (folder / "schedule").mkdir()
    (folder / "schedule/schedule.json").write_bytes(dump(schedule))
    house = House(folder)
    house.wait(1)
    assert house.do("get_timers") and house.do("get_alarms")
    house.do("set_timer", seconds=5, name="egg")
    assert "Your egg timer is done." in house.wait(5)


SETTINGS = """version = 1
[device]
groups = ["a", "b"]
[llm]
provider = "openai"
url = "http://user@unused.invalid:1/v1?key=b"
api_key = "hush"
extra_body = {a = [1.0]}
[[tts.fallback]]
speed = 1.5
"""


@fuzz(100)
@given(damaged(SETTINGS.encode(), SETTINGS.encode("utf-16")))
def test_a_settings_file_is_shown_or_refused(tmp_path, capsys, data):
    (path := tmp_path / "config.toml").write_bytes(data)
    status = main(["config", "show", "--changed", f"--config={path}"])
    out, err = capsys.readouterr()
    assert status == 0 or (status == 2 and str(path) in err and "hush" not in err)
    assert "\x1b" not in out + err


PHRASE = wav(bytes(range(40)), 22_050)


@fuzz(100)
@given(damaged(PHRASE))
@example(PHRASE[:16] + b"\xff" + PHRASE[17:])
@example(PHRASE[:24] + bytes(4) + PHRASE[28:])
def test_a_garbled_phrase_is_made_again(tmp_path, data):
    (cache := PhraseCache(tmp_path, "a")).put("Hi", [AudioChunk(b"ab", 22_050)])
    next(tmp_path.rglob("*.wav")).write_bytes(data)
    made = cache.get("Hi")
    assert (made.rate, len(made.pcm)) == (22_050, 40) if made else data != PHRASE
