import msgspec
import pytest

from device.settings.schema import FleetSettings, Settings
from device.system import crypto
from device.system.crypto import (
    Signed,
    Untrusted,
    key_bytes,
    key_text,
    keys_in_force,
    new_device_key,
    new_signing_key,
    public_key,
    rotation_file,
    seal,
    sealing_key,
    sign,
    trusted_keys,
    unseal,
    verify,
)

KEY, OTHER = new_signing_key(), new_signing_key()


def test_keys_are_ed25519_as_in_rfc_8032():
    secret = bytes.fromhex("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60")
    public = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
    assert key_bytes(public_key(key_text(secret))).hex() == public


def test_any_trusted_key_will_do_and_json_keeps_the_bytes():
    signed = msgspec.json.decode(msgspec.json.encode(sign("command", b"\xff\0", KEY)), type=Signed)
    assert verify("command", signed, [public_key(OTHER), f" {public_key(KEY)}\r\n"]) == b"\xff\0"


def test_nothing_else_passes():
    good = sign("command", b"mute", KEY)
    for purpose, signed, trusted in [
        ("release", good, [public_key(KEY)]),
        ("command", good, [public_key(OTHER)]),
        ("command", good, []),
        ("command", Signed(b"mutE", good.signature), [public_key(KEY)]),
        ("command", Signed(b"mute", good.signature[:-1]), [public_key(KEY)]),
        ("command", Signed(b"mute", b""), [public_key(KEY)]),
        ("command", Signed(b"ute", good.signature + b"m"), [public_key(KEY)]),
    ]:
        with pytest.raises(Untrusted):
            verify(purpose, signed, trusted)


def test_a_mistyped_key_does_not_hide_a_good_one():
    signed = sign("command", b"mute", KEY)
    assert verify("command", signed, ["oops", public_key(KEY)]) == b"mute"
    with pytest.raises(Untrusted, match="not 32 bytes"):
        verify("command", signed, ["oops", public_key(OTHER)])


@pytest.mark.parametrize("text", ["", "密钥", KEY[:-4], KEY + KEY], ids=len)
def test_a_malformed_key_is_named_but_not_shown(text):
    with pytest.raises(Untrusted, match="not 32 bytes") as caught:
        sign("command", b"", text)
    assert KEY[:8] not in str(caught.value)


def test_only_its_device_opens_a_sealed_secret():
    device = new_device_key()
    sealed = seal(b"sk-secret", sealing_key(device))
    assert b"sk-secret" not in sealed and unseal(sealed, device) == b"sk-secret"
    for data, key in [(sealed, new_device_key()), (sealed, ""), (sealed[:-1], device), (b"", device)]:
        with pytest.raises(Untrusted):
            unseal(data, key)


@pytest.mark.parametrize(
    ("then", "rotated", "now", "trusted"),
    [
        ("A", "AB", "A", "AB"),
        ("A", "B", "A", "B"),
        ("A", "B", "AC", "BC"),  # a key is added by hand, and the retired one stays retired
        ("AC", "ABC", "A", "AB"),  # one is removed by hand
        ("A", "B", "C", "C"),  # enrolled in another fleet
        ("A", "B", "", ""),
    ],
)
def test_rotation_and_later_edits(tmp_path, then, rotated, now, trusted):
    (tmp_path / "keys.json").write_bytes(rotation_file(list(then), list(rotated)))
    assert keys_in_force(list(now), tmp_path / "keys.json") == tuple(trusted)


def test_commands_follow_a_rotation_with_no_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(crypto, "ROTATION", tmp_path / "keys.json")
    settings = Settings(fleet=FleetSettings(keys=(public_key(KEY),)))
    assert verify("command", sign("command", b"x", KEY), trusted_keys(settings))
    crypto.ROTATION.write_bytes(rotation_file(settings.fleet.keys, [public_key(OTHER)]))
    assert verify("command", sign("command", b"x", OTHER), trusted_keys(settings))
    with pytest.raises(Untrusted):
        verify("command", sign("command", b"x", KEY), trusted_keys(settings))
    crypto.ROTATION.write_text("{")
    with pytest.raises(Untrusted, match="no key is trusted"):
        trusted_keys(settings)
