"""Parses the messages on `cmd` and `wanted`, and checks their signature and target."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from device.actions.management import CommandRefused
from device.messages.bounds import check_nesting
from device.settings.schema import DeviceSettings
from device.system.crypto import Signed, Untrusted, verify
from device.system.mqtt.messages import EVERYONE, MAX_INCOMING_BYTES, CommandMessage, Wanted

M = TypeVar("M", CommandMessage, Wanted)
_BOM = b"\xef\xbb\xbf"


def _decode(payload: bytes, kind: Any) -> Any:
    try:
        check_nesting(payload)
        return msgspec.json.decode(payload.removeprefix(_BOM), type=kind)
    except ValueError as error:
        cause = f"The message cannot be read: {str(error)[:200]}."
        fix = "Send UTF-8 JSON, as docs/reference/mqtt.md describes."
        raise CommandRefused("malformed", cause, fix) from None


def peek(payload: bytes, name: str) -> str | int | None:
    """A field of a message that cannot be trusted or even parsed, so that its refusal can name it."""
    if len(payload) <= 2 * MAX_INCOMING_BYTES:  # parsing holds the interpreter, which the sound card needs
        with suppress(CommandRefused):
            fields = _decode(payload, dict[str, msgspec.Raw])
            if "signature" in fields:
                fields = _decode(_decode(payload, Signed).payload, dict[str, msgspec.Raw])
            value: str | int | None = _decode(bytes(fields.get(name, b"null")), str | int | None)
            return value if len(str(value)) <= 128 else None
    found = re.search(rb'"%s"\s*:\s*"([ !#-\[\]-~]{1,128})"' % name.encode(), payload[:MAX_INCOMING_BYTES])
    return found[1].decode() if found else None


def unpack(
    payload: bytes, kind: type[M], device: DeviceSettings, keys: Callable[[], Collection[str]]
) -> tuple[M, bool]:
    """The message, and whether the fleet signed it. Raises CommandRefused."""
    if len(payload) > MAX_INCOMING_BYTES:
        cause = f"The message has {len(payload):,} bytes, and may have {MAX_INCOMING_BYTES:,}."
        raise CommandRefused("oversized", cause, "Send less at once.")
    if signed := "signature" in _decode(payload, dict[str, msgspec.Raw]):
        try:
            payload = verify(
                "command" if kind is CommandMessage else "wanted", _decode(payload, Signed), keys()
            )
        except Untrusted as error:
            raise CommandRefused("bad_signature", error.cause, error.fix) from None
    message: M = _decode(payload, kind)
    if signed and message.to is None:
        raise CommandRefused("malformed", "A signed message must name its target.", "Add `to`.")
    if message.to not in (None, device.id, *(f"group:{name}" for name in (EVERYONE, *device.groups))):
        cause = "The message is meant for another speaker or group."
        raise CommandRefused("wrong_target", cause, "Check `to`.")
    return message, signed
