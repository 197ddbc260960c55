"""The endurance benchmarks, shortened. docs/benchmarks.md has the commands at full length."""

import json
import subprocess
import sys

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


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


@pytest.mark.parametrize(("setup", "most_mib"), [("cloud", 150), ("local", 600)])
def test_memory_fits_a_small_board(setup, most_mib):
    """Underruns and deadlines are the benchmark's to judge, on a quiet machine."""
    figures = benchmark("board", setup, "--turns=3")
    assert figures["peak_rss_mib"] < most_mib and figures["end_to_audio_ms"]["median"]


def test_the_local_models_stay_level():
    assert benchmark("soak_models", "--sentences=200")["complaints"] == []
