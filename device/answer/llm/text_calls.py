"""Keeps protocol text out of a model's speech, and reads the tool calls that it wrote as text.

A server that does not parse its model's notation leaves it in `content`. All that follows the start of
such text is held until the reply ends, since a model that has made a call cannot yet know its result.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from device.answer.llm.chat_reply import MAX_CALLS, ToolCall
from device.answer.tools.arguments import MAX_TEXT, WRAPPERS, bracketed, literal, tool_named

UNREADABLE = ToolCall("", "", "")
_PREFIXES = r"functions\.|default_api\.|print\(|call:|Action: |name: |name:|to=|functools"
_PREFIX = rf"(?<![A-Za-z0-9_])(?:\[|{_PREFIXES}){{0,3}}"
_SNAKE = r"[a-z]+(?:_[a-z]+)+"
_TAG = (
    r"<[|｜!?][^<>\n]{0,80}>|<[^<>\s]{1,40}[|｜]>|\[/?(?:TOOL_[A-Z]+|INST|END_TOOL_REQUEST)\]"
    r"""|</?[A-Za-z][\w:.-]*(?:=[^<>\s]+)?(?:\s+[\w-]+=(?:"[^<>"]*"|'[^<>']*'|\w+))*\s*/?>"""
)
_CALL_TAG = re.compile(r"tool|function|invoke|python_tag|start_action|action_start", re.IGNORECASE)
_DATA_TAG = re.compile(r"<(notes|tool_(?:response|result|output)s?|function_results?)>", re.IGNORECASE)
_END_OF_TURN = re.compile(
    r"<\|(?:im_end|eot_id|eom_id|end|endoftext|return|user)\|>|<end_of_turn>|<turn\|>|</s>|<｜end▁of▁sentence｜>"
    r"|\[INST\]|\[TOOL_RESULTS?\]"
)
_AFTER_CALLS = re.compile(rf"{_END_OF_TURN.pattern}|{_DATA_TAG.pattern}|\nObservation:")
_UNDECIDED = re.compile(
    r"(?:<[|｜!?][^<>\n]{0,80}|<(?![\s\d=])[^<>\s]{0,80}(?:\s[\w-]+=[^<>\n]{0,80}|\s[\w-]{0,20})?"
    r"|`{1,2}|```[\w+#-]{0,20}|\[\s{0,20}|\[/?[A-Z_]{0,18}"
    r"|(?:functools)?(?:\[\s{0,20})?\{\s{0,20}\w{0,40} ?"
    rf"|{_PREFIX}(?:{_SNAKE}\s{{1,3}}|{_SNAKE}\[[A-Z]{{0,4}}|[a-z][a-z_]{{0,40}}|A(?:c|ct|cti|ctio|ction:?)?)"
    rf"|(?<![A-Za-z0-9_])(?:\[|{_PREFIXES}){{1,3}})\Z"
)
_END_OF_CALL = re.compile(r"</(?:[^<>]*invoke|function|tool_call)>|<[^<>]*call[_▁]end|\{|\Z")
_PLAIN_FENCES = ("", "text", "txt", "plaintext", "markdown", "md")
_XML_ARGUMENTS = (
    re.compile(r"""<[^<>/]*parameter(?:=| name=)["']?(\w+)[^<>]*>(.*?)(?=</|<[^<>]*parameter)""", re.DOTALL),
    re.compile(r"<arg_key>(\w+)</arg_key>\s*<arg_value>(.*?)</", re.DOTALL),
    re.compile(r"<(\w+)>([^<>]*)</\1>"),
    re.compile(r"""(\w+)=(?:"([^"]*)"|([^\s,<>/"]+))"""),
    re.compile(r"""(?m)^ +(\w+): +["']?([^\n<"']+)"""),  # YAML
)
_NAME_KEYS = ("tool_name", "function_name", "tool", "function", "action", "name", "recipient_name")
_ANSWER_KEYS = ("answer", "response", "reply", "content", "text", "message")


class TextCallParser:
    """Separates one reply's speech from tool calls written as text. `names` are the tools on offer."""

    def __init__(self, names: Collection[str]) -> None:
        self._names, self._buffer = names, ""
        known = "|".join(map(re.escape, names)) or "(?!)"
        snakes = "|".join(re.escape(name) for name in names if "_" in name) or "(?!)"
        self._start = re.compile(
            rf"(?P<tag>{_TAG})|```(?P<fence>[\w+#-]*)(?=[^\w+#-])"
            rf"""|(?P<json>(?:functools)?(?:\[\s*)?\{{\s*(?:["'“}}]|\w+ ?:))"""
            rf"|(?P<call>{_PREFIX}(?:(?:{known})[({{]|{_SNAKE}(?:\(|\s*\{{|\[ARGS\])|(?:{snakes})(?=\s*[^\s\w]|\s+\w)))"
        )
        self._captured: str | None = None
        self._kind = ""  # of what began the captured text
        self._skip_to = ""
        self._line = ""  # the end of the line that is being spoken

    def feed(self, token: str) -> str:
        """The text that is sure to be speech."""
        if self._captured is not None:
            self._captured = (self._captured + token)[: MAX_TEXT + 1]
            return ""
        self._buffer, out = self._buffer + token, ""
        while self._captured is None and self._skip() and (found := self._start.search(self._buffer)):
            if (open_tag := _UNDECIDED.search(self._buffer[-200:])) and self._is_inside(found, open_tag):
                break
            out += self._say(self._buffer[: found.start()]) + self._take(found)
        if self._captured is not None or self._skip_to:
            return out
        undecided = _UNDECIDED.search(self._buffer, max(0, len(self._buffer) - 200))
        cut = undecided.start() if undecided else len(self._buffer)
        text, self._buffer = self._buffer[:cut], self._buffer[cut:]
        return out + self._say(text)

    def release(self) -> str:
        """The stream has paused: an ordinary word that was held is speech."""
        if self._skip_to or not re.fullmatch(r"[A-Za-z]+[.:]? ?", self._buffer):
            return ""
        text, self._buffer = self._buffer, ""
        return self._say(text)

    def finish(self, ran_out: bool) -> tuple[str, list[ToolCall]]:
        """The rest of the speech, and the calls. A call that cannot be read is UNREADABLE."""
        speech = ""
        for _ in range(MAX_CALLS):
            if self._captured is None and "_" in self._buffer:
                speech += self.feed(" .").removesuffix(" .")  # a name at the very end
            if (text := self._captured) is None:
                cut_off = self._skip_to or re.match(r"<[|｜/!]|<\w\w|[{`]|\[[^a-z]", self._buffer)
                return speech + ("" if cut_off else self._buffer), []
            text = _AFTER_CALLS.split(text.removesuffix(" ."), maxsplit=1)[0]
            if not self._is_mention(text):
                is_code = self._kind == "fence" or (self._kind == "call" and self._is_mid_sentence)
                if calls := calls_in(text, self._names, ran_out, strict=is_code):
                    return speech, calls
                if self._kind == "tag" or self._is_broken_call(text):
                    return speech, [UNREADABLE]
            said, rest = _without_markup(text, self._kind)
            self._captured = None
            speech += self._say(said) + self.feed(rest)
        return speech, []

    def _is_inside(self, found: re.Match[str], undecided: re.Match[str]) -> bool:
        """Whether the match lies within a tag that has not closed yet."""
        start = max(0, len(self._buffer) - 200) + undecided.start()
        return undecided[0].startswith("<") and start < found.start()

    def _skip(self) -> bool:
        if self._skip_to:
            _, found, rest = self._buffer.partition(self._skip_to)
            self._buffer = rest if found else self._buffer[-len(self._skip_to) :]
            self._skip_to = "" if found else self._skip_to
        return not self._skip_to

    def _take(self, found: re.Match[str]) -> str:
        text, self._buffer = self._buffer[found.start() :], self._buffer[found.end() :]
        if tag := found["tag"]:
            if data := _DATA_TAG.fullmatch(tag):
                self._skip_to = f"</{data[1]}>"
            elif _END_OF_TURN.fullmatch(tag):
                self._skip_to = "\0\0"  # the rest is the model playing the user's part
            elif tag.startswith(("<|im_start", "<|start_header", "<start_of_turn")):
                self._skip_to = "\n"  # a role's name
            elif tag[1] != "/" and (_CALL_TAG.search(tag) or re.split(r"[\s/>]", tag[1:])[0] in self._names):
                self._captured, self._kind, self._buffer = text, "tag", ""
            return " " if tag.lower().startswith(("<br", "</p", "</li")) else ""
        if found["fence"] is None or found["fence"].lower() not in _PLAIN_FENCES:
            self._captured, self._kind, self._buffer = text, found.lastgroup or "", ""
        return ""

    def _say(self, text: str) -> str:
        self._line = (self._line + text).rpartition("\n")[2][-40:]
        return text

    @property
    def _is_mid_sentence(self) -> bool:
        return bool(re.search(r"[\w,=][\s`*]*\Z", self._line))

    def _is_mention(self, text: str) -> bool:
        """A tool that is named in the middle of a sentence is being talked about."""
        if self._kind != "call" or not self._is_mid_sentence:
            return False
        return "(" not in text.split()[0] or bool(re.match(r"[^\n.{<]*\w", _without_markup(text, "call")[1]))

    def _is_broken_call(self, text: str) -> bool:
        if self._kind == "fence":
            text = text[3:].partition("```")[0]
        if self._kind == "call" or "{" not in text:
            return False
        end, missing = bracketed(text, text.index("{"))
        words = set(re.findall(r"\w+", text[:end]))
        if "description" in words:
            return False
        return bool(words & {*WRAPPERS[:2], *(name for name in self._names if "_" in name or missing)})


def _without_markup(text: str, kind: str) -> tuple[str, str]:
    """For captured text that holds no call: what to say for its markup, and the text after that."""
    if kind == "fence":
        inside, _, rest = re.sub(r"^```[\w+#-]*", "", text).partition("```")
        return _answer_in(inside), rest
    if kind == "json":
        start = len(text) - len(text.removeprefix("functools"))
        end = bracketed(text, start)[0]
        return _answer_in(text[start:end]), text[end:]
    name = re.match(rf"{_PREFIX}(\w*)", text)
    assert name  # it matches the empty string
    end = bracketed(text, name.end())[0] if text[name.end() : name.end() + 1] in ("(", "{") else name.end()
    return name[1].replace("_", " "), text[max(end, 1) :]


def _answer_in(text: str) -> str:
    """Some models wrap their words: {"response": "It is Paris."}."""
    with suppress(ValueError):
        if isinstance(value := literal(text), dict):
            return next((value[key] + " " for key in _ANSWER_KEYS if isinstance(value.get(key), str)), "")
    return ""


def calls_in(
    text: str, names: Collection[str], ran_out: bool = False, strict: bool = False
) -> list[ToolCall]:
    """Every call in a text, whatever its notation. `strict` leaves out functions that are not tools."""
    text = re.sub(r'<\|"\|>|<escape>', '"', text)  # Gemma's quotes
    text = text if '"' in text else re.sub("[“”]", '"', text)
    known = "|".join(map(re.escape, names)) or "(?!)"
    starts = re.compile(rf"\{{|\b(?:{known})\b" + ("" if strict else rf"|\b{_SNAKE}(?=\()"), re.ASCII)
    calls: list[ToolCall] = []
    at = 0
    while (found := starts.search(text, at)) and len(calls) < MAX_CALLS:
        try:
            if found[0] == "{":
                value, at = _value_at(text, found.start(), ran_out)
                calls += _json_calls(value, names)
            else:
                arguments, at = _arguments_after(text, found, starts, ran_out)
                calls += [] if arguments is None else [ToolCall("", found[0], json.dumps(arguments))]
        except ValueError:
            return [*calls, UNREADABLE] if calls or found[0] != "{" else []
    return calls


def _value_at(text: str, start: int, ran_out: bool, prefix: str = "") -> tuple[Any, int]:
    end, missing = bracketed(text, start)
    if missing and ran_out:  # the last number may have lost digits
        raise ValueError("cut off")
    written = re.sub(r"(?:\s*(?:</[^<>]*>|```))+\s*\Z", "", text[start:end]) if missing else text[start:end]
    return literal(prefix + written + missing), end


def _arguments_after(
    text: str, name: re.Match[str], starts: re.Pattern[str], ran_out: bool
) -> tuple[Any, int]:
    """And where they end. None if the name is only a word."""
    if text.startswith("(", name.end()):
        return _value_at(text, name.end(), ran_out, prefix="call")
    ends = _END_OF_CALL.search(text, name.end())
    assert ends  # it matches at the end
    between, before = text[name.end() : ends.start()], text[: name.start()].rstrip()
    if "_" not in name[0] and not before.endswith((">", "=", "]", '"', ":", ".", "<")) and between:
        return None, name.end()
    for pattern in _XML_ARGUMENTS:
        if pairs := pattern.findall(between + "</"):
            if ran_out and not ends[0]:
                raise ValueError("cut off")
            return {key: "".join(values).strip() for key, *values in pairs}, ends.start()
    words = re.findall(r"[^\W\d]+", re.sub(r"<[^<>]*>|\[CALL_ID\]\w+", " ", between))
    if ends[0] == "{" and len(words) <= 3 and not starts.search(between):
        return _value_at(text, ends.start(), ran_out)
    bare = not re.sub(r"<[^<>]*>|[\W_]", "", between.partition("<")[0]) and not ran_out
    return ({} if bare else None), name.end()


def _json_calls(value: Any, names: Collection[str]) -> Iterator[ToolCall]:
    if isinstance(value, list):
        for item in value:
            yield from _json_calls(item, names)
    if not isinstance(value, dict) or "description" in value:  # that is a tool's definition
        return
    named = [(key, tool_named(value[key], names)) for key in _NAME_KEYS if isinstance(value.get(key), str)]
    wrapper = next((key for key in WRAPPERS if key in value), None)
    for key, name in sorted(named, key=lambda pair: pair[1] not in names)[:1]:
        if name in names or wrapper:
            rest = {other: item for other, item in value.items() if other not in (key, "type", "id")}
            arguments = value[wrapper] if wrapper else rest
            yield ToolCall("", name, arguments if isinstance(arguments, str) else json.dumps(arguments))
            return
    for key, item in value.items():
        if key in names and isinstance(item, dict):
            yield ToolCall("", key, json.dumps(item))
        elif not named:
            yield from _json_calls(item, names)
