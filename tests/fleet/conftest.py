import pytest

from device.cli.main import main
from tests.fleet.support import Fleet


@pytest.fixture(autouse=True)
def _at_home(tmp_path, monkeypatch):
    (tmp_path / "earshot").mkdir()
    (tmp_path / "earshot/config.toml").touch()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def earshot(capsys):
    """`earshot fleet ...`: the exit status, the output and the errors."""
    return lambda *words: (main(["fleet", *map(str, words)]), *capsys.readouterr())


@pytest.fixture
def fleet(tmp_path, earshot):
    fleet = Fleet(tmp_path, earshot)
    yield fleet
    fleet.close()
