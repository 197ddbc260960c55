from tests.tts.conftest import voices  # noqa: F401
