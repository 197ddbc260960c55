"""The endurance benchmarks, shortened. docs/benchmarks.md has the commands at full length."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

# Python imports it at the start of every process. It keeps a MiB a second in the daemon and the recogniser.
LEAK = """
import sys, threading, time
def leak(kept=[]):
    while not time.sleep(1):
        kept.append(b"x" * (1 << 20))
if {"device", "device.backends.cascade.recogniser_child"} & set(sys.orig_argv):
    threading.Thread(target=leak, daemon=True).start()
"""


def benchmark(name, *arguments):
    argv = [sys.executable, "-m", f"tools.benchmarks.{name}", *arguments]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.stdout, done.stderr
    print(done.stderr, done.stdout)
    return json.loads(done.stdout)


def test_two_thousand_turns_with_failing_services_stay_level():
    figures = benchmark("soak_fast", "--turns=2000", "--days=0")
    assert figures["complaints"] == []
    outcomes = figures["turns"]["outcomes"]
    assert outcomes.pop("all well")["answered"] > 1300
    assert len(outcomes) == 3 and not any("answered" in failing for failing in outcomes.values())


def test_days_of_quiet_talk_and_outage_spare_the_flash():
    figures = benchmark("soak_fast", "--turns=0", "--days=4")
    assert figures["complaints"] == []
    assert figures["health"]["uptime_s"] > 4 * 86_400 and figures["health"]["vad_resets"] > 4000


def test_three_rounds_of_faults_in_a_noisy_room():
    figures = benchmark("soak_room", "--minutes=12", "--every=12")
    assert figures["complaints"] == []
    assert figures["faults"] == 30 and figures["outcomes"]["failed"]
    assert len(figures["features"]) == 7 and min(figures["features"].values()) >= 4


def test_a_leak_planted_in_the_daemon_and_in_a_child_is_found_in_each(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(LEAK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    figures = benchmark("soak_room", "--faults=asr kill", "--minutes=0.1", "--every=1")
    grown = {complaint.partition(" grew ")[0] for complaint in figures["complaints"]}
    assert {"daemon_heap_mib", "heap_mib:backends.cascade.recogniser_child"} <= grown
    assert len(figures["features"]) == 7
    assert "heap_mib:actions.calls.sip_child" in figures["levels"].keys() - grown


def test_speech_to_speech_stays_level_while_its_service_comes_and_goes():
    figures = benchmark("soak_fast", "--realtime", "--turns=600", "--days=0")
    assert figures["complaints"] == [] and figures["turns"]["speech_to_speech"] >= 200


@pytest.mark.parametrize(("setup", "most_mib"), [("cloud", 100), ("local", 600)])
def test_memory_fits_a_small_board(setup, most_mib):
    """Underruns and deadlines are the benchmark's to judge, on a quiet machine."""
    figures = benchmark("board", setup, "--turns=3")
    assert figures["peak_rss_mib"] < most_mib and figures["end_to_audio_ms"]["median"]


def test_the_local_models_stay_level():
    assert benchmark("soak_models", "--sentences=200")["complaints"] == []


def test_a_leak_planted_in_a_local_model_is_found_in_that_one(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(LEAK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    complaints = benchmark("soak_models", "--sentences=120")["complaints"]
    grown = {complaint.partition(" grew ")[0] for complaint in complaints}
    assert "heap_mib:backends.cascade.recogniser_child" in grown
    assert "heap_mib:tts.providers.piper_child" not in grown
