import os

import pytest

from device.settings.paths import models_dir
from device.settings.schema import ModelSettings
from device.system.models.store import DEFAULT_VOICE, ModelStore
from tools.emulators.voices import Voices


@pytest.fixture
def voices():
    with Voices() as voices:
        yield voices


@pytest.fixture(scope="session")
def models():
    models = ModelSettings(dir=str(models_dir(os.environ)))
    if ModelStore(models).lacking([DEFAULT_VOICE]):
        pytest.skip("needs the default Piper voice: earshot models pull")
    return models
