"""Reads the owner's own sentences from the file that `commands.file` names."""

import json
import re
from pathlib import Path
from typing import Any

from device.answer.intents.templates import Intent, Template, count, expand, parse
from device.answer.text import words_of
from device.messages.errors import UsageError
from device.settings.reading import WrittenFloat, read_toml
from device.settings.schema import TRUTH

CUSTOM = "custom"

MOST_WAYS = 500  # to say one template
MOST_SENTENCES = 5000
LONGEST_SENTENCE = 200
LONGEST_REPLY = 1000
LONGEST_TOPIC = 256
LONGEST_PAYLOAD = 4096

_EXAMPLE = 'Write [[command]], then say = ["good night"] and reply = "Sleep well."'


def read_commands(path: str | Path) -> list[tuple[Template, Intent]]:
    """Raises UsageError at the first mistake."""
    document = read_toml(Path(path).expanduser())
    sentences: dict[str, tuple[int, str, Intent]] = {}
    where = str(path)
    try:
        entries = _table(document, "the file", "command").get("command", [])
        for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
            where = f"{path}, command {number}"
            table = _table(entry, "a command", "say", "reply", "publish")
            texts, command = _sentences(table.get("say")), _command(table)
            for text in texts:
                first = sentences.setdefault("".join(words_of(text)), (number, text, command))[0]
                if first != number:
                    raise UsageError(f"{text!r} is also in command {first}.", "Keep it in one of them.")
            if len(sentences) > MOST_SENTENCES:
                raise UsageError(f"the file makes over {MOST_SENTENCES} sentences.", "Use fewer choices.")
    except UsageError as error:
        raise UsageError(f"{where}: {error.cause}", error.fix) from None
    return [([text], command) for _, text, command in sentences.values()]


def _table(value: Any, name: str, *keys: str) -> dict[str, Any]:
    allowed = ", ".join(keys)
    if not isinstance(value, dict):
        raise UsageError(f"{name} is not a table.", f"Write it as a table with the keys {allowed}.")
    table = {key.strip().lower(): item for key, item in value.items()}
    if len(table) < len(value):
        raise UsageError(f"{name} has a key twice.", "Keep one of them.")
    if unknown := sorted(table.keys() - keys):
        fix = _EXAMPLE if keys == ("command",) else f"Use {allowed}."
        raise UsageError(f"{name} has the unknown key {unknown[0][:40]!r}.", fix)
    return table


def _sentences(say: Any) -> list[str]:
    templates = [say] if isinstance(say, str) else say
    if not templates or not isinstance(templates, list) or not all(isinstance(t, str) for t in templates):
        raise UsageError("say is missing, or is not a list of sentences.", 'Write say = ["good night"].')
    texts: list[str] = []
    for written in templates:
        _text(written, "a sentence", LONGEST_SENTENCE)
        if re.search("[{}<>]", written):
            raise UsageError(f"{written!r} has a slot.", "Only (a|b) and [optional] words can be used here.")
        try:
            template = parse(written.translate(str.maketrans("（）［］｜", "()[]|")))
        except ValueError as error:
            raise UsageError(f"in {written!r}, {error}.", "Write choices as (a|b) or [optional].") from None
        if count(template) > MOST_WAYS or len(texts) > MOST_SENTENCES:
            raise UsageError(f"{written!r} can be said in too many ways.", f"Keep it to {MOST_WAYS}.")
        ways = sorted(expand(template))
        if not all(map(words_of, ways)):
            raise UsageError(f"{written!r} can be said with no words.", "Put a word outside the brackets.")
        texts += ways
    return texts


def _command(table: dict[str, Any]) -> Intent:
    reply = _text(table.get("reply", ""), "reply", LONGEST_REPLY).replace("\xa0", " ").strip()
    args = {"reply": reply, "topic": "", "payload": "", "retain": False}
    if "publish" in table:
        args |= _message(_table(table["publish"], "publish", "topic", "payload", "retain"))
    elif not reply:
        raise UsageError(
            "it does nothing.", 'Add reply = "..." or publish = { topic = "...", payload = "..." }.'
        )
    return Intent(CUSTOM, args)


def _message(publish: dict[str, Any]) -> dict[str, Any]:
    topic = _text(publish.get("topic", ""), "the topic", LONGEST_TOPIC).strip()
    if not topic:
        raise UsageError("publish has no topic.", 'Add topic = "home/lamp/set".')
    if "+" in topic or "#" in topic:
        raise UsageError(f"the topic {topic!r} has a wildcard.", "Name one topic, without + or #.")
    if topic.startswith("$") or not topic.isprintable():
        raise UsageError(
            f"{topic!r} cannot be published to.", "Remove the leading $ or the invisible character."
        )
    retain = TRUTH.get(str(publish.get("retain", False)).strip().lower())
    if retain is None:
        raise UsageError("retain is neither true nor false.", "Write retain = true, or leave it out.")
    payload = publish.get("payload", "")
    if isinstance(payload, bool | dict | list):
        payload = json.dumps(payload, ensure_ascii=False, default=str)
    return {"topic": topic, "payload": _text(payload, "the payload", LONGEST_PAYLOAD), "retain": retain}


def _text(value: Any, name: str, longest: int) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise UsageError(f"{name} is not text.", "Write it in quotes.")
    text = value.spelling if isinstance(value, WrittenFloat) else str(value)
    if len(text) > longest:
        raise UsageError(f"{name} is longer than {longest} characters.", "Shorten it.")
    return text
