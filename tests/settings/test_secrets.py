import pytest

from device.settings.schema import LlmSettings, MqttSettings, Settings
from device.settings.secrets import MASK, mask_url, masked, secrets


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("mqtt://me:p@ss@host:1883", "mqtt://me:*@host:1883"),
        ("https://token@host/v1", "https://*@host/v1"),
        ("me:pass@host", "me:*@host"),
        ("wss://host/v1?model=a&API-Key=k&sig=s", "wss://host/v1?model=a&API-Key=*&sig=*"),
        ("wss://host:443/v1?keyterm=lamp", "wss://host:443/v1?keyterm=lamp"),
    ],
)
def test_urls_lose_their_secrets_and_nothing_else(url, shown):
    assert mask_url(url) == shown.replace("*", MASK)


def test_every_secret_is_listed_and_masked():
    body = {"auth": {"token": "nested"}, "temperature": 1}
    settings = Settings(
        llm=LlmSettings(
            api_key="the-long-key", api_key_file="/etc/k", url="http://h?key=query", extra_body=body
        ),
        mqtt=MqttSettings(url="mqtt://me:a%40b@h", password="plain"),
    )
    assert secrets(settings) == ["the-long-key", "nested", "a%40b", "plain", "query", "a@b"]
    shown = masked(settings)
    assert not [secret for secret in secrets(settings) if secret in str(list(shown.values()))]
    assert (shown["llm.api_key_file"], shown["asr.api_key"]) == ("/etc/k", "")
    assert shown["llm.extra_body"]["temperature"] == 1
