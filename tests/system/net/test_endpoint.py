import json

import pytest

from device.messages.errors import Fault, UsageError
from device.settings.schema import ServiceSettings
from device.system.net.endpoint import Endpoint
from tests.system.net.support import KEY, fails


def endpoint(**settings):
    return Endpoint.of("The model", "llm", ServiceSettings(**settings), "http", "https://vendor.invalid/v1")


@pytest.mark.parametrize(
    "url",
    ["ws://a/v1", "a:80/v1", "http://", "http://a:x", "http://a:0", "http://a/b c", "http://a/b\r\nX:1",
     "http://[::1", "http://a..b", f"http://me:{KEY}@a"],
)  # fmt: skip
def test_a_bad_url_names_its_setting(url):
    with pytest.raises(UsageError, match=r"llm\.url") as caught:
        endpoint(url=url)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("key", ["", KEY + "\r\nX: 1", KEY + "é"])
def test_a_missing_or_unsendable_key_names_its_setting(key):
    with pytest.raises(UsageError, match=r"llm\.api_key") as caught:
        endpoint(api_key=key)
    assert KEY not in str(caught.value)


def test_addresses():
    assert endpoint(api_key=KEY).authority == "vendor.invalid"
    assert endpoint(url="http://[::1]:8080/v1").authority == "[::1]:8080"
    assert KEY not in repr(endpoint(url=f"http://a/v1?key={KEY}", api_key=KEY))


def test_server_text_is_scrubbed_and_cut():
    body = json.dumps({"error": {"message": f"bad\x1b[2J\nkey {KEY} " + "x" * 5000}})
    with fails(Fault.KEY_REFUSED, r"bad \[2J key \*\*\* x"):
        raise endpoint(api_key=KEY).refusal(401, body.encode())


def test_a_server_that_repeats_the_request_gives_away_neither_its_token_nor_its_words():
    asked = endpoint(url="http://a/v1?model=big&token=hush%2Bhush")
    error = asked.refusal(404, b"Cannot POST /v1?model=big&token=hush%2Bhush (hush+hush)")
    assert "model=big" in str(error) and "hush" not in str(error)
    wrong = {"loc": ["body", "voice"], "msg": "Field required", "input": {"input": "Your PIN is hush."}}
    error = asked.refusal(422, json.dumps({"detail": [wrong]}).encode())
    assert "Field required" in str(error) and "voice" in str(error) and "PIN" not in str(error)


def test_openai_reports_spent_credit_as_429():
    assert (
        endpoint(api_key=KEY).refusal(429, b'{"error":{"code":"insufficient_quota"}}').fault
        is Fault.NO_CREDIT
    )


def test_server_text_is_quoted_as_it_came():
    assert endpoint(api_key=KEY).quote("Not Ready, already loading") == "Not Ready, already loading"


@pytest.mark.parametrize(
    ("status", "said", "fault"),
    [
        (429, "credit_balance_exhausted", Fault.NO_CREDIT),
        (429, "api_key_spend_limit_exceeded", Fault.NO_CREDIT),
        (403, "AccountOverdueError", Fault.NO_CREDIT),
        (429, "SetLimitExceeded", Fault.NO_CREDIT),
        (400, "Arrearage", Fault.NO_CREDIT),
        (403, "AllocationQuota.FreeTierOnly", Fault.NO_CREDIT),
        (429, "quota exceeded for types: text_words_lifetime", Fault.NO_CREDIT),
        (403, "quota exceeded for types: concurrency", Fault.RATE_LIMITED),
        (429, "Throttling.RateQuota", Fault.RATE_LIMITED),
        (403, "Denied by the load balancer", Fault.KEY_REFUSED),
        (400, "Too many tokens", Fault.BAD_REQUEST),
    ],
)
def test_each_vendors_refusals_are_told_apart(status, said, fault):
    body = json.dumps({"error": {"code": said}}).encode()
    assert endpoint(api_key=KEY).refusal(status, body).fault is fault


def test_at_qwen_insufficient_quota_is_a_rate_limit():
    qwen = endpoint(url="https://dashscope.aliyuncs.com/compatible-mode/v1")
    assert qwen.refusal(429, b"insufficient_quota").fault is Fault.RATE_LIMITED
    assert qwen.refusal(429, b"insufficient_quota: Free allocated quota exceeded").fault is Fault.NO_CREDIT
