"""What ships beside the code: the unit, the wheel, the locks and the table of licences."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from device.system.models.manifest import read_manifest

ROOT = Path(__file__).parents[2]
UNIT = ROOT / "systemd/earshot.service"
needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


def names(requirements):
    return {found[0].lower() for line in requirements if (found := re.match(r"\w[\w.-]*", line))}


def locked(name):
    return names((ROOT / f"tools/locks/{name}.txt").read_text().splitlines())


@needs_systemd
def test_the_units_exposure_is_at_most_two(tmp_path):
    copy = tmp_path / UNIT.name
    copy.write_text(UNIT.read_text())
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=20", copy]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@needs_systemd
def test_systemd_knows_every_line_of_the_unit(tmp_path):
    copy = tmp_path / UNIT.name
    copy.write_text(UNIT.read_text().replace("/opt/earshot/current/bin/earshot", "/bin/true"))
    done = subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", copy], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_the_wheel_carries_the_manifest_the_units_and_every_data_file(tmp_path):
    pytest.importorskip("hatchling")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path)
    assert (tmp_path / "device/data/systemd/earshot.service").read_text() == UNIT.read_text()
    data = [path for path in ROOT.glob("device/**/*.*") if not path.suffix.startswith(".py")]
    data = [path.relative_to(ROOT) for path in data if "__pycache__" not in path.parts]
    assert {".toml", ".npz", ".js", ".html"} <= {path.suffix for path in data}
    assert all((tmp_path / path).read_bytes() == (ROOT / path).read_bytes() for path in data)
    code = "from device.system.models import manifest as m; print(m.__file__, *m.read_manifest())"
    file, *models = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert Path(file).is_relative_to(tmp_path) and models == list(read_manifest())


def test_the_locks_cover_the_project_and_name_no_host():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for name, requirements in {
        "runtime": project["project"]["dependencies"],
        **project["project"]["optional-dependencies"],
        **project["dependency-groups"],
    }.items():
        assert names(requirements) <= locked(name), "Run tools/lock."
        assert "://" not in (ROOT / f"tools/locks/{name}.txt").read_text()


def extras():
    return list(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"])


def test_the_set_up_knows_each_extra_and_a_speaker_gets_no_web_server():
    assert re.search(r"^EXTRAS=\((.*)\)", (ROOT / "tools/setup.sh").read_text(), re.M)[1].split() == extras()
    assert "aiohttp" not in locked("runtime")


def test_every_runtime_package_and_model_has_a_row_of_licence():
    rows = set(re.findall(r"^\| `(.+?)`", (ROOT / "docs/reference/licences.md").read_text(), re.M))
    assert locked("runtime").union(read_manifest(), *map(locked, extras())) <= rows


def test_tools_run_reports_a_wrong_setting_as_json(tmp_path):
    """With this environment in place of the set-up."""
    shutil.copy(ROOT / "tools/run", tmp_path)
    (tmp_path / "setup.sh").write_text(f"VENV={shlex.quote(sys.prefix)}; set_up() {{ :; }}")
    command = [tmp_path / "run", "ask", "--text", "hi", "--set", "audio.volum=3"]
    for option in ([], ["--json"]):
        done = subprocess.run(command + option, capture_output=True, text=True, check=False)
        assert done.returncode == 2 and "audio.volume" in done.stderr and bool(done.stdout) == bool(option)
    assert json.loads(done.stdout)["ok"] is False
