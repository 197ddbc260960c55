"""Takes a model's reasoning out of the text that it streams."""

import re
from itertools import chain

from device.locales import definitions, regex, word_list

_NAMES = ("think", "thinking", "thought", "reasoning", "analysis", "seed:think", "mm:think")
_PAIRS = {f"<{name}>": f"</{name}>" for name in _NAMES} | {
    "[think]": "[/think]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|channel>": "<channel|>",  # Gemma
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",  # Command
}
# In gpt-oss's format, all is hidden up to the final channel or a call.
_CHANNELS = dict.fromkeys(("<|channel|>", "<|start|>"), r"final\s*<\|message\|>|(?=to=functions\.)")
_ENDS = {start: re.escape(end) for start, end in _PAIRS.items()} | _CHANNELS
_BARE_FINAL = "assistantfinal"  # what is left of gpt-oss's last channel if the server strips its tokens
_TAGS = (*_ENDS, *_PAIRS.values(), _BARE_FINAL)
_TAG = re.compile("|".join(map(re.escape, _TAGS)), re.IGNORECASE)
_LONGEST_TAG = 32

# How reasoning begins when the chat template has already written its opening tag.
_FILLERS = re.compile(rf"(?:{regex('REASONING_FILLER')}|[\s,.，。…])*")
_PART_FILLERS = word_list("REASONING_FILLER_WORDS")
_OPENINGS = (*chain(*definitions("REASONING_OPENINGS")), "analysisuser", "analysisthe", "analysiswe")


class ReasoningStyle:
    """What one model's replies have shown: whether it thinks without writing the opening tag."""

    TRUSTED_AFTER = 3  # replies, and then its first words are no longer held

    def __init__(self) -> None:
        self.thinks = False
        self._plain = 0

    @property
    def trusted(self) -> bool:
        return self._plain >= self.TRUSTED_AFTER

    def note(self, thought: bool) -> None:
        self.thinks, self._plain = thought, 0 if thought else self._plain + 1


class ReasoningFilter:
    """Removes reasoning from one reply. Doubtful text is held until a closing tag, or the end."""

    def __init__(self, style: ReasoningStyle) -> None:
        self._style, self._buffer, self._held = style, "", ""
        self._holding = style.thinks
        self._judging = not style.thinks and not style.trusted
        self._end: re.Pattern[str] | None = None  # of the reasoning that is being skipped
        self._tagged = self._gave = False
        self.unopened = False  # a closing tag came first
        self.retracts = False  # text that has been given out was reasoning; the caller resets this

    def feed(self, token: str) -> str:
        self._buffer, out = self._buffer + token, ""
        while found := (self._end or _TAG).search(self._buffer):
            before, self._buffer = self._buffer[: found.start()], self._buffer[found.end() :]
            if self._end:
                self._end, self._buffer = None, " " * self._gave + self._buffer
                continue
            if end := _ENDS.get(found[0].lower()):
                self._end, self._holding = re.compile(end, re.IGNORECASE), False
            if end or self._tagged:
                out += self._give(before) + self.release()
            else:
                self.unopened, self.retracts, self._gave = True, self._gave, False
                out, self._held, self._holding, self._judging = "", "", False, False
            self._tagged = True
        if self._end:
            self._buffer = self._buffer[-_LONGEST_TAG:]
            return out
        starts = range(max(0, len(self._buffer) - _LONGEST_TAG), len(self._buffer))
        cut = next((at for at in starts if _may_be_tag(self._buffer[at:])), len(self._buffer))
        text, self._buffer = self._buffer[:cut], self._buffer[cut:]
        return out + self._give(text)

    def release(self) -> str:
        """The stream has paused: first words that are still being judged are taken for the answer."""
        if self._holding:
            return ""
        held, self._held = self._held, ""
        self._judging &= not held.strip()
        self._gave |= bool(held.strip())
        return held

    def finish(self, ran_out: bool) -> str:
        """What was held, unless the tokens ran out in what looked like reasoning."""
        if ran_out and self._holding:
            self._style.thinks = False  # or a long answer would never be heard
            return ""
        if self._held.strip() or self._gave or self.unopened:
            self._style.note(self.unopened)
        return self._held + ("" if self._end else self._buffer)

    def _give(self, text: str) -> str:
        self._held += text
        if self._judging:
            lower = self._held.lower().replace("’", "'")
            fillers = _FILLERS.match(lower)
            rest = lower[fillers.end() :] if fillers else lower
            if len(lower) < 60 and any(word.startswith(rest) for word in (*_OPENINGS, *_PART_FILLERS)):
                return ""
            self._judging, self._holding = False, rest.startswith(_OPENINGS)
        return self.release()


def _may_be_tag(text: str) -> bool:
    begins_like_one = text.startswith(("<", "[", "◁", "assistant"))
    return begins_like_one and any(tag.startswith(text.lower()) for tag in _TAGS)
