"""Whatever release 340e492 offered is still offered."""

import json
import subprocess
import sys

import pytest

from tests.compatibility import settings, survey, tour
from tests.compatibility.pins import fields, lost, recorded, schema_fields
from tests.support.daemon import EARSHOT


def output_of(*argv):
    done = subprocess.run(argv, cwd=survey.ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_commands_tools_emulators_schemas_and_trace_events():
    today = json.loads(output_of(sys.executable, "-m", survey.__name__))
    parts = ("commands", "tools", "emulators", "schemas", "trace_events")
    gone = [line for part in parts for line in lost(recorded(part), today[part])]
    assert not gone, "\n".join(gone)


@pytest.mark.parametrize("way", settings.WAYS)
def test_each_setting_takes_its_choices_and_bounds(way, tmp_path):
    (tmp_path / "sample").write_text("made-up")
    cases = [case for case in recorded("settings") if way in case["ways"]]
    results = [(case, settings.shown(case["given"], way, tmp_path)) for case in cases]
    assert cases
    assert [(case["given"], shown) for case, shown in results if shown != case["shown"]] == []


def test_each_code_is_still_in_the_source():
    """The tests of each fault make it happen; this keeps them from being renamed along with the code."""
    words = survey.words_in_source()
    assert [code for codes in recorded("codes").values() for code in codes if code not in words] == []


def test_what_the_installed_units_and_updater_call():
    calls = recorded("entry_points")
    version = output_of(*EARSHOT, "--version").split()[1]
    assert output_of(sys.executable, *calls["updater"], "--self-test") == f"{version}\n"
    for command in calls["commands"]:
        name, *words = command.split()
        assert not survey.parser_of("device", name).parse_known_args(words)[1]
    assert output_of(f"{sys.prefix}/bin/earshot", "--version").split()[1] == version


@pytest.mark.timeout(900)
def test_json_fields_topics_actions_and_metrics(tmp_path, clip):
    gone = lost(recorded("tour"), tour.take(tmp_path, clip(tour.QUESTION)))
    assert not gone, "\n".join(gone)


def _action(**level):
    required = level.pop("required", [])
    return schema_fields(
        "act", {"type": "object", "properties": {"level": level}, "required": required}, {}, True
    )


@pytest.mark.parametrize(
    ("old", "wider", "narrower"),
    [
        (fields("x", {"a": 1}), fields("x", {"a": 1.5, "b": 1}), fields("x", {"b": 1})),
        (fields("x", [{"a": 1}]), fields("x", [{"a": None}]), fields("x", [{"a": "1"}])),
        (_action(maximum=100), _action(), _action(maximum=99)),
        (_action(minimum=1), _action(minimum=0), _action(minimum=2)),
        (_action(enum=["up"]), _action(enum=["up", "down"]), _action(enum=["down"])),
        (_action(), _action(type="integer"), _action(required=["level"])),
        ({"f() order": ["a"]}, {"f() order": ["a", "b"]}, {"f() order": ["b", "a"]}),
        ({"x has": ["a"]}, {"x has": ["b", "a"]}, {}),
    ],
)
def test_an_offer_may_grow_but_not_shrink(old, wider, narrower):
    assert not lost(old, wider) and lost(old, narrower)
