"""Keeps a model from claiming success after a call that did nothing."""

import re
from collections.abc import Iterator

from device.answer.model import Ending, Signal

_OWNS_UP = re.compile(
    r"(?i)sorry|apolog|unfortunately|n['’]t (?!worry|forget)\w|\bno (?!problem|worries|need)\w+\W"
    r"|\b(?:not|nothing|cannot|unable|only|fail\w*|error|wrong|full)\W"
    r"|[?？]|抱歉|无法|失败|出错|未能|没有|没能|不[能行了到支]|只能"
)
_SENTENCE_END = re.compile(r"[.!]\s|[。！\n]")


def without_false_claim(items: Iterator[str | Signal | Ending]) -> Iterator[str | Signal | Ending]:
    """Leaves out a reply's words, unless its first sentence owns up or asks something."""
    held, honest = "", False
    for item in items:
        if honest or isinstance(item, Ending):
            yield item
        elif item is Signal.RETRACT:
            held = ""
        elif isinstance(item, str):
            held = (held + item).lstrip()
            end = _SENTENCE_END.search(held)
            if honest := bool(_OWNS_UP.search(held[: end.end()] if end else held)):
                yield held
