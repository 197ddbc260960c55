"""Strips what must not be read aloud from a stream: reasoning, markdown, emoji, stage directions, URL paths.

Text is taken one character at a time, so the way that it was split into tokens cannot matter.
"""

import re

from device.locales import regex

MAX_HELD = 80  # characters that may wait to be told apart
MAX_ADDRESS = 2000  # a link's address that has not closed by then was not one

_THOUGHTS = ("think", "thinking", "thought", "reasoning")
_STYLES = ("b", "i", "u", "em", "strong", "code", "sub", "sup")
_THOUGHT_ENDS = {f"<{name}>": f"</{name}>" for name in _THOUGHTS}
_TAGS = {f"<{slash}{name}>": "" for name in _THOUGHTS + _STYLES for slash in ("", "/")}
_TAGS |= dict.fromkeys(("<br>", "<br/>", "<br />"), " ")

_EMOJI = re.compile(
    "[\U0001f000-\U0001faff\U000e0020-\U000e007f\u2600-\u27bf\u2b00-\u2bff\u231a\u231b\u2328"
    "\u23cf-\u23ff\u25a0-\u25ff\u2194-\u2199\u21a9\u21aa\u203c\u2049\u2139\u3030\u303d\u3297\u3299]"
)
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2060\u20e3\ud800-\udfff\ufe0e\ufe0f\ufeff\ufffd]"
)
_ACCIDENTALS = "♭♮♯"  # they sit among the emoji, but "B♭" is not "B"

# What a line may open with: a rule, a table's ruler, a fence, a heading, a bullet, a box or a quote.
_LINE_MARK = re.compile(
    r"(?:[-*_=|:][-*_=|: ]{2,}|(?:```|~~~)[\w+#. -]*)\n|(?:#{1,6}|[-*+>]|\[[ xX]\]) |[•‣◦⁃]|#{2,6}(?=[^#])"
)
_LINE_MARK_START = re.compile(
    r"[-*_=|:][-*_=|: ]*|`{1,2}|~{1,2}|(?:```|~~~)[\w+#. -]*|#{1,6}|[+>]|\[[ xX]?\]?"
)
_ITEM_NUMBER = re.compile(r"([0-9]{1,3})(?:[.)] |、|\.(?=[\u4e00-\u9fff*]))")

# A stage direction: a few small words in brackets, or any that begin with a sound or a manner.
_CUE = re.compile(rf"\[{regex('STAGE_DIRECTION')}\]")
_DIRECTION = re.compile(r"\[[a-z]{3,}(?:,?[ _-][a-z]+){0,3}\]|" + _CUE.pattern)
_DIRECTION_START = re.compile(r"\[(?:[A-Za-z][A-Za-z ,_-]{0,40}|[\u4e00-\u9fff]{1,8})?\]?")
# Those that some voice can perform are passed on, as one word. The other voices drop them.
_PERFORMED = re.compile(r"\[(laugh|chuckle|sigh|gasp|cough|groan|sniff|shush|clear)(?:s|s?[ _]throat)?\]")

_URL_STARTS = ("https://", "http://", "www.")
_URL_CHARACTER = re.compile(r"[A-Za-z0-9/#%&=+_~@$(-]")
_URL_ENDINGS = ".,;:!?)'"  # inside a URL they belong to it, and at its end to the sentence

# Text to say and the number of characters that it stands for, or None while that cannot be told.
Step = tuple[str, int] | None


def _in_word(char: str) -> bool:
    return char.isascii() and char.isalnum()


class Speakable:
    """A streaming filter that leaves only the text to read aloud."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._held = ""
        self._before = "\n"  # the character ahead of the held ones
        self._said = "\n"  # the last character given out
        self._line_start = True
        self._in_table = False
        self._gap = False  # something was removed that may have parted two words
        self._next_item = 1
        self._thought_end = ""
        self._address_depth = self._address_length = 0
        self._url_part = ""  # "host" or "path"
        self._url_brackets = 0

    def feed(self, token: str) -> str:
        out = []
        for char in _INVISIBLE.sub("", token):
            self._held += " " if char.isspace() and char != "\n" else char
            out.append(self._drain())
        return "".join(out)

    def flush(self) -> str:
        """Gives out what was held back, and starts afresh."""
        tail = self.feed("\n").removesuffix("\n") if self._held else ""
        self._reset()
        return tail

    def _drain(self) -> str:
        out = ""
        while self._held:
            step = self._step(self._held)
            if step is None:
                if len(self._held) < MAX_HELD:
                    break
                step = "", len(self._held)  # only a run of marks gets this long
            text, used = step
            self._before, self._held = self._held[used - 1], self._held[used:]
            out += self._say(text)
        return out

    def _say(self, text: str) -> str:
        if text == "\n":
            self._line_start, self._in_table = True, False
        if not text or (text.isspace() and self._said in (text, "\n")):
            return ""
        if self._gap and _in_word(self._said) and _in_word(text[0]):
            text = " " + text
        self._said, self._gap = text[-1], False
        return text

    def _step(self, held: str) -> Step:
        if self._thought_end:
            return self._thought(held)
        if self._address_depth:
            return self._address(held[0])
        if self._url_part:
            return self._url(held)
        if held[0] == "<":
            return self._tag(held)
        if self._line_start:
            return self._line_opening(held)
        return self._inline(held)

    def _thought(self, held: str) -> Step:
        if held.lower() == self._thought_end:
            self._thought_end, self._gap = "", True
            return "", len(held)
        return None if self._thought_end.startswith(held.lower()) else ("", 1)

    def _address(self, char: str) -> Step:
        self._address_depth += (char == "(") - (char == ")")
        self._address_length += 1
        if char == "\n" or self._address_length > MAX_ADDRESS:
            self._address_depth = 0
            return char, 1
        return "", 1

    def _url(self, held: str) -> Step:
        """A person says only the site's name."""
        if held[0] == ")" and self._url_brackets:
            self._url_brackets -= 1
            return "", 1
        if not (rest := held.lstrip(_URL_ENDINGS)):
            return None
        if not _URL_CHARACTER.match(rest):
            self._url_part, self._url_brackets = "", 0
            return self._step(held)
        if self._url_part == "host" and "www.".startswith(held) and self._before == "/":
            return ("", 4) if held == "www." else None
        if self._url_part == "host" and (name := re.match(r"\.?[A-Za-z0-9-]", held)):
            return name[0], name.end()
        self._url_part = "path"
        self._url_brackets += held[0] == "("
        return "", 1

    def _tag(self, held: str) -> Step:
        lower = held.lower()
        if lower in _TAGS:
            self._thought_end = _THOUGHT_ENDS.get(lower, "")
            return _TAGS[lower], len(held)
        if any(tag.startswith(lower) for tag in _TAGS):
            return None
        self._line_start = False
        return "<", 1

    def _line_opening(self, held: str) -> Step:
        if held[0] in " \n":
            return "", 1
        if _LINE_MARK_START.fullmatch(held):
            return None
        if mark := _LINE_MARK.match(held):
            return "", mark.end()
        # Only a count from one is a list: "42. That is the answer" keeps its number.
        item = _ITEM_NUMBER.match(held)
        if item and int(item[1]) in (1, self._next_item):
            self._next_item = int(item[1]) + 1
            return "", item.end()
        if any(f"{number}{mark}".startswith(held) for number in (1, self._next_item) for mark in ".)"):
            return None
        self._line_start, self._in_table = False, held[0] == "|"
        return self._inline(held)

    def _inline(self, held: str) -> Step:
        char, after = held[0], held[1:2]
        if not _in_word(self._before) and any(start.startswith(held) for start in _URL_STARTS):
            if held not in _URL_STARTS:
                return None
            self._url_part = "host"
            return "", len(held)
        if char in "*_~":
            return self._emphasis(held)
        if char == "|" or (char == " " and self._in_table):
            return self._cell_edge(held)
        if char == "[":
            if _DIRECTION_START.fullmatch(held):
                return None
            direction = (_CUE if _in_word(self._before) else _DIRECTION).match(held)  # a[index] is none
            if direction and held[direction.end()] != "(":
                return self._direction(direction[0]), direction.end()
        if char == "[" or (_EMOJI.match(char) and char not in _ACCIDENTALS):
            self._gap = True
            return "", 1
        if char == "`":
            return "", 1
        if char in "]\\" or (char == "!" and self._before in " \n"):
            return self._pair(char, after) if after else None
        return char, 1

    def _direction(self, written: str) -> str:
        self._gap = True
        performed = _PERFORMED.fullmatch(written.lower())
        return f"[{performed[1].replace('clear', 'clear_throat')}]" if performed else ""

    def _pair(self, char: str, after: str) -> Step:
        if char + after == "](":
            self._address_depth, self._address_length = 1, 0
            return "", 2
        if char == "]" or char + after == "![":
            self._gap = True
            return "", 1
        if char == "\\" and after in "()[]":  # the brackets around a formula
            return "", 2
        if char == "\\" and after in "*_#.-+!$`|":
            return after, 2
        return char, 1

    def _emphasis(self, held: str) -> Step:
        char, before = held[0], self._before
        rest = held.lstrip(char)
        if not rest:
            return None
        run, after = held[: -len(rest)], rest[0]
        if char == "~":
            meant = len(run) == 1 and (after.isdigit() or after in "$€£¥-−" or before == after == " ")
        elif char == "_":
            meant = _in_word(before) and _in_word(after)
        elif len(run) == 1:
            inside = (_in_word(before) or before == ")") and (_in_word(after) or after == "(")
            meant = inside or before == after == " "
        else:
            meant = len(run) == 2 and ((before.isdigit() and after.isdigit()) or before == after == " ")
        return run if meant else "", len(run)

    def _cell_edge(self, held: str) -> Step:
        rest = held.lstrip(" |")
        if not rest:
            return None
        used = len(held) - len(rest)
        if rest[0] == "\n" or self._said == "\n":
            return "", used
        return ", " if "|" in held[:used] else " ", used
