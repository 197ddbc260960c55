import base64
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from device.settings.secrets import MASK

SHORT = 8  # a shorter key, such as "x" or "none", is masked only as a whole word
START = 12  # this much of a long secret gives it away
_NAME = (
    r"[\w.-]{0,40}(?:key|(?<!_to_)token"  # text_to_token is a timing
    r"|secret|password|passwd|pwd|authorization|signature|credentials?)"
)
# Logs outlive keys, so these catch the ones that the settings no longer know. Group 1 stays.
_LIKELY_SECRETS = [
    re.compile(pattern, re.I)
    for pattern in (
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[\s\S]*?(?=-----END|\Z)",
        r"(\b[a-z][\w+.-]{0,20}://[^\s:/@\"]*:)[^\s/\"]+(?=@)",
        r"(\b(?:Bearer|Basic|Token)[ ;]+)(?=[^\s\"']*[\d=])[\w.~+/=-]{8,}",
        rf"(\b{_NAME}\\?[\"']?\s?(?:=|(?<=[\"']):)\s?\\?\")[^\"\n]+(?=\")",
        rf"(\b{_NAME}\\?[\"']?\s?(?:=|(?<=[\"']):)\s?\\?')[^'\n]+(?=')",
        rf"(\b{_NAME}=)[^\s&\"']+",
        rf"(\b{_NAME}: ?)(?=[^\s\"']*\d)[^\s\"']{{8,}}",
        r"()\b(?:sk-[\w-]{16,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})",
    )
]


def _inside_base64(data: bytes) -> Iterator[str]:
    """The characters that these bytes alone determine, at each alignment in a longer base64 text."""
    for offset in range(3):
        text = base64.b64encode(bytes(offset) + data).decode()
        core = text[(offset * 8 + 5) // 6 : (offset + len(data)) * 8 // 6]
        yield from (core, core.replace("+", "-").replace("/", "_"), quote(core, safe=""))


def _forms(secret: str) -> set[str]:
    data = secret.encode(errors="surrogateescape")
    escaped = json.dumps(secret)[1:-1]
    forms = {secret, repr(secret)[1:-1], repr(data)[2:-1]}
    forms |= {quote(data), quote(data, safe=""), quote_plus(data)}
    forms |= {escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1]}
    forms |= {json.dumps(secret, ensure_ascii=False)[1:-1], data.decode("latin-1"), "\0".join(secret)}
    coded = {data.hex(), *_inside_base64(data), *secret.splitlines()}
    return forms | {form for form in coded if len(form) >= SHORT}


class Scrubber:
    """Masks the given secrets, in any usual encoding, and text that looks like a secret."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets if secret for form in _forms(secret)}
        choices = [
            re.escape(form)
            if len(form) >= SHORT
            else rf"(?<![A-Za-z0-9])(?-i:{re.escape(form)})(?![A-Za-z0-9])"
            for form in sorted(forms, key=len, reverse=True)
        ]
        # A long message may have been truncated in the middle of a secret.
        choices += [rf"{re.escape(form[:START])}\S*" for form in forms if len(form) > START + SHORT]
        self._known = re.compile("|".join(choices) or "(?!)", re.I)

    def known(self, text: str) -> str:
        """Masks only the given secrets."""
        return self._known.sub(MASK, text)

    def text(self, text: str) -> str:
        """Masks those, and anything that looks like one."""
        text = self.known(text)
        for pattern in _LIKELY_SECRETS:
            text = pattern.sub(rf"\g<1>{MASK}", text)
        return text

    def document(self, value: Any) -> Any:
        """Masks each string in it, so that it stays well formed."""
        if isinstance(value, dict):
            return {key: self.document(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.document(item) for item in value]
        return self.text(value) if isinstance(value, str) else value
