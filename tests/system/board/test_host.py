import subprocess
import sys

from device.system.board import host

HUNGRY = "import time\nheld = b'x' * 2**27\nwhile time.process_time() < 0.3: pass\nprint(flush=True); input()"


def test_a_childs_memory_and_processor_time_count(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "MIN_CPU_WINDOW_S", 0)
    used = []
    measure = host._cpu.percent
    monkeypatch.setattr(host._cpu, "percent", lambda seconds: used.append(seconds) or measure(seconds))
    before = host.figures(tmp_path)
    with subprocess.Popen(
        [sys.executable, "-c", HUNGRY], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        after = host.figures(tmp_path)
        child.kill()
    assert after["memory_mib"] - before["memory_mib"] > 100
    assert used[1] - used[0] > 0.25 and after["cpu_percent"] > 0
    assert after["disk_free_mib"] > 0 and after["load"] >= 0


def test_what_cannot_be_read_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "THERMAL_ZONE", tmp_path / "temp")
    assert not {"temperature_c", "disk_free_mib"} & set(host.figures(tmp_path / "absent"))
    host.THERMAL_ZONE.write_text("48312\n")
    assert host.figures(tmp_path)["temperature_c"] == 48.3


def test_a_pis_throttling_and_wifi_are_read(tmp_path, monkeypatch):
    for name in ("THROTTLED", "HWMON", "WIRELESS"):
        monkeypatch.setattr(host, name, tmp_path / name)
    assert not {"throttled", "wifi_dbm"} & set(host.figures(tmp_path))
    (sensor := host.HWMON / "hwmon1").mkdir(parents=True)
    (sensor / "name").write_text("rpi_volt\n")
    (sensor / "in0_lcrit_alarm").write_text("1\n")
    assert host.figures(tmp_path)["throttled"] == 1
    host.THROTTLED.write_text("50005\n")
    host.WIRELESS.write_text(
        "Inter-| sta-|   Quality        |   Discarded packets               | Missed | WE\n"
        " face | tus | link level noise |  nwid  crypt   frag  retry   misc | beacon | 22\n"
        " wlan0: 0000   49.  -61.  -256        0      0      0      3      0        0\n"
        " wlan1: 0000    0  -256  -256        0      0      0      0      0        0\n"
    )
    assert (host.figures(tmp_path)["throttled"], host.figures(tmp_path)["wifi_dbm"]) == (0x50005, -61)
