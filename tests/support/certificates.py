"""Certificates that Python 3.12 accepts and 3.13 refuses."""

import subprocess

CA = {"basicConstraints": "critical,CA:TRUE", "keyUsage": "keyCertSign", "subjectKeyIdentifier": "hash"}
SERVER = {"subjectAltName": "IP:127.0.0.1", "authorityKeyIdentifier": "keyid"}
# What differs in the CA and in the server's certificate, and words of the fix.
LAX_CERTIFICATES = [
    ({"keyUsage": ""}, {}, "keyUsage=critical,keyCertSign"),
    ({"basicConstraints": "CA:TRUE"}, {}, "basicConstraints=critical"),
    ({}, {"authorityKeyIdentifier": "none"}, "authorityKeyIdentifier=keyid"),
]


def issue(folder, ca, server):
    """Writes ca.pem, and the server's cert.pem and key.pem."""
    for name, fields, signer in (("ca", CA | ca, ""), ("cert", SERVER | server, "-CA ca.pem -CAkey ca.key")):
        key = "key.pem" if signer else "ca.key"
        extensions = " ".join(f"-addext {field}={value}" for field, value in fields.items() if value)
        command = f"req -x509 -config /dev/null -newkey ed25519 -nodes -subj /CN={name} -keyout {key}"
        words = f"openssl {command} -out {name}.pem {signer} {extensions}".split()
        subprocess.run(words, cwd=folder, check=True, capture_output=True)
