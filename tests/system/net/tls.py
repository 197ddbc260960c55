"""Certificates for 127.0.0.1 and service.invalid, and a proxy."""

import shutil
import socket
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest

_CONFIG = """
[ca]
default_ca = own
[own]
database = index
serial = serial
new_certs_dir = .
default_md = sha256
policy = policy
x509_extensions = extensions
[policy]
commonName = supplied
[extensions]
basicConstraints = critical,CA:true
keyUsage = digitalSignature,keyCertSign
subjectAltName = IP:127.0.0.1,DNS:service.invalid
"""


def make_certificate(folder, first_year=2000, last_year=2099):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    for name, text in {"ca.cnf": _CONFIG, "index": "", "serial": "01"}.items():
        (folder / name).write_text(text)
    for command in (
        "req -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes "
        f"-subj /CN={folder.name} -keyout key.pem -out request",
        "ca -batch -notext -selfsign -config ca.cnf -keyfile key.pem -in request -out cert.pem "
        f"-startdate {first_year}0101000000Z -enddate {last_year}0101000000Z",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem"


def serving(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    return context


def tunnel(heads):
    """A script for `raw_server`: a proxy that takes every name to mean 127.0.0.1, and notes each request."""

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65_536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def script(peer):
        heads.append(head := peer.recv(65_536).decode())
        with socket.create_connection(("127.0.0.1", int(head.split()[1].rpartition(":")[2]))) as service:
            peer.sendall(b"HTTP/1.1 200 Connection established\r\nVia: test\r\n\r\n")
            threading.Thread(target=copy, args=(service, peer), daemon=True).start()
            copy(peer, service)

    return script
