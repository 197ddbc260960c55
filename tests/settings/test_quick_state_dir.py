"""The quick look at device.state_dir must agree with the full load, or give no answer."""

import itertools
from pathlib import Path

from device.settings.load import DEFAULT, load
from device.settings.quick_state_dir import quick_state_dir

PLAIN_FILES = [
    b"",
    b'# state_dir = "/commented"\n[listen]\nmode = "wake"',
    b'version = 1\n[device]\nname = "Den"\nstate_dir = "/from/file"',
    b'device.state_dir = "relative/../folder"',
    b'device = {state_dir = "~/tilde"}',
    '[device]\r\nstate_dir = "/厨房"'.encode("utf-16"),
]
ODD_FILES = [
    b'[Device]\nstate_dir = "/case"',
    b'[device]\n"State-Dir" = "/dash"',
    b'[device]\nstate_dir = " /spaces "',
    b'[device]\nstate_dir = ""',
    b'[device]\n"st\\u0061te_dir" = "/escaped"',
    b"[device]\nstate_dir = 12",
]
PLAIN_VARIABLES = [{}, {"EARSHOT_DEVICE_STATE_DIR": "variable"}, {"STATE_DIRECTORY": "/unit:/other"}]
ODD_VARIABLES = [{"earshot_device_state_dir": "/lower"}, {"EARSHOT_DEVICE_STATE_DIR": ""}]
PLAIN_SETS = [[], ["device.state_dir=/one", "audio.volume=3", "device.id=den", "device.state_dir=two"]]
ODD_SETS = [["device.state_dir='/quoted'"], [" Device.State-Dir = /x"], ['device={state_dir="/table"}']]


def test_it_agrees_with_load_or_says_nothing(tmp_path):
    file = tmp_path / "earshot/config.toml"
    file.parent.mkdir()
    for text, variables, sets in itertools.product(
        PLAIN_FILES + ODD_FILES, PLAIN_VARIABLES + ODD_VARIABLES, PLAIN_SETS + ODD_SETS
    ):
        file.write_bytes(text)
        environ = variables | {"XDG_CONFIG_HOME": str(tmp_path), "HOME": str(tmp_path)}
        found = quick_state_dir(None, sets, environ)
        assert found == quick_state_dir(str(file), sets, environ)
        assert found or not (text in PLAIN_FILES and variables in PLAIN_VARIABLES and sets in PLAIN_SETS)
        if found:
            loaded = load(None, sets, environ)
            given = loaded.sources["device.state_dir"] != DEFAULT
            assert found == (Path(loaded.settings.device.state_dir), given), (text, variables, sets)


def test_it_leaves_errors_to_load(tmp_path):
    (tmp_path / "broken.toml").write_text("[device]\nstate_dir = ")
    assert quick_state_dir(str(tmp_path / "broken.toml"), [], {}) is None
    assert quick_state_dir(str(tmp_path / "absent.toml"), [], {}) is None
    assert quick_state_dir("/dev/null", ["device.stat_dir=/typo"], {}) is None
