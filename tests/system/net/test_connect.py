import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from device.answer.llm.chat import ChatClient
from device.asr.providers.deepgram import DeepgramRecogniser
from device.messages.errors import Cancelled, Fault
from device.settings.schema import AsrSettings, LlmSettings, NetworkSettings, ServiceSettings
from device.system.net.connect import open_connection
from device.system.net.endpoint import Endpoint, ProviderConfig
from device.system.net.proxy import tls_context
from device.system.workers.threads import Cancel
from tests.support.certificates import LAX_CERTIFICATES, issue
from tests.system.net.support import WAIT_S, fails, hold, http, raw_server, read_until, replies, send, speech
from tests.system.net.tls import make_certificate, serving
from tools.emulators import Cloud, wait_until


def connect(url, seconds=WAIT_S, cancel=None):
    endpoint = Endpoint.of("It", "llm", ServiceSettings(url=url), "http", "https://vendor.invalid")
    return open_connection(endpoint, time.monotonic() + seconds, cancel or Cancel())


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def cloud(certificate):
    with Cloud(tls=serving(certificate)) as cloud:
        yield cloud


@pytest.fixture
def trusted(certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    tls_context.cache_clear()
    yield
    tls_context.cache_clear()


@pytest.fixture
def stuck_resolver(monkeypatch):
    release, calls = threading.Event(), []

    def resolve(host, *args, **kwargs):
        calls.append(host)
        release.wait(WAIT_S)
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    yield calls
    release.set()


def resolve_to(monkeypatch, *ports):
    found = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port)) for port in ports]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: found)


def test_the_deadline_covers_the_resolver_and_threads_do_not_pile_up(stuck_resolver):
    for _ in range(3):
        with fails(Fault.UNREACHABLE, "name server did not answer"):
            connect("http://slow.invalid", 0.02)
    wait_until(lambda: stuck_resolver)
    assert stuck_resolver == ["slow.invalid"]


def test_an_address_in_figures_is_never_blamed_on_the_name_server():
    with raw_server(hold) as address, fails(Fault.TIMEOUT):
        connect(f"https://{address}", 0)


def test_cancel_wakes_a_lookup(stuck_resolver):
    cancel = Cancel()
    with ThreadPoolExecutor() as threads:
        dialling = threads.submit(connect, "http://cancelled.invalid", WAIT_S, cancel)
        wait_until(lambda: stuck_resolver)
        cancel.fire()
        assert isinstance(dialling.exception(WAIT_S / 2), Cancelled)


def test_a_refused_address_fails_alone_and_gives_way_to_the_next(monkeypatch):
    with socket.socket() as unused, raw_server(lambda peer: peer.sendall(b"hi")) as address:
        unused.bind(("127.0.0.1", 0))
        with fails(Fault.UNREACHABLE, "refused"):
            connect(f"http://127.0.0.1:{unused.getsockname()[1]}")
        resolve_to(monkeypatch, unused.getsockname()[1], int(address.split(":")[1]))
        wire = connect("http://two.invalid")
        assert wire.receive(9, time.monotonic() + WAIT_S) == b"hi"
        wire.close()


def test_a_silent_tls_handshake_times_out():
    with raw_server(hold) as address, fails(Fault.TIMEOUT):
        connect(f"https://{address}", 0.3)


def test_a_plain_server_is_told_from_a_bad_certificate():
    with raw_server(replies(http(b"", 400), b"")) as address, fails(Fault.TLS, "did not speak TLS"):
        connect(f"https://{address}")


def test_an_untrusted_certificate_is_refused(cloud):
    with fails(Fault.TLS, "not trusted"):
        DeepgramRecogniser(
            ProviderConfig(AsrSettings(url=cloud.deepgram.url), "en", NetworkSettings(), "asr")
        ).open()
    assert not cloud.deepgram.requests


def test_a_trusted_certificate_for_another_name_is_refused(cloud, trusted, monkeypatch):
    resolve_to(monkeypatch, int(cloud.chat.url.split(":")[2].removesuffix("/v1")))
    with fails(Fault.TLS, "mismatch"):
        connect("https://other.invalid")


def test_one_thread_reads_tls_while_another_writes(cloud, trusted):
    stream, audio = (
        DeepgramRecogniser(
            ProviderConfig(AsrSettings(url=cloud.deepgram.url), "en", NetworkSettings(), "asr")
        ).open(),
        speech(20_000),
    )
    with ThreadPoolExecutor() as threads:
        final = threads.submit(read_until, stream, lambda t: t.final)
        send(stream, audio, 20)
        stream.flush()
        assert final.result().covers == len(audio) // 2
    stream.close()
    assert cloud.deepgram.sessions[0].audio.endswith(audio)


def test_tls_connections_are_reused(cloud, trusted):
    chat = ChatClient(LlmSettings(url=cloud.chat.url), NetworkSettings())
    for _ in range(2):
        assert "".join(chat.stream([{"role": "user"}], [], Cancel(), WAIT_S)) == "Hello there."
        wait_until(lambda: chat._pool._idle)
    chat.close()
    assert len(cloud.chat.connections) == 1


@pytest.mark.parametrize(("ca", "server", "fix"), LAX_CERTIFICATES)
def test_a_certificate_that_python_3_13_refuses_is_explained(tmp_path, ca, server, fix):
    issue(tmp_path, ca, server)
    network = NetworkSettings(ca_file=str(tmp_path / "ca.pem"))
    tls_context(network.ca_file).verify_flags |= ssl.VERIFY_X509_STRICT  # the default from Python 3.13
    with Cloud(tls=serving(tmp_path / "cert.pem")) as cloud:
        endpoint = Endpoint.of(
            "It", "llm", ServiceSettings(url=cloud.chat.url), "http", "http://HOST", network
        )
        with fails(Fault.TLS, rf"Python 3\.13 .*{fix}"):
            open_connection(endpoint, time.monotonic() + WAIT_S, Cancel())
