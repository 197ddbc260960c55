"""A retired model is named as such, with the fix, wherever its owner looks."""

import json
import re
from datetime import date
from pathlib import Path

import msgspec
import pytest

from device.cli.main import main
from device.diagnose.doctor import services
from device.diagnose.doctor.checks import attempt
from device.messages.errors import Fault
from device.settings import retired
from device.settings.schema import ServiceSettings, Settings
from device.system.net.endpoint import Endpoint
from device.tts.providers import openai
from tests.system.net.support import fails
from tests.tts.support import TEXT, client, say
from tools.emulators import Cloud, tone
from tools.emulators.voices import Voices

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def today(monkeypatch):
    class Calendar(date):
        now = date(2026, 12, 25)

        @classmethod
        def today(cls):
            return cls.now

    for module in (retired, openai):
        monkeypatch.setattr(module, "date", Calendar)
    return Calendar


def warnings(capsys, *settings):
    assert main(["config", "check", "--json", "--config=/dev/null", *(f"--set={s}" for s in settings)]) == 0
    return " ".join(json.loads(capsys.readouterr().out)["warnings"])


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        (
            "llm.model=gpt-4.1-mini",
            'retires the model gpt-4.1-mini on 2027-01-14. Set llm.model = "gpt-6-luna"',
        ),
        (
            "llm.strong_model=gpt-5-2025-08-07",
            "retired the model gpt-5-2025-08-07 on 2026-12-11. Set llm.strong",
        ),
        ("llm.model=gpt-4o-2024-05-13", "on 2026-10-23"),
        ("asr.model=whisper-1", 'on 2027-02-26. Set asr.model = "gpt-transcribe"'),
        ("tts.voice=nova", "tts-1 on 2027-01-06. From that day Earshot speaks through gpt-realtime-2.1-mini"),
    ],
)
def test_config_check_warns(capsys, setting, words):
    assert words in warnings(capsys, f"{setting[:3]}.provider=openai", setting)


@pytest.mark.parametrize("setting", ["llm.model=gpt-6-luna", "llm.model=gpt-4", "tts.model=tts-1"])
def test_a_current_model_and_a_self_hosted_namesake_get_no_warning(capsys, setting):
    stage = setting[:3]
    assert not warnings(capsys, f"{stage}.provider=openai", f"{stage}.url=http://nas.invalid/v1", setting)


def test_the_doctor_warns_while_it_works_and_explains_once_it_fails(today):
    with Cloud() as cloud:
        llm = {"provider": "openai", "url": cloud.chat.url, "model": "gpt-4.1-mini"}
        settings = msgspec.convert({"llm": llm, "turn": {"first_audio_timeout_s": 60}}, Settings)
        check = attempt("llm", services.service_probes(settings)["llm"])
        assert (check.status, check.code) == ("warn", "retiring") and "2027-01-14" in check.detail
        today.now, cloud.chat.faults.refuse = date(2027, 1, 14), 404
        check = attempt("llm", services.service_probes(settings)["llm"])
    assert check.status == "fail" and re.search("retired the model gpt-4.1-mini.*gpt-6-luna", check.fix)


@pytest.mark.parametrize(
    ("status", "body", "fix"),
    [
        (
            400,
            '{"error": {"message": "Gone.", "code": "model_decommissioned"}}',
            "has been retired. Set llm.model",
        ),
        (
            404,
            '[{"error": {"message": "This model is no longer available."}}]',
            "has been retired. Set llm.model",
        ),
        (410, "Gone", "has been retired. Check llm.url"),
        (400, '[{"error": {"message": "API key not valid."}}]', "Check llm.api_key"),
        (400, '{"error": {"message": "Your credit balance is too low."}}', "Add credit"),
    ],
)
def test_other_vendors_refusals_are_explained(status, body, fix):
    endpoint = Endpoint.of(
        "It", "llm", ServiceSettings(url="http://a.invalid", model="old"), "http", "http://HOST"
    )
    refusal = endpoint.refusal(status, body.encode())
    assert fix in refusal.fix and "{" not in refusal.cause


def test_the_docs_offer_no_model_with_an_end_date():
    text = "".join(page.read_text() for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")))
    models = re.findall(r'^(?:# )?(?:strong_)?model = "(.+?)"', text, re.MULTILINE)
    assert "gpt-6-luna" in models and not [model for model in models if retired.retirement_of(model)]


@pytest.mark.parametrize(
    ("settings", "output"),
    [
        ({}, {"voice": "alloy", "speed": 1}),
        ({"model": "tts-1-hd", "voice": "nova", "speed": 2}, {"voice": "marin", "speed": 1.5}),
        ({"model": "gpt-4o-mini-tts", "voice": "coral", "style": "calmly"}, {"voice": "coral"}),
    ],
)
def test_released_voice_settings_keep_speaking_once_the_route_has_gone(settings, output):
    with Voices() as voices, client("openai", (server := voices.openai_realtime).url, **settings) as voice:
        assert [say(voice), say(voice, "Again?")] == [tone(TEXT), tone("Again?")]
    assert [one.path for one in server.requests if one.method == "POST"] == ["/v1/audio/speech"]
    assert output.items() <= server.bodies[0]["audio"]["output"].items() and not server.violations
    assert settings.get("style", "") in server.bodies[0]["instructions"]


@pytest.mark.parametrize(("day", "realtime"), [(5, False), (6, True)])
def test_at_openai_the_voice_switches_on_the_day(today, monkeypatch, day, realtime):
    monkeypatch.setattr(retired, "OPENAI_HOST", "127.0.0.1")
    today.now = date(2027, 1, day)
    with Voices() as voices, client("openai", (server := voices.openai_realtime).url) as voice:
        assert say(voice) == tone(TEXT)
    assert server.requests[0].path == ("/v1/realtime" if realtime else "/v1/audio/speech")


def test_a_self_hosted_voice_at_a_wrong_path_is_reported_as_such():
    with (
        Voices() as voices,
        client("openai", voices.openai.url + "/wrong") as voice,
        fails(Fault.BAD_REQUEST, r"Check tts\.url"),
    ):
        say(voice)
