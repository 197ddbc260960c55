"""The Raspberry Pi's processor: the lock resolves for it, and a turn runs on it under qemu."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

from tests.emulators.outside import python_with

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

ROOT = Path(__file__).parents[2]
LOCK = ROOT / "tools/locks/runtime.txt"
COMPILED = ("pyaudio", "systemd-python")  # they have no wheel: the installer builds them
DEBIAN = ("python3", "libstdc++6", "python3-pyaudio", "python3-systemd")
# onnxruntime crashes unless this describes an ARM processor. These are a Pi 4's figures.
CPUINFO = "".join(
    f"processor\t: {n}\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n"
    "CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n"
    for n in range(os.cpu_count())
)

# Emulated models run about a hundred times slower, so the deadlines that are no settings are stretched too.
UNHURRIED = """
import dataclasses
from device.asr.providers import local as asr
from device.core import conversation
from device.tts.providers import piper
from device.system.workers import worker
asr.DECODE_TIMEOUT_S *= 20
conversation.TEXT_TIMEOUT_S *= 50
piper.CLAUSE_TIMEOUT_S *= 20
worker.LOAD_TIMEOUT_S *= 5
asr.LocalRecogniser.capabilities = dataclasses.replace(asr.LocalRecogniser.capabilities, final_timeout_s=600)
import device.__main__
"""


def uv_install(version, target, *words):
    uv = [python_with("uv", [["uv"]]), "-m", "uv", "pip", "install", "--python", sys.executable]
    platform = ["--python-version", version, "--python-platform", "aarch64-manylinux_2_36"]
    done = subprocess.run(
        [*uv, *platform, "--target", target, "--only-binary=:all:", *words],
        capture_output=True,
        text=True,
        env=os.environ | {"UV_SYSTEM_CERTS": "1"},
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_the_lock_resolves_with_wheels(version, tmp_path):
    locks = ["-r", LOCK, "-r", LOCK.with_name("build.txt")]
    sources = [f"--no-binary={name}" for name in COMPILED]
    plan = uv_install(version, tmp_path, "--dry-run", "--require-hashes", *sources, *locks)
    assert "+ onnxruntime==" in plan and ("+ lgpio==" in plan) == (version == "3.11")


def unpack_debian(folder):
    """Debian's arm64 packages, fetched with lists of their own so that the system's stay as they are."""
    for name in ("lists/partial", "cache/archives/partial"):
        (folder / "apt" / name).mkdir(parents=True)
    (folder / "apt/status").touch()
    options = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": folder / "apt",
        "Dir::State::status": folder / "apt/status",
        "Dir::Cache": folder / "apt/cache",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "install", "--download-only", "--no-install-recommends", *DEBIAN], check=True)
    for package in (folder / "apt/cache/archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, folder / "root"], check=True)
    shutil.rmtree(folder / "apt")


@pytest.fixture(scope="module")
def arm_python():
    if not shutil.which("qemu-aarch64-static"):
        if os.geteuid() or not shutil.which("apt-get"):
            pytest.skip("needs Debian's qemu-user-static")
        apt = ["apt-get", "-qq", "-oDPkg::Lock::Timeout=300", "install", "--no-install-recommends"]
        subprocess.run([*apt, "qemu-user-static"], check=True)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "earshot-tests")
    folder = cache / f"aarch64-{hashlib.sha256(LOCK.read_bytes()).hexdigest()[:12]}"
    root, python = folder / "root", folder / "root/usr/bin/python"
    if python.exists():
        return python
    shutil.rmtree(folder, ignore_errors=True)
    unpack_debian(folder)
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text(CPUINFO)
    real = (root / "usr/bin/python3").resolve()
    entries = LOCK.read_text().replace("\\\n", "").splitlines()
    (wheels := folder / "wheels.txt").write_text("\n".join(e for e in entries if not e.startswith(COMPILED)))
    site = root / f"usr/local/lib/{real.name}/dist-packages"
    uv_install(real.name.removeprefix("python"), site, "--require-hashes", "--no-deps", "-r", wheels)
    # -0 makes this script sys.executable, so that the child processes are emulated too.
    python.write_text(
        f'#!/bin/sh\nexec qemu-aarch64-static -cpu cortex-a72 -L "{root}" -0 "$0" "{real}" "$@"\n'
    )
    python.chmod(0o755)
    return python


def test_a_spoken_question_is_answered_on_aarch64(arm_python, defaults, clip, tmp_path):
    code = "import platform, pyaudio, systemd.daemon, sys; print(platform.machine(), sys.executable)"
    assert subprocess.check_output([arm_python, "-c", code], text=True).split() == [
        "aarch64",
        str(arm_python),
    ]
    slow = ["--set=turn.first_audio_timeout_s=600", "--set=tts.chunk_timeout_s=600"]
    words = ["ask", clip("What time is it?"), "--out", tmp_path / "reply.wav", "--json", "--config=/dev/null"]
    done = subprocess.run(
        [arm_python, "-c", UNHURRIED, *words, *slow, "--set=turn.acknowledge_after_s=0"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)
    turn = json.loads(done.stdout)
    assert turn["outcome"] != "failed" and "time" in turn["heard"].lower() and turn["reply"].startswith("It")
    samples, rate = soundfile.read(tmp_path / "reply.wav")
    assert (abs(samples) > 0.02).sum() > rate / 5
