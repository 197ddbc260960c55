"""From a release's bytes to a virtual environment that is safely on the disk. Needs no network."""

import hashlib
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import BinaryIO

from device.messages.errors import EarshotError
from device.system.crypto import Untrusted
from device.update.release import Manifest

BLOCK_BYTES = 1 << 20
STEP_TIMEOUT_S = 3600
SYSTEM_PACKAGES = Path("/usr/lib/python3/dist-packages")


def unpack(source: BinaryIO, manifest: Manifest, work: Path) -> list[Path]:
    """Copies first: the daemon may hold `source` open, and change it after it has been read."""
    copy, digest = work / "wheels.zip", hashlib.sha256()
    with copy.open("wb") as file:
        while block := source.read(min(BLOCK_BYTES, manifest.size + 1 - file.tell())):
            digest.update(block)
            file.write(block)
    if digest.hexdigest() != manifest.sha256:
        raise Untrusted("The release is not the one that was signed.", "Copy or download it again.")
    with zipfile.ZipFile(copy) as archive:
        wheels = [Path(archive.extract(name, work)) for name in archive.namelist()]
    copy.unlink()
    return wheels


def _run(what: str, work: Path, *argv: str | Path) -> str:
    environment = {"PATH": "/usr/bin:/bin", "TMPDIR": str(work), "PIP_CONFIG_FILE": "/dev/null"}
    try:
        done = subprocess.run(
            argv,
            cwd=work,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=STEP_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise EarshotError(f"{what}: it took over {STEP_TIMEOUT_S} s.", "Check the card.") from None
    if done.returncode:
        said = done.stderr.strip().rpartition("\n")[2][:300].rstrip(".") or f"exit status {done.returncode}"
        raise EarshotError(f"{what}: {said}.")
    return done.stdout.strip()


def _keep_system_links(old: Path, new: Path) -> None:
    """The installer links in a system package where there is no wheel, as for lgpio on Python 3.13."""
    for link in old.glob("lib/python3.*/site-packages/*"):
        copy = new / link.relative_to(old)
        if link.is_symlink() and link.readlink().parent == SYSTEM_PACKAGES and not copy.exists():
            copy.symlink_to(link.readlink())


def build(wheels: list[Path], target: Path, old: Path, work: Path) -> None:
    """In place, since a virtual environment cannot be moved. `target` is named after its version."""
    pip = next((wheel for wheel in wheels if wheel.name.startswith("pip-")), None)
    if not pip:
        raise EarshotError("The release has no wheel of pip.", "Build it with tools/release.")
    python, base = target / "bin/python", getattr(sys, "_base_executable", sys.executable)
    _run("Cannot make a virtual environment", work, base, "-I", "-m", "venv", "--without-pip", target)
    offline = ("--no-index", "--no-deps", "--no-cache-dir", "--disable-pip-version-check", "--quiet")
    _run("Cannot install the wheels", work, python, "-I", pip / "pip", "install", *offline, *wheels)
    _keep_system_links(old, target)
    # A release that spoke well but could not update itself would need a technician on site.
    said = _run("The release's own updater fails", work, python, "-I", "-m", "device.update", "--self-test")
    if said != target.name:
        raise EarshotError(f"Release {target.name} calls itself {said[:40]}.", "Build it with tools/release.")
    shutil.rmtree(work)
    _run("Cannot flush the release to the disk", target, "sync", "--file-system", target)
