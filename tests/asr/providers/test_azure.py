from contextlib import closing

import pytest

from device.asr.providers.azure import AzureRecogniser
from device.messages.errors import Fault, UsageError
from device.settings.schema import AsrSettings, NetworkSettings
from device.system.net.endpoint import ProviderConfig
from tests.system.net.support import KEY, fails, read_until, send, speech
from tools.emulators import Cloud


@pytest.fixture
def server():
    with Cloud() as cloud:
        yield cloud.azure


def assert_speech_fails(server, fault):
    config = ProviderConfig(AsrSettings(url=server.url), "en", NetworkSettings(), "asr")
    with closing(AzureRecogniser(config).open()) as stream, fails(fault):
        send(stream, speech(300))
        read_until(stream, bool)


@pytest.mark.parametrize(
    ("region", "domain"),
    [("westeurope", "microsoft.com"), ("chinaeast2", "azure.cn"), ("usgovvirginia", "azure.us")],
)
def test_the_region_names_the_host(region, domain):
    endpoint = AzureRecogniser(
        ProviderConfig(AsrSettings(region=region, api_key=KEY), "en", NetworkSettings(), "asr")
    )._endpoint
    assert (endpoint.tls, endpoint.host) == (True, f"{region}.stt.speech.{domain}")


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"region": "a.invalid/", "api_key": KEY}, r"asr\.region"),
        ({"region": "westeurope"}, "needs a key"),
        ({"url": "ws://a.invalid/speech/recognition/interactive/cognitiveservices/v1"}, "conversation"),
    ],
)
def test_bad_settings(table, words):
    with pytest.raises(UsageError, match=words):
        AzureRecogniser(ProviderConfig(AsrSettings(**table), "en", NetworkSettings(), "asr"))


@pytest.mark.parametrize(("query", "language"), [("", "zh-CN"), ("?language=zh-HK&format=detailed", "zh-HK")])
def test_a_bare_host_gets_the_path_and_the_owners_language_wins(server, query, language):
    AzureRecogniser(
        ProviderConfig(
            AsrSettings(url=server.url.removesuffix(server.path) + query), "zh", NetworkSettings(), "asr"
        )
    ).open().close()
    assert dict(server.requests[0].query) == {"language": language, "format": "simple"}


@pytest.mark.parametrize(
    ("close", "fault"),
    [
        ((1007, "Quota exceeded. Cid: 1"), Fault.NO_CREDIT),
        ((1007, "Throttled due to too many requests"), Fault.RATE_LIMITED),
        ((1007, "Bad audio"), Fault.BAD_REQUEST),
        ((4429, "Too many parallel requests"), Fault.RATE_LIMITED),
    ],
)
def test_closes_are_told_apart(server, close, fault):
    server.faults.error_after, server.failure = 0, close
    assert_speech_fails(server, fault)


def test_a_spent_quota_is_not_a_bad_key(server):
    server.faults.refuse, server.faults.refuse_with = 403, "Out of call volume quota"
    with fails(Fault.NO_CREDIT):
        AzureRecogniser(ProviderConfig(AsrSettings(url=server.url), "en", NetworkSettings(), "asr")).open()


@pytest.mark.parametrize(("query", "model"), [("", "mine"), ("?cid=mine", "")])
def test_a_custom_model_keeps_its_own_locale(server, query, model):
    AzureRecogniser(
        ProviderConfig(AsrSettings(url=server.url + query, model=model), "en", NetworkSettings(), "asr")
    ).open().close()
    assert dict(server.requests[0].query) == {"cid": "mine", "format": "simple"}


@pytest.mark.parametrize(
    ("status", "fault"), [("Forbidden", Fault.NO_CREDIT), ("TooManyRequests", Fault.RATE_LIMITED)]
)
def test_statuses_are_told_apart(server, status, fault):
    server.faults.error_after, server.failed_status = 0, status
    assert_speech_fails(server, fault)
