"""Text and TOML files, as people's editors save them."""

import json
import re
from pathlib import Path
from typing import Any

from device.messages.errors import UsageError

MAX_FILE_BYTES = 256 * 1024
FORMAT_VERSION = 1
_SYNTAX_FIXES = (
    (r"[=\[,]\s*[“”‘’„]|[“”‘’]\s*$", 'Replace the curly quotes with straight ones (").'),
    (r"[\xa0\u2000-\u200f\u202f\u3000\ufeff]", "Retype the line: it holds an invisible or no-break space."),
    (r"[＝［］，＂＃]", "Replace the full-width punctuation with ASCII."),
    (r"^\s*```", "Remove the lines of ``` that came along from a page or a chat."),
    (r"^\s*(;|//)", "Start a comment with #."),
    (r"^\s*[\w.-]+\s*:", "Write key = value, with = and not a colon."),
    (r"=\s*(?i:true|false|yes|no|on|off)\s*(#|$)", "Write true or false, in lower case."),
    (r"=\s*-?\d+,\d+\s*(#|$)", "Write the number with a decimal point and no comma."),
    (r'=\s*".*\\', "Put text that has a backslash in single quotes."),
)


class WrittenFloat(float):
    """A float that keeps its spelling, so that `model = 4.10` can become the text "4.10"."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except PermissionError:
        raise UsageError(f"You may not read {path}.", "Use sudo, or change its permissions.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is larger than {MAX_FILE_BYTES // 1024} KiB.", "Check the path.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: the text is not UTF-8.", "Save the file as UTF-8.") from None
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff"))


def _syntax_error(path: Path, text: str, message: str) -> UsageError:
    """Names the line but never quotes it: it may hold a key."""
    lines = text.rstrip("\n").split("\n")
    found = re.search(r"at line (\d+)", message)
    number = min(int(found[1]), len(lines)) if found else len(lines)
    cause = message.partition(" (at ")[0]
    if re.search("twice|overwrite|redefine|Duplicate", cause):
        return UsageError(f"{path}, line {number}: this key or section is given twice.", "Keep one of them.")
    fixes = (fix for pattern, fix in _SYNTAX_FIXES if re.search(pattern, lines[number - 1]))
    return UsageError(
        f"{path}, line {number}: not valid TOML ({cause}).",
        next(fixes, 'Write [section] or key = value, with text in quotes: name = "Kitchen".'),
    )


def read_toml(path: Path) -> dict[str, Any]:
    """The file's tables, once its `version` has been checked and taken out."""
    import tomllib

    text = read_text(path)
    try:
        document = tomllib.loads(text, parse_float=WrittenFloat)
    except ValueError as error:
        raise _syntax_error(path, text, str(error)) from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply.", "Check that it is a settings file.") from None
    for name in [name for name in document if name.strip().lower() == "version"]:
        version = re.fullmatch(r"([1-9][0-9]{0,8})(\.0+)?", str(document.pop(name)).strip())
        if not version:
            raise UsageError(f"{path}: version is not a format number.", f"Write version = {FORMAT_VERSION}.")
        if int(version[1]) > FORMAT_VERSION:
            raise UsageError(
                f"{path} is in format version {version[1]}, and this Earshot reads up to {FORMAT_VERSION}.",
                "Update Earshot, or use a file written for this release.",
            )
    return document
