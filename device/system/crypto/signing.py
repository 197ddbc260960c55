"""Ed25519 signatures and sealed boxes, by libsodium. Keys are 32 bytes in base64."""

import base64
import binascii
from collections.abc import Collection
from typing import Literal

import msgspec

from device.messages.errors import EarshotError

# Signed with the payload, so that a signature given for one use is worthless for another.
Purpose = Literal["command", "wanted", "release"]


class Untrusted(EarshotError):
    """A signature or a sealed secret that cannot be accepted."""


class Signed(msgspec.Struct, frozen=True):
    """A payload with its signature."""

    payload: bytes  # base64 in JSON, so the signed bytes reach the verifier unchanged
    signature: bytes


def key_bytes(key: str) -> bytes:
    try:
        raw = base64.b64decode(key.strip(), validate=True)
    except (binascii.Error, ValueError):
        raw = b""
    if len(raw) != 32:
        raise Untrusted("A key is not 32 bytes in base64.", "Copy it again, whole.")
    return raw


def key_text(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def new_signing_key() -> str:
    from nacl.signing import SigningKey

    return key_text(bytes(SigningKey.generate()))


def public_key(signing_key: str) -> str:
    from nacl.signing import SigningKey

    return key_text(bytes(SigningKey(key_bytes(signing_key)).verify_key))


def _message(purpose: Purpose, payload: bytes) -> bytes:
    return f"earshot {purpose} 1\0".encode() + payload


def sign(purpose: Purpose, payload: bytes, signing_key: str) -> Signed:
    from nacl.signing import SigningKey

    return Signed(payload, SigningKey(key_bytes(signing_key)).sign(_message(purpose, payload)).signature)


def verify(purpose: Purpose, signed: Signed, trusted: Collection[str]) -> bytes:
    """The payload, if one of the `trusted` public keys signed it."""
    if not trusted:
        raise Untrusted("This speaker trusts no signing key.", "Put the fleet's public key in fleet.keys.")
    from nacl.exceptions import CryptoError
    from nacl.signing import VerifyKey

    for key in trusted:
        try:
            VerifyKey(key_bytes(key)).verify(_message(purpose, signed.payload), signed.signature)
        except (CryptoError, Untrusted):  # one mistyped key must not lock out the others
            continue
        return signed.payload
    for key in trusted:
        key_bytes(key)
    raise Untrusted("The signature is not by a key that this speaker trusts.", "Sign with the fleet's key.")


def new_device_key() -> str:
    from nacl.public import PrivateKey

    return key_text(bytes(PrivateKey.generate()))


def sealing_key(device_key: str) -> str:
    """The public half, which the manager keeps."""
    from nacl.public import PrivateKey

    return key_text(bytes(PrivateKey(key_bytes(device_key)).public_key))


def seal(secret: bytes, to: str) -> bytes:
    from nacl.public import PublicKey, SealedBox

    return bytes(SealedBox(PublicKey(key_bytes(to))).encrypt(secret))


def unseal(sealed: bytes, device_key: str) -> bytes:
    from nacl.exceptions import CryptoError
    from nacl.public import PrivateKey, SealedBox

    if not device_key:
        raise Untrusted("This speaker has no fleet.device_key.", "Enrol it with `earshot fleet enroll`.")
    try:
        return SealedBox(PrivateKey(key_bytes(device_key))).decrypt(sealed)
    except CryptoError:
        raise Untrusted("The secret was sealed for another key.", "Seal it for this device.") from None
