"""Choosing the local recogniser, and what it does for speech from across a room."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from device.asr.probe import transcribe
from device.asr.providers.local import LocalRecogniser, WhisperRecogniser
from device.asr.registry import local_kind, recogniser_from, unknown_models
from device.backends.cascade import MOONSHINE_CHILD
from device.cli.main import main
from device.locales import get_locale
from device.messages.errors import UsageError
from device.settings.load import load
from device.system.models.store import ModelStore, for_fallbacks, needed

RECOGNISER = get_locale("en").recogniser


def settings_of(*overrides):
    return load(Path("/dev/null"), overrides).settings


@pytest.mark.parametrize(
    ("name", "kind"),
    [("moonshine-base-en", LocalRecogniser), ("Whisper-Base", WhisperRecogniser), ("", LocalRecogniser)],
)
def test_a_model_is_chosen_by_name_and_fetched(name, kind):
    settings = settings_of(f"asr.model={name}")
    assert local_kind(settings.asr, settings) is kind
    assert [one for one in needed(settings) if "whisper" in one or "moonshine" in one] == [
        name.lower() or RECOGNISER
    ]


def test_a_clouds_model_name_does_not_choose_the_local_fallback():
    settings = settings_of("asr.provider=openai", "asr.api_key=k", "asr.model=whisper-small")
    assert RECOGNISER in for_fallbacks(settings) and "whisper-small" not in needed(settings) + for_fallbacks(
        settings
    )


def test_a_name_left_from_a_cloud_is_a_warning(capsys):
    assert not list(unknown_models(settings_of("asr.model=whisper-base")))
    assert main(["config", "check", "--config=/dev/null", "--set=asr.model=nova-3", "--json"]) == 0
    (warning,) = json.loads(capsys.readouterr().out)["warnings"]
    assert "'nova-3'" in warning and "whisper-small" in warning


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["asr.model=./gone"], "there is no folder"),
        (["asr.model=./"], "does not hold a whole recogniser"),
        (["asr.model=moonshine-base-en", "device.language=zh"], "only English"),
    ],
)
def test_a_model_that_cannot_work_is_refused(overrides, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = settings_of(*overrides)
    with pytest.raises(UsageError, match=cause):
        local_kind(settings.asr, settings)


def test_a_model_in_a_folder_hears_and_knows_the_wake_word(defaults, spoken, tmp_path):
    settings = settings_of(
        f"asr.model={shutil.copytree(ModelStore(defaults.models).path(RECOGNISER), tmp_path / 'm')}"
    )
    woken, plain = (spoken(text).tobytes() for text in ("Alexa, what time is it?", "Relax, what time is it?"))
    with (
        closing(recogniser_from(settings.asr, settings, MOONSHINE_CHILD)) as local,
        closing(local.open()) as stream,
    ):
        stream.expect("Alexa")
        stream.send(woken)
        stream.flush()
        assert stream.read(60).settled.lower().startswith("what time")
        assert local.score_phrase("Alexa", woken) + 3 < local.score_phrase("Alexa", plain)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", ["moonshine-base-en", "whisper-base"])
def test_the_larger_models_hear_english(name, spoken):
    settings = settings_of(f"asr.model={name}")
    ModelStore(settings.models).ensure([name])
    with closing(recogniser_from(settings.asr, settings, MOONSHINE_CHILD)) as local:
        local.start()
        heard, _ = transcribe(local, spoken("What time is it?").tobytes(), "asr")
        assert "time" in heard.settled.lower()
