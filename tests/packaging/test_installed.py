"""tools/install and the installed units, under a real systemd."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.daemon import WAKE_WORD
from tests.support.systemd import Machine
from tests.support.terminal import Typist

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

CONFIG = "/etc/earshot/config.toml"
SETTINGS = f"""
listen.wake_word = "{WAKE_WORD}"
privacy.log_words = true
turn.first_audio_timeout_s = 40
turn.acknowledge_after_s = 0
"""
# Numbers that are kept for experiments and have no driver: opening one ends in ENXIO, if it is allowed.
NODES = {"snd/pcmC0D0c": (60, "audio"), "gpiochip0": (61, "gpio"), "video0": (62, "audio")}
OPEN_NODES = """
import errno, os, sys
for name in sys.argv[1:]:
    try:
        os.open(f"/dev/{name}", os.O_RDWR)
    except OSError as error:
        print("node", name, errno.errorcode[error.errno])
"""


@pytest.fixture(scope="module")
def installed():
    with Machine() as machine:
        machine.run("groupadd", "--force", "gpio")  # as on Raspberry Pi OS
        (settings := machine.share / "settings.toml").write_text(SETTINGS)
        assert "waits for a sound card" in machine.install("--settings", settings).stderr
        yield machine


@pytest.fixture
def room(installed):
    with installed.room(echo=-10) as room:
        yield room


@pytest.fixture
def machine(installed, room):
    installed.run("systemctl", "restart", "earshot")  # returns once the daemon says that it is ready
    return installed


def health(machine, **how):
    return json.loads(machine.run("earshot", "status", "--json", check=False, **how).stdout)


def wait_for_another(machine, pid):
    machine.wait(lambda: machine.show("MainPID") != pid and machine.show("ActiveState") == "active")


def hold_a_turn(machine, room, plainly):
    assert health(machine)["ok"]
    room.play(plainly("What day is it?", 2))
    began = room.now()
    room.play(plainly(WAKE_WORD, 0.4, "What time is it?"))
    machine.wait(lambda: re.search(r"Turn .*heard=.*time.* reply=.It", machine.journal()))
    assert sum(end - start for start, end in room.sounds(began, 0.3)) > 0.7
    assert not re.search("heard=.*day", machine.journal())


def test_without_a_card_a_restart_returns_and_the_watchdog_leaves_it_alone(installed):
    installed.run("systemctl", "restart", "earshot")
    first = health(installed)
    assert "audio_unavailable" in [problem["code"] for problem in first["problems"]]
    installed.wait(lambda: time.sleep(2) or health(installed).get("uptime_s", 0) > 40, 120)
    assert health(installed)["boot"] == first["boot"]


def test_it_is_ready_and_answers_only_after_the_wake_word(machine, room, plainly):
    hold_a_turn(machine, room, plainly)


def test_the_watchdog_replaces_a_frozen_daemon(machine):
    machine.run("kill", "-STOP", pid := machine.show("MainPID"))
    wait_for_another(machine, pid)
    assert "Watchdog timeout" in machine.journal() and machine.show("NRestarts") == "1"
    assert health(machine)["ok"]


def test_it_stops_cleanly(machine):
    machine.run("systemctl", "stop", "earshot")
    assert [machine.show(name) for name in ("Result", "ExecMainStatus")] == ["success", "0"]
    assert not machine.run("pgrep", "-u", "earshot", check=False).stdout
    assert not machine.path("/var/lib/earshot/control.sock").exists()


def test_reload_puts_a_change_in_force(machine):
    machine.write("/tmp/name.toml", 'device.name = "Reloaded"')
    machine.run("earshot", "provision", "/tmp/name.toml")
    machine.run("systemctl", "reload", "earshot")
    machine.wait(lambda: health(machine).get("name") == "Reloaded")
    assert machine.show("NRestarts") == "0"


def test_reload_restarts_where_it_must_and_that_is_no_failure(machine):
    pid, before = machine.show("MainPID"), machine.journal()
    machine.write("/tmp/block.toml", "audio.block_ms = 20")
    machine.run("earshot", "provision", "/tmp/block.toml")
    machine.run("earshot", "reload")
    wait_for_another(machine, pid)
    assert "Failed with result" not in machine.journal().removeprefix(before)


def test_a_wrong_setting_is_named_and_starts_no_loop(machine):
    settings = machine.path(CONFIG).read_text()
    machine.write(CONFIG, settings.replace('"wake"\n', '"woke"\n'))
    machine.run("systemctl", "restart", "earshot", check=False)
    state = machine.show("SubState")
    machine.write(CONFIG, settings)
    assert state == "failed"
    machine.wait(lambda: 'Did you mean "wake"?' in machine.journal())


def test_the_sandbox_is_tight_and_lets_in_only_sound_and_gpio(machine):
    print(machine.run("systemd-analyze", "security", "--threshold=20", "earshot").stdout.splitlines()[-1])
    machine.write("/run/devices", "Character devices:\n 60 alsa\n 61 gpiochip\n 62 video4linux\n")
    machine.run("mount", "--bind", "/run/devices", "/proc/devices")
    machine.run("mkdir", "/dev/snd")
    for name, (major, group) in NODES.items():
        machine.run("mknod", "-m", "660", f"/dev/{name}", "c", major, 0)
        machine.run("chgrp", group, f"/dev/{name}")
    machine.write("/run/nodes.py", OPEN_NODES)
    drop_in = "/run/systemd/system/earshot.service.d/nodes.conf"
    machine.write(drop_in, f"[Service]\nExecStartPre=/usr/bin/python3 /run/nodes.py {' '.join(NODES)}\n")
    machine.run("systemctl", "daemon-reload")
    machine.run("systemctl", "restart", "earshot")
    machine.wait(lambda: "node video0" in machine.journal())
    opened = dict(re.findall(r"node (\S+) (\w+)", machine.journal()))
    machine.cut_power()  # clears /run and /dev
    machine.power_on()
    assert opened == {"snd/pcmC0D0c": "ENXIO", "gpiochip0": "ENXIO", "video0": "EPERM"}


def test_only_root_and_the_group_reach_the_socket_and_the_settings(machine):
    machine.run("useradd", "--user-group", "visitor")
    assert "may not read" in health(machine, user="visitor")["error"]
    bare = machine.run("earshot", "status", "--config=/dev/null", user="visitor", check=False)
    assert "may not open the control socket" in bare.stderr
    machine.run("usermod", "--append", "--groups", "earshot", "visitor")
    assert health(machine, user="visitor")["ok"]
    assert machine.run("stat", "-c", "%U:%G %a", CONFIG).stdout == "root:earshot 640\n"


def test_what_root_does_over_ssh_leaves_the_service_in_charge_of_its_files(machine):
    machine.run("rm", "-r", "/var/cache/earshot/models/silero-vad")
    machine.run("earshot", "models", "pull", online=True)
    machine.run("earshot", "ask", "--text", "Set a timer for ten hours.")
    machine.run("earshot", "doctor", check=False)
    machine.run("systemctl", "restart", "earshot")
    assert not machine.run("find", "/var/lib/earshot", "/var/cache/earshot", "!", "-user", "earshot").stdout


def test_setup_borrows_the_card_and_gives_it_back_even_if_ssh_drops(machine):
    pid = machine.show("MainPID")
    with Typist(machine.command("earshot", "setup")) as person:
        person.expect("Microphone")
        assert machine.show("ActiveState") == "inactive"
        person.hang_up()
        wait_for_another(machine, pid)


def test_setup_restarts_the_service_with_its_answers(machine):
    pid = machine.show("MainPID")
    done = machine.run("earshot", "setup", "--yes", "--speaker", "pulse")
    assert "is restarting" in done.stdout
    wait_for_another(machine, pid)
    machine.wait(lambda: 'speaker "pulse"' in machine.journal())


def test_a_file_on_the_boot_partition_is_taken_in_at_boot(installed):
    def boot_with(text):
        installed.write("/boot/firmware/earshot.toml", text)
        installed.cut_power()
        installed.power_on()
        installed.wait(lambda: "id" in health(installed))
        return health(installed)["id"], [path.name for path in installed.path("/boot/firmware").glob("ears*")]

    name, left = boot_with('device.id = "den"\nmqtt.uri = "x"')
    assert name != "den" and sorted(left) == ["earshot-error.txt", "earshot.toml"]
    assert boot_with('device.id = "den"') == ("den", [])
    assert installed.run("stat", "-c", "%U:%G %a", CONFIG).stdout == "root:earshot 640\n"


def test_a_newer_release_is_not_replaced_by_accident(machine):
    before = machine.run("readlink", "/opt/earshot/current").stdout.strip()
    machine.run("ln", "-sfn", "/opt/earshot/releases/999.0.0", "/opt/earshot/current")
    assert "--downgrade" in machine.install(check=False).stderr
    machine.run("mkdir", "/opt/earshot/releases/999.0.0", "/opt/earshot/releases/998.0.0")
    machine.install("--downgrade")
    assert machine.run("readlink", "/opt/earshot/current").stdout.strip() == before
    kept = machine.run("ls", "/opt/earshot/releases").stdout.split()
    assert set(kept) == {before.rpartition("/")[2], "999.0.0"}


def test_settings_and_data_outlast_a_rerun_and_an_uninstall_but_not_a_purge(machine):
    def left():
        places = ("/opt", "/etc", "/var/lib", "/var/cache", "/usr/local/bin", "/etc/systemd/system")
        places += ("/usr/local/share/bash-completion",)
        return machine.run("find", *places, "-maxdepth", "2", "-name", "earshot*").stdout.split()

    machine.run("earshot", "volume", "37")
    settings = machine.path(CONFIG).read_text()
    assert "Installing" not in machine.install().stderr and health(machine)["volume"] == 37
    machine.install("--uninstall")
    assert left() == ["/etc/earshot", "/var/lib/earshot"]
    assert not machine.run("pgrep", "-u", "earshot", check=False).stdout
    assert "is running" in machine.install().stderr
    assert health(machine)["volume"] == 37 and machine.path(CONFIG).read_text() == settings
    for _ in range(2):
        machine.install("--purge")
    assert not left() and machine.run("id", "earshot", check=False).returncode


def bare_debian(suite):
    if os.geteuid() or not shutil.which("apt-get"):
        pytest.skip("needs root on Debian")
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", f"earshot-tests/debian-{suite}")
    if not (root / ".complete").exists():
        subprocess.run(["apt-get", "-qq", "-oDPkg::Lock::Timeout=300", "install", "debootstrap"], check=True)
        shutil.rmtree(root, ignore_errors=True)
        argv = ["debootstrap", "--variant=minbase", "--include=systemd,ca-certificates", suite, root]
        subprocess.run(["unshare", "--mount", *argv], check=True)  # so that no mount outlives a failure
        (root / ".complete").touch()
    return root


def test_one_command_is_enough_on_a_bare_debian_13(plainly):
    with Machine(system=bare_debian("trixie")) as machine:
        for name in ("/etc/resolv.conf", *Path("/usr/local/share/ca-certificates").glob("*.crt")):
            machine.write(name, Path(name).read_text())  # to reach the network as this system does
        machine.run("update-ca-certificates")
        (settings := machine.share / "settings.toml").write_text(SETTINGS)
        assert "waits for a sound card" in machine.install("--settings", settings).stderr
        assert machine.run("/opt/earshot/current/bin/python", "-V").stdout.startswith("Python 3.13")
        print(machine.run("systemd-analyze", "security", "--threshold=20", "earshot").stdout.splitlines()[-1])
        plugin = [
            "apt-get",
            "-qq",
            "install",
            "--no-install-recommends",
            "libasound2-plugins",
        ]  # for the room
        machine.run(*plugin, online=True, timeout=900)
        with machine.room(echo=-10) as room:
            machine.run("systemctl", "restart", "earshot")
            hold_a_turn(machine, room, plainly)
