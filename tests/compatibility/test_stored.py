"""What release 340e492 stored opens whole. The keys and passwords in its files guard nothing."""

import json
import shutil
import time
import tomllib
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.compatibility import tour
from tests.compatibility.pins import FOLDER, digest, recorded
from tests.support.daemon import earshot

STORED, TESTS = FOLDER / "stored", Path(__file__).parents[1]
SCHEDULE = "state/schedule/schedule.json"
PUSHED = {"turn.patience": "patient", "timers.snooze_s": 120}

pytestmark = pytest.mark.timeout(600)


def as_if_just_set(schedule):
    """Moves its times to the present, or every timer would have run out long ago."""
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    boot = time.clock_gettime(time.CLOCK_BOOTTIME)
    for entry in schedule["waiting"]:
        for clock in filter(None, map(entry.get, ("countdown", "set_unsynced"))):
            left = clock["ends"] - clock["seen"]
            clock |= {"boot_id": boot_id, "seen": boot, "ends": boot + left, "wall": time.time() + left}
        if "local" in entry:
            due = datetime.fromisoformat(entry["local"])
            weeks = (datetime.now() + timedelta(hours=1) - due) // timedelta(weeks=1) + 1
            entry["local"] = (due + timedelta(weeks=weeks)).isoformat()
    return schedule


@pytest.fixture
def den(tmp_path, defaults):
    """Today's speaker with the old files, on a broker that still has the old logins and ACL."""
    folder = shutil.copytree(STORED, tmp_path / "stored")
    (folder / SCHEDULE).write_text(json.dumps(as_if_just_set(json.loads((STORED / SCHEDULE).read_text()))))
    login = tomllib.loads((folder / "fleet/manager.toml").read_text())["mqtt"]
    with tour.speaker_in(folder) as speaker:
        rules = (folder / "fleet/broker/passwords", folder / "fleet/broker/acl")
        speaker.broker.restrict(*rules, (login["username"], login["password"]))
        speaker.mqtt = speaker.broker.subscribe("earshot/#")
        yield speaker


def in_force(den, keys):
    settings = den.cli("config", "show")["settings"]
    return {key: settings[key.partition(".")[0]][key.partition(".")[2]] for key in keys}


def entries(den):
    """Without the clocks, which move."""
    clocks = ("countdown", "local", "set_unsynced")
    return [
        {name: value for name, value in entry.items() if name not in clocks}
        | {
            "ends": round(entry["countdown"]["ends"]) if "countdown" in entry else None,
            "at": "local" in entry,
        }
        for entry in json.loads((den.folder / SCHEDULE).read_text())["waiting"]
    ]


def test_the_speakers_files(den):
    before = entries(den)
    den.start()
    health = den.cli("status", status=(0, 1))
    assert (health["name"], health["groups"]) == ("Den 书房", ["east", "upstairs"])
    assert (health["volume"], health["muted"]) == (35, True)
    stored_boot = json.loads((STORED / "state/runs/runs.json").read_text())["kernel_boot"]
    same_boot = stored_boot == Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    assert health["restarts"]["by_reason"] == {"settings": 1, "stopped" if same_boot else "reboot": 1}
    assert (
        health["settings"]["revision"] == json.loads((STORED / "state/pushed.json").read_text())["revision"]
    )
    assert in_force(den, PUSHED) == PUSHED

    said = " ".join(map(den.act, ("get_timers", "get_alarms", "get_reminders", "list_memories")))
    names = [args.get("name") or args["text"] for _, args in tour.HOUSEHOLD]
    assert [name for name in names if name not in said] == []
    den.act("set_timer", seconds=600, name="tea")  # so that today's code writes the schedule again
    *kept, new = entries(den)
    assert (kept, new["name"]) == (before, "tea")

    again = den.command("set_volume", action="set_volume", args={"level": 90})
    assert (again["repeated"], again["result"]) == (True, {"volume": 35})
    assert den.cli("understand", "switch on the lamp")["args"]["reply"] == "Done."
    den.act("call_for_help")
    den.heard("help")
    assert not list(den.folder.rglob("*.damaged-*"))


def test_the_managers_folder(den):
    def secrets():
        return {path.name: tomllib.loads(path.read_text()) for path in (den.folder / "fleet").rglob("*.toml")}

    (den.folder / "state/pushed.json").unlink()
    den.start()
    assert den.cli("fleet", "resend")["sent"] == 1
    pushed = den.folder / "state/pushed.json"
    den.wait(lambda: pushed.exists() and "made-up" in pushed.read_text())  # signed and sealed by the old keys
    assert in_force(den, ["timers.snooze_s"]) == {"timers.snooze_s": 120}
    assert [one["id"] for one in den.cli("fleet", "list")["devices"] if one["enrolled"]] == ["den"]
    before = secrets()
    den.cli("fleet", "enroll", "speakers.csv")
    assert secrets() == before  # and the retired speaker stays retired


def samples():
    """Those that the release kept for its own tests, wherever they are now."""
    found = {digest(path): path for path in TESTS.glob("**/samples/**/*") if path.is_file()}
    return {name: found.get(sha256) for name, sha256 in recorded("samples").items()}


def test_no_sample_of_a_format_is_edited_or_gone():
    assert [name for name, path in samples().items() if not path] == []


def test_each_trace_opens_and_replays_or_names_its_release():
    traces = [
        *STORED.rglob("*.jsonl"),
        *(path for name, path in samples().items() if name.endswith(".jsonl")),
    ]
    assert len(traces) == 4
    for path in traces:
        summary, *rest = map(json.loads, path.read_text().splitlines())
        words = summary.pop("words") or {}
        shown = json.loads(earshot("turns", path, "--json").stdout)
        assert {name: shown[name] for name in summary} == summary
        assert shown.get("heard") == words.get("heard")
        if rest:
            replayed = json.loads(earshot("replay", path, "--json").stdout)
            if "error" in replayed:
                assert f"the release that made it, {summary['earshot']}" in replayed["fix"]
            else:
                steps = rest[1 + rest[0]["first"] :]
                assert [one["event"]["type"] for one in replayed["steps"]] == [
                    step[1]["type"] for step in steps
                ]
