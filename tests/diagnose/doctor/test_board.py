"""Faults that only a board can have, from the files and programs that a board would show."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from device.diagnose.doctor import host
from device.diagnose.doctor.checks import attempt
from device.diagnose.doctor.run import DoctorTarget, run_checks
from device.diagnose.machine import Machine, user_name
from device.messages.errors import Fault, ServiceError
from device.settings import paths
from device.system.store.files import lacks_inodes
from tests.diagnose.support import PATIENCE_S, by_name, lay_out, settings_of, wrong
from tools.emulators import Cloud

UID, WHO = 54321, user_name(54321)
CARD = "proc/asound/card1"
ONBOARD = """ 0 [vc4hdmi0       ]: vc4-hdmi - vc4-hdmi-0
                      vc4-hdmi-0
"""
USB = """ 1 [USB            ]: USB-Audio - Jabra SPEAK 410 USB
                      Jabra SPEAK 410 USB at usb-xhci-hcd.0-1, full speed
"""
CONTROLS = """Simple mixer control 'PCM',0
  Capabilities: pvolume pswitch pswitch-joined
  Playback channels: Front Left - Front Right
  Limits: Playback 0 - 11
  Mono:
  Front Left: Playback {pcm}
  Front Right: Playback {pcm}
Simple mixer control 'Headphone',0
  Mono: Playback [off]
Simple mixer control 'Speaker',0
  Mono: Playback [{speaker}]
Simple mixer control 'Mic',0
  Capabilities: pvolume cvolume pswitch cswitch
  Limits: Playback 0 - 31 Capture 0 - 16
  Mono: Playback 0 [0%] [-23.00dB] [off] Capture 0 [0%] [0.00dB] [{mic}]
"""


def amixer(pcm="9 [82%] [-4.00dB] [on]", mic="on", speaker="on"):
    controls = CONTROLS.format(pcm=pcm, mic=mic, speaker=speaker)
    return {"usr/sbin/amixer": f'[ "$1 $2" = "-c 1" ] && echo "{controls}"'}


HEALTHY = amixer() | {
    "proc/device-tree/model": "Raspberry Pi 5 Model B Rev 1.0\0",
    "proc/asound/cards": ONBOARD + USB,
    "proc/asound/card0/pcm0p/info": "name: MAI PCM i2s-hifi-0\n",
    f"{CARD}/pcm0c/info": "name: USB Audio\n",
    f"{CARD}/pcm0p/info": "name: USB Audio\n",
    f"{CARD}/pcm0c/sub0/status": "closed\n",
    "sys/class/thermal/thermal_zone0/temp": "51200\n",
    "sys/class/hwmon/hwmon2/name": "rpi_volt\n",
    "sys/class/hwmon/hwmon2/in0_lcrit_alarm": "0\n",
    "sys/class/net/wlan0/operstate": "up\n",
    "sys/class/net/wlan0/phy80211/name": "phy0\n",
    "usr/sbin/vcgencmd": "echo throttled=0x0",
    "usr/sbin/iw": "echo Power save: off",
    "usr/sbin/nmcli": 'echo "Anna\'s flat"',
    "usr/sbin/timedatectl": "echo yes",
}
PIPEWIRE = {"etc/alsa/conf.d/99-pipewire-default.conf": "pcm.!default {\n    type pipewire\n}\n"}
SESSION = {
    "proc/800/comm": "pipewire\n",
    "proc/800/cgroup": f"0::/user.slice/user-{UID}.slice/user@{UID}.service/session.slice/pipewire.service\n",
}
HELD = {
    f"{CARD}/pcm0c/sub0/status": "state: RUNNING\nowner_pid   : 705\n",
    "proc/705/status": "Name:\tarecord\nTgid:\t700\n",
    "proc/700/comm": "arecord\n",
}
NO_MICROPHONE = "There is no sound card with a free microphone. Plug one in."
NO_CARD = "The sound card would not open ([Errno -9985] Device unavailable). Stop whatever holds it."


class Daemon(DoctorTarget):
    """Answers as a daemon does whose card has that problem."""

    problem, problem_way = None, ""
    running = True

    def health(self):
        return {"state": "idle", "version": "1", "problems": []} if self.running else None

    def ask(self, what, args):
        user = {"pid": 99, "uid": UID, "groups": [UID]}
        card = {"problem": self.problem, "problem_way": self.problem_way}
        return card | {"user": user, "muted": False, "silent": False, "channels": []}


@pytest.fixture(scope="module")
def services(defaults):
    with Cloud() as cloud:
        yield {
            "asr.provider": "deepgram",
            "asr.url": cloud.deepgram.url,
            "tts.provider": "openai",
            "tts.url": cloud.speech.url,
            "asr.connect_timeout_s": 60,
            "tts.connect_timeout_s": 60,
        }


@pytest.fixture
def board(tmp_path, monkeypatch, services):
    def examine(files=(), settings=(), **daemon):
        machine = lay_out(tmp_path / "root", HEALTHY | dict(files))
        monkeypatch.setenv("PATH", f"{machine.root}/usr/sbin:{os.environ['PATH']}")
        monkeypatch.delenv("ALSA_CONFIG_PATH", raising=False)
        chosen = settings_of(services | {"audio.input": "Jabra", "audio.output": "jabra"} | dict(settings))
        deadline = time.monotonic() + PATIENCE_S
        with closing(Daemon(chosen, Path(chosen.device.state_dir), deadline)) as target:
            vars(target).update(daemon)
            return by_name(run_checks(target, deadline, machine=machine)["checks"])

    return examine


def test_a_healthy_board_passes_each_check_and_skips_none_of_its_own(board):
    checks = board()
    assert wrong(checks) == {}
    for name in ("microphone", "speaker", "mixer", "sound_server", "power", "heat", "wifi", "clock", "disk"):
        assert checks[name]["status"] == "ok", checks[name]


@pytest.mark.parametrize(
    ("files", "name", "finding", "command"),
    [
        ({"sys/class/hwmon/hwmon2/in0_lcrit_alarm": "1"}, "power", "fail under_voltage", "vcgencmd"),
        ({"usr/sbin/vcgencmd": "echo throttled=0x50005"}, "power", "fail under_voltage", "vcgencmd"),
        ({"usr/sbin/vcgencmd": "echo throttled=0x50000"}, "power", "warn under_voltage", "vcgencmd"),
        ({"sys/class/thermal/thermal_zone0/temp": "84300"}, "heat", "fail hot", "measure_temp"),
        ({"usr/sbin/vcgencmd": "echo throttled=0x80000"}, "heat", "warn hot", "measure_temp"),
        ({"usr/sbin/iw": "echo Power save: on"}, "wifi", "warn power_saving", "modify 'Anna'\"'\"'s flat'"),
        ({"usr/sbin/timedatectl": "echo no"}, "clock", "warn not_synchronised", "timedatectl set-ntp true"),
        (amixer(mic="off"), "mixer", "fail mixer_muted", "amixer -c 1 sset Mic capture 80% cap"),
        (amixer(speaker="off"), "mixer", "fail mixer_muted", "amixer -c 1 sset Speaker playback"),
        (amixer(pcm="0 [0%] [-99.00dB] [on]"), "mixer", "fail mixer_muted", "amixer -c 1 sset PCM playback"),
    ],
)
def test_each_fault_is_named_alone(board, files, name, finding, command):
    checks = board(files)
    assert wrong(checks) == {name: finding}
    assert command in checks[name]["fix"]


@pytest.mark.parametrize(
    ("files", "wanted", "code", "words"),
    [
        ({"proc/asound/cards": ONBOARD}, "jabra", "no_card", "arecord -l"),
        (
            {"proc/asound/cards": ONBOARD, "proc/device-tree/hat/product": "Codec Zero\0"},
            "default",
            "no_overlay",
            'HAT "Codec Zero"',
        ),
        ({"dev/snd/pcmC1D0c": ""}, "jabra", "no_permission", f"sudo usermod -aG audio {WHO}"),
        (HELD, "jabra", "busy", "sudo kill 700"),
        (HELD | {"proc/700/comm": "pipewire"}, "hw:1,0", "busy", "mask --now pipewire.socket"),
        (HELD | {"proc/705/status": "Tgid:\t99"}, "jabra", "no_device", "earshot setup"),  # its own
        (PIPEWIRE, "default", "no_session", f"loginctl enable-linger {WHO}"),
        ({}, "default", "wrong_card", "Jabra SPEAK 410 USB: USB Audio (hw:1,0)"),
    ],
)
def test_a_microphone_that_does_not_open_gets_its_deeper_cause(board, files, wanted, code, words):
    checks = board(files, {"audio.input": wanted}, problem=NO_MICROPHONE, problem_way="input")
    assert wrong(checks) == {"microphone": f"fail {code}"}
    assert words in checks["microphone"]["detail"] + checks["microphone"]["fix"]
    assert checks["speaker"]["status"] == "skip"


def test_a_problem_of_the_whole_card_fails_both_halves(board):
    assert wrong(board(HELD, problem=NO_CARD)) == {"microphone": "fail busy", "speaker": "fail no_device"}


def test_pipewire_in_a_login_session_works_now_but_is_named(board):
    default = {"audio.input": "default"}
    checks = board(PIPEWIRE | SESSION, default)
    assert wrong(checks) == {"sound_server": "warn ends_at_logout"}
    assert f"sudo loginctl enable-linger {WHO}" in checks["sound_server"]["fix"]
    assert wrong(board()) == {}, "a card chosen by name does not go through it"
    assert wrong(board({f"var/lib/systemd/linger/{WHO}": ""}, default)) == {}


def test_an_installed_service_that_is_down_is_a_fault(board, monkeypatch, tmp_path):
    monkeypatch.setattr(paths, "SERVICE_STATE_DIR", tmp_path / "service")
    own = {"device.state_dir": tmp_path / "service"}
    assert wrong(board({}, own, running=False)) == {}
    unit = {"etc/systemd/system/earshot.service": ""}
    assert wrong(board(unit, own, running=False)) == {"daemon": "fail not_running"}


def test_pins_without_a_chip(board, monkeypatch, tmp_path):
    monkeypatch.setattr("device.system.board.panel.DEVICES", tmp_path)
    monkeypatch.delenv("GPIOZERO_PIN_FACTORY", raising=False)
    checks = board({}, {"gpio.talk": 17}, running=False)
    assert wrong(checks) == {"gpio": "fail gpio"}
    assert "no GPIO chip" in checks["gpio"]["detail"]


def test_a_model_with_one_wrong_byte(board, defaults, tmp_path):
    shutil.copytree(Path(defaults.models.dir, "silero-vad"), tmp_path / "models/silero-vad")
    with (tmp_path / "models/silero-vad/silero_vad.onnx").open("r+b") as model:
        first = model.read(1)
        model.seek(0)
        model.write(bytes([first[0] ^ 1]))
    checks = board({}, {"models.dir": tmp_path / "models"})
    assert wrong(checks) == {"models": "fail damaged"}
    assert "earshot models pull" in checks["models"]["fix"]


def test_a_fallback_without_its_model(board, defaults, tmp_path):
    shutil.copytree(Path(defaults.models.dir, "silero-vad"), tmp_path / "models/silero-vad")
    assert wrong(board({}, {"models.dir": tmp_path / "models"})) == {"models": "warn no_fallback"}


def test_a_local_model_that_is_late_fails_only_without_a_healthy_daemon(board, monkeypatch):
    def late(settings):
        def probe():
            raise ServiceError(Fault.TIMEOUT, "Late.")

        return {"asr": probe, "tts": probe}

    monkeypatch.setattr("device.diagnose.doctor.run.service_probes", late)
    for running, status in ((True, "warn"), (False, "fail")):
        checks = board({}, {"tts.provider": "piper", "tts.url": ""}, running=running)
        assert (checks["asr"]["status"], checks["tts"]["status"]) == ("fail", status)


def test_what_a_machine_lacks_is_skipped_not_passed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for check in (host.power, host.heat, host.wifi):
        assert attempt("", lambda check=check: check(Machine(tmp_path))).status == "skip"


@pytest.mark.parametrize(
    ("total", "free", "lacking"),
    [(600, 1, True), (600, 500, False), (10**6, 999, True), (10**6, 5000, False), (0, 0, False)],
)
def test_inodes_are_missed_before_the_last_is_gone(total, free, lacking):
    assert lacks_inodes(os.statvfs_result((4096, 4096, 0, 0, 0, total, free, free, 0, 255))) == lacking


@pytest.mark.parametrize(
    ("options", "code"),
    [("size=64k", "disk_full"), ("size=1g,nr_inodes=1", "disk_full"), ("ro", "read_only")],
)
def test_a_real_disk_without_room(tmp_path, options, code):
    script = (
        "import sys, pathlib; from device.diagnose.doctor import checks, host;"
        "print(checks.attempt('disk', lambda: host.disk(pathlib.Path(sys.argv[1], 'state'))).code)"
    )
    inside = f'mount -t tmpfs -o {options} none "$0" || exit 77; exec "$1" -c "$2" "$0"'
    command = ["unshare", "-rm", "sh", "-c", inside, tmp_path, sys.executable, script]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 77 or done.stderr.startswith("unshare"):
        pytest.skip("needs a mount namespace")
    assert done.stdout.strip() == code, done.stderr
