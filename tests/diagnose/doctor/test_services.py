"""Real requests to emulated services and a real broker, each broken in one way."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import wait
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from device.api.control import ControlServer
from device.cli.doctor import render
from device.diagnose.doctor.card_tests import CardTests
from device.diagnose.doctor.checks import attempt, run_all
from device.diagnose.doctor.network import NetworkChecks, _hosts
from device.diagnose.doctor.run import InProcessTarget
from device.diagnose.doctor.services import broker, service_probes
from device.settings.schema import AsrSettings, Settings
from tests.diagnose.support import doctor, findings, lay_out, settings_of, wrong
from tests.support.daemon import earshot, flags, through
from tests.support.mosquitto import Mosquitto
from tests.system.net.tls import make_certificate, serving
from tools.emulators import Cloud

KEY = "key-of-the-doctors-test"
PATIENT = {f"{stage}.connect_timeout_s": 60 for stage in ("asr", "llm", "tts")}
PATIENT |= {"turn.first_audio_timeout_s": 60, "tts.chunk_timeout_s": 60}


def keyed(cloud):
    cloud.deepgram.key = cloud.chat.key = cloud.speech.key = KEY
    return through(cloud) | PATIENT


@pytest.fixture
def cloud():
    with Cloud() as cloud:
        yield cloud


@pytest.fixture
def examine(tmp_path, monkeypatch):
    machine = lay_out(tmp_path / "root", {})
    monkeypatch.setattr(type(machine), "run", lambda *_: "")  # this machine's NTP is not under test

    def run(values, config="/dev/null", services=True):
        settings = settings_of(values, config)
        return findings(
            (service_probes(settings) if services else {}) | NetworkChecks(settings, machine).probes()
        )

    return run


def test_each_service_gets_a_real_request(cloud, examine):
    checks = examine(keyed(cloud))
    assert wrong(checks) == {}
    assert "hello" in checks["asr"]["detail"]
    assert "POST" in {one.method for one in cloud.chat.requests} & {
        one.method for one in cloud.speech.requests
    }
    assert checks["round_trip"]["status"] != "skip"
    assert checks["clock"]["status"] == "ok"
    assert not [one for one in cloud.chat.requests if one.method == "HEAD" and KEY in str(one.headers)]


@pytest.mark.parametrize(("section", "service"), [("asr", "deepgram"), ("llm", "chat"), ("tts", "speech")])
def test_a_refused_key_spent_credit_and_a_rate_limit_are_told_apart(cloud, examine, section, service):
    settings, faults = keyed(cloud), getattr(cloud, service).faults
    assert wrong(examine(settings | {f"{section}.api_key": "other"})) == {section: "fail key_refused"}
    for faults.refuse, faults.refuse_with, code in (
        (402, "", "no_credit"),
        (429, "insufficient_quota", "no_credit"),
        (429, "slow down", "rate_limited"),
    ):
        assert wrong(examine(settings)) == {section: f"fail {code}"}


def test_fallbacks_are_tried_too(cloud, examine, tmp_path):
    settings, config = keyed(cloud), tmp_path / "config.toml"
    config.write_text(
        "".join(
            f'[[{stage}.fallback]]\nprovider = "{settings[f"{stage}.provider"]}"\nmodel = "m"\n'
            f'url = "{settings[f"{stage}.url"]}"\napi_key = "stale"\nconnect_timeout_s = 60\n'
            for stage in ("asr", "llm", "tts")
        )
    )
    checks = examine(settings, config)
    assert wrong(checks) == {f"{stage}.fallback.1": "fail key_refused" for stage in ("asr", "llm", "tts")}
    assert "llm.fallback.1.api_key" in checks["llm.fallback.1"]["fix"]


def test_a_certificate_that_is_not_trusted(examine, tmp_path):
    certificate = make_certificate(tmp_path)
    with Cloud(tls=serving(certificate)) as cloud:
        assert wrong(examine(keyed(cloud))) == dict.fromkeys(("asr", "llm", "tts", "tls"), "fail tls")
        trusted = examine(keyed(cloud) | {"network.ca_file": certificate})
    assert (wrong(trusted), trusted["tls"]["status"]) == ({}, "ok")


def test_a_certificate_from_the_future_points_at_the_clock(examine, tmp_path):
    certificate = make_certificate(tmp_path, first_year=2098)
    with Cloud(tls=serving(certificate)) as cloud:
        checks = examine(keyed(cloud) | {"network.ca_file": certificate})
    assert wrong(checks) == dict.fromkeys(("asr", "llm", "tts", "tls", "clock"), "fail clock")
    assert "timedatectl set-ntp true" in checks["clock"]["fix"]


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_HEAD(self):
            time.sleep(server.delay_s)
            self.send_response_only(404)
            self.send_header("Date", formatdate(time.time() + server.ahead_s, usegmt=True))
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.delay_s = server.ahead_s = 0
        server.settings = {"llm.provider": "openai", "llm.url": f"http://127.0.0.1:{server.server_port}/v1"}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_clock_that_a_server_contradicts(server, examine):
    server.ahead_s = 40 * 86400
    checks = examine(server.settings, services=False)
    assert wrong(checks) == {"clock": "fail clock"}
    assert "40 days behind" in checks["clock"]["detail"]


def test_a_clock_from_before_the_installation(examine, monkeypatch):
    monkeypatch.setattr("device.diagnose.doctor.network.time.time", lambda: -200_000.0)
    assert wrong(examine({}, services=False)) == {"clock": "fail clock"}


def test_a_slow_round_trip(server, examine):
    server.delay_s = 0.32
    check = examine(server.settings, services=False)["round_trip"]
    assert (check["status"], check["code"]) == ("warn", "slow_round_trip")


def test_a_name_that_does_not_resolve(defaults):
    alone = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if subprocess.run([*alone, "true"], check=False).returncode:
        pytest.skip("needs a network namespace")
    settings = {"mqtt.url": "mqtt://broker.invalid"}
    for stage in ("asr", "llm", "tts"):
        settings |= {f"{stage}.provider": "openai", f"{stage}.url": "https://service.invalid/v1"}
    command = [*alone, sys.executable, "-m", "device", "doctor", "--json", "--config=/dev/null"]
    done = subprocess.run([*command, *flags(settings)], capture_output=True, check=False)
    named = {check["name"] for check in json.loads(done.stdout)["checks"] if check["code"] == "dns"}
    assert (done.returncode, named) == (1, {"dns", "asr", "llm", "tts", "mqtt"})


def test_the_broker():
    def finding(**more):
        values = {"mqtt.url": mosquitto.url, "mqtt.username": "den", "mqtt.password": KEY}
        values |= {"mqtt.ca_file": mosquitto.ca_file} | {f"mqtt.{key}": value for key, value in more.items()}
        check = attempt("mqtt", lambda: broker(settings_of(values)))
        return check.code or check.status

    with Mosquitto(login=("den", KEY), tls=True) as mosquitto:
        assert [finding(), finding(password="other"), finding(ca_file="")] == ["ok", "login_refused", "tls"]
        mosquitto.stop()
        assert finding() == "unreachable"


def test_a_key_that_only_the_daemon_has_is_tried_by_the_daemon(cloud, tmp_path, defaults):
    values = keyed(cloud) | {"device.state_dir": tmp_path}
    inside = InProcessTarget(CardTests(settings_of(values), None, None, None), dict)
    handlers = {
        "status": lambda _: {"state": "idle", "version": "1", "problems": []},
        "doctor": lambda args: inside.ask("service", args),
    }
    (control := ControlServer(tmp_path, handlers)).start()
    try:
        checks = doctor(settings_of(values | {"llm.api_key": "", "tts.api_key": "wrong"}))
    finally:
        control.close()
    assert checks["llm"]["status"] != "fail"
    assert checks["tts"]["code"] == "key_refused"


def test_checks_run_at_once_and_one_that_hangs_or_breaks_hides_no_other(monkeypatch):
    def once_the_quick_ones_are_done(futures, timeout_s):
        wait([*futures][:-1], 60)
        wait(futures, timeout_s)

    monkeypatch.setattr("device.diagnose.doctor.checks.wait", once_the_quick_ones_are_done)
    together, never = threading.Barrier(2), threading.Event()
    probes = {
        "a": lambda: str(together.wait(30)),
        "b": lambda: str(together.wait(30)),
        "broken": lambda: 1 / 0,
    }
    results = run_all(probes | {"hung": never.wait}, time.monotonic() + 0.05)
    never.set()
    assert [check.code or check.status for check in results] == ["ok", "ok", "broken", "timeout"]


def test_the_report_fits_80_columns_and_keeps_commands_whole():
    command = "`sudo nmcli connection modify preconfigured 802-11-wireless.powersave 2`"
    checks = [
        {
            "name": "tts.fallback.1",
            "status": "fail",
            "detail": f"At {'x' * 150} \x1b[2J{'好' * 60}",
            "fix": "No.",
        },
        {"name": "wifi", "status": "warn", "detail": "On.", "fix": f"To keep it off for good, {command}."},
    ]
    text = render(checks)
    assert max(len(line) + line.count("好") for line in text.splitlines()) <= 80
    assert command in text
    assert (text.count("好"), "\x1b" in text) == (60, False)


@pytest.mark.slow
def test_the_command_ends_in_15_s_when_every_service_hangs(cloud, defaults):
    settings = keyed(cloud)
    cloud.deepgram.faults.freeze = cloud.chat.faults.freeze = cloud.speech.faults.freeze = True
    with Mosquitto() as mosquitto:
        mosquitto.freeze()
        began = time.monotonic()
        done = earshot("doctor", "--json", settings=settings | {"mqtt.url": mosquitto.url})
        assert time.monotonic() - began < 15
    failed = {check["name"] for check in json.loads(done.stdout)["checks"] if check["status"] == "fail"}
    assert failed >= {"asr", "llm", "tts", "mqtt"}
    assert "models" not in failed


def test_azure_in_china_is_looked_for_at_its_own_host():
    settings = Settings(asr=AsrSettings(provider="azure", region="chinaeast2"))
    assert [endpoint.host for endpoint, _ in _hosts(settings)] == ["chinaeast2.stt.speech.azure.cn"]
