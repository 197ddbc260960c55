import json
import subprocess
import sys

import jsonschema
import pytest

from device.api.mqtt.service import DuplicateIdDetector
from device.messages.health import BUCKETS_MS, Tally
from device.runtime.health import restarts
from device.runtime.health.restarts import RestartLog
from device.system.mqtt import messages
from tests.api.mqtt.support import check
from tools.schemas import FOLDER, schemas


def test_the_published_schemas_are_current_and_strict_enough_to_fail():
    assert {path.name: json.loads(path.read_text()) for path in FOLDER.iterdir()} == schemas(), (
        "Run: python -m tools.schemas"
    )
    for name, schema in schemas().items():
        jsonschema.Draft202012Validator.check_schema(schema)
        with pytest.raises(jsonschema.ValidationError):
            check(name.removesuffix(".json"), {})


def test_histograms_add_up_across_devices():
    one, other, both = Tally(), Tally(), Tally()
    for tally, ms in ((one, 0), (one, 50), (other, 51), (other, 99_999)):
        tally.count({"end_to_audio": ms}, "llm_timeout" if ms > 60 else None)
        both.count({"end_to_audio": ms})
    summed = one.histograms()["end_to_audio"] + other.histograms()["end_to_audio"]
    assert summed == both.histograms()["end_to_audio"] and summed.counts[:2] == [2, 1]
    assert summed.counts[len(BUCKETS_MS)] == 1 and other.failures() == {"llm_timeout": 1}


def test_only_a_claim_made_since_our_own_shows_a_duplicate_id():
    detector = DuplicateIdDetector(["before", "now"])
    for boot, found in (("replaced", False), ("now", False), ("before", False), ("other", True)):
        detector.on_claim(messages.encode(messages.Claim(1, boot)), True)
        assert detector.found == found


def test_each_way_to_end_is_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(restarts, "KERNEL_BOOT", tmp_path / "boot")

    def after(ended="", reboot="", result=""):
        if ended:
            RestartLog(tmp_path).end(ended)
        if reboot:
            (tmp_path / "boot").write_text(reboot)
        (tmp_path / restarts.RESULT_NAME).write_text(result)
        (runs := RestartLog(tmp_path)).begin()
        return runs.restarts

    assert (after().last, after("command").last, after("stopped").last) == (None, "command", "stopped")
    assert (after().last, after(result="watchdog\n").last) == ("killed", "watchdog")
    assert (after(reboot="a").last, after("stopped", reboot="b").last) == ("power_loss", "reboot")
    monkeypatch.setattr(restarts, "__version__", "99.0.0")
    assert after("stopped").last == "update" and after().by_reason["killed"] == 2 and after().total == 9


def test_without_a_broker_the_daemon_imports_none_of_the_fleet(tmp_path, defaults):
    code = (
        "import sys, pathlib, device.cli.run; from device.daemon import Daemon;"
        "from device.settings.load import load;"
        "Daemon(load(pathlib.Path('/dev/null')), None)._speaker.health(); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "device.runtime.health.report" in modules
    assert not [
        name for name in modules.split() if name.startswith(("device.fleet", "device.update", "paho", "nacl"))
    ]
