import base64
import time

import pytest

from device.messages.errors import Fault, UsageError
from device.settings.load import load
from device.settings.schema import NetworkSettings, ServiceSettings
from device.settings.secrets import masked
from device.system.net.connect import open_connection
from device.system.net.endpoint import Endpoint
from device.system.net.http import HttpPool
from device.system.net.proxy import proxy_for, tls_context
from device.system.workers.threads import Cancel
from tests.system.net.support import KEY, WAIT_S, fails, hold, http, raw_server, replies
from tests.system.net.tls import make_certificate, serving, tunnel
from tools.emulators import Cloud


def endpoint(url, **network):
    return Endpoint.of(
        "It", "llm", ServiceSettings(url=url), "http", "https://vendor.invalid", NetworkSettings(**network)
    )


def connect(url, seconds=WAIT_S, **network):
    open_connection(endpoint(url, **network), time.monotonic() + seconds, Cancel()).close()


def test_a_private_ca_is_added_to_the_systems(tmp_path_factory, monkeypatch):
    system, private, other = (make_certificate(tmp_path_factory.mktemp("ca")) for _ in range(3))
    monkeypatch.setenv("SSL_CERT_FILE", str(system))
    for certificate in (system, private):
        with Cloud(tls=serving(certificate)) as cloud:
            connect(cloud.chat.url, ca_file=str(private))
    with Cloud(tls=serving(other)) as cloud, fails(Fault.TLS, r"network\.ca_file"):
        connect(cloud.chat.url, ca_file=str(private))
    tls_context.cache_clear()


@pytest.mark.parametrize(("years", "words"), [((2098, 2099), "not valid yet"), ((2000, 2001), "expired")])
def test_a_certificate_out_of_date_points_at_the_clock(tmp_path, years, words):
    certificate = make_certificate(tmp_path, *years)
    with Cloud(tls=serving(certificate)) as cloud, fails(Fault.TLS, rf"{words}.*clock, which says 2\d\d\d-"):
        connect(cloud.chat.url, ca_file=str(certificate))


@pytest.mark.parametrize(("name", "words"), [("absent", "cannot be read"), ("junk", "holds no certificate")])
def test_a_bad_ca_file_fails_before_any_connection(tmp_path, name, words):
    (tmp_path / "junk").write_text("junk")
    with pytest.raises(UsageError, match=rf"network\.ca_file {words}"):
        endpoint("https://service.invalid", ca_file=str(tmp_path / name))


def test_a_pool_goes_through_the_proxy_and_each_side_sees_only_its_own_secret(tmp_path):
    certificate, heads = make_certificate(tmp_path), []
    with Cloud(tls=serving(certificate)) as cloud, raw_server(tunnel(heads)) as proxy:
        service = ServiceSettings(url=cloud.speech.url.replace("127.0.0.1", "service.invalid"), api_key=KEY)
        network = NetworkSettings(
            keep_warm=False, ca_file=str(certificate), proxy=f"http://me:p%40ss@{proxy}"
        )
        pool = HttpPool(Endpoint.of("It", "tts", service, "http", "https://vendor.invalid"), network)
        request = {"model": "m", "voice": "v", "input": "Hi", "response_format": "pcm"}
        with pool.post("/audio/speech", request, Cancel(), deadline := time.monotonic() + WAIT_S) as reply:
            assert reply.read(deadline)
    assert heads[0].startswith("CONNECT service.invalid:") and KEY not in heads[0]
    assert f"Proxy-Authorization: Basic {base64.b64encode(b'me:p@ss').decode()}\r\n" in heads[0]
    assert "Proxy-Authorization" not in cloud.speech.requests[0].headers


def test_tls_is_verified_through_a_proxy(tmp_path):
    cloud = Cloud(tls=serving(make_certificate(tmp_path)))
    with cloud, raw_server(tunnel([])) as proxy, fails(Fault.TLS, "not trusted"):
        connect(cloud.chat.url, proxy=f"http://{proxy}", proxy_loopback=True)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (replies(http(KEY.encode(), 407)), "407.*password"),
        (replies(http(b"", 302)), "302"),
        (replies(b"SSH-2.0\r\n\r\n"), "did not speak HTTP"),
        (replies(b"HTTP/1.1 200 OK\r\n" + b"x" * 20_000), "did not speak HTTP"),
        (replies(b""), "The proxy at .* dropped"),
    ],
)
def test_a_failing_proxy_is_named(script, words):
    with raw_server(script) as proxy, fails(Fault.UNREACHABLE, words):
        connect("http://service.invalid", proxy=f"http://me:{KEY}@{proxy}")


def test_a_silent_proxy_times_out():
    with raw_server(hold) as proxy, fails(Fault.TIMEOUT, "The proxy"):
        connect("http://service.invalid", 0.1, proxy=f"http://{proxy}")


def test_who_is_proxied():
    network = NetworkSettings(
        proxy="http://proxy.invalid", no_proxy=("Home.invalid", "*.lan", "192.0.2.0/24")
    )
    direct = ["localhost", "127.0.0.9", "::1", "home.invalid", "a.home.invalid", "pi.lan", "192.0.2.7"]
    proxied = ["myhome.invalid", "localhost.invalid", "198.51.100.1"]
    assert [host for host in direct + proxied if proxy_for(host, network)] == proxied
    assert proxy_for("localhost", NetworkSettings(proxy=network.proxy, proxy_loopback=True))
    assert not proxy_for("a.invalid", NetworkSettings(proxy=network.proxy, no_proxy=("*",)))


@pytest.mark.parametrize("proxy", ["me:{}@h:1", "socks5://me:{}@h", "http://me:{}/x@h", "http://me:{}@h:x"])
def test_a_bad_proxy_is_refused_without_its_password(proxy, tmp_path):
    (config := tmp_path / "earshot.toml").write_text(f'network.proxy = "{proxy.format(KEY)}"')
    with pytest.raises(UsageError, match=r"network\.proxy") as caught:
        proxy_for("localhost", load(config, environ={}).settings.network)
    assert KEY not in str(caught.value)


def test_the_proxys_password_is_never_shown(tmp_path):
    (config := tmp_path / "earshot.toml").write_text(f'network.proxy = "http://me:{KEY}@h:1"')
    settings = load(config, environ={}).settings
    target = endpoint("http://service.invalid", proxy=settings.network.proxy)
    assert KEY not in f"{masked(settings)} {target!r} {target.quote(KEY)}"
