"""Whether a sentence accounts for every word that was heard, before its command may change anything."""

from collections import Counter
from typing import Any

from device.answer.intents import free_text
from device.answer.intents.matcher import Alignment
from device.answer.text import vocabulary

QUESTION_WORDS = vocabulary("is are am was were do does did has what whats which when why how who 是")
# After "no", these can only begin a new request. "No alarm", "no snooze" and "no louder" refuse something.
_AFTER_NO = vocabulary(
    "no set turn make stop cancel delete remove wake remind add "
    "start put change lower raise increase decrease "
    "speak be shut never nevermind forget undo scratch wait sorry "
    "actually please just i can could thats its youre"
)
_ASKS_WHETHER = vocabulary("吗 呢 知 问 诉")
_ASKS_TO = vocabulary("能 可 帮 好 麻")
_ARTICLES = vocabulary("a an the my to it")


def accounts_for(layout: Alignment, words: list[str], start: int, end: int, text: str) -> bool:
    """`words[start:end]` is what the layout covers. The rest was taken for politeness."""
    if layout.command.only_asks:
        return True
    core = words[start:end]
    return (
        _is_request(layout, words[:start], core, words[end:], text)
        and _keeps_decisive_words(layout, core)
        and _free_words_fit(layout, core)
    )


def _is_request(layout: Alignment, before: list[str], core: list[str], after: list[str], text: str) -> bool:
    if layout.command.verbless and not before and text.rstrip().endswith(("?", "？")):
        return False
    if "no" in before:
        following = [*before, core[0]][len(before) - before[::-1].index("no")]
        is_set_apart = any(f"no{mark}" in text.lower() for mark in ",.!") and not layout.command.verbless
        if following not in _AFTER_NO and not is_set_apart:
            return False
    around = {*before, *after}
    return not around & _ASKS_WHETHER or bool(around & _ASKS_TO)


def _keeps_decisive_words(layout: Alignment, core: list[str]) -> bool:
    """A negation, a day or the word that makes a question is never skipped, or taken for another."""
    in_slots = [word for _, first, last, _ in layout.filled for word in core[first:last]]
    loose = Counter(core) - Counter(in_slots) - Counter(layout.wording)
    if QUESTION_WORDS.intersection(loose) and not QUESTION_WORDS.intersection(layout.wording):
        return False
    return not free_text.NEGATIONS.intersection(loose) and not any(free_text.names_a_day([w]) for w in loose)


def _free_words_fit(layout: Alignment, core: list[str]) -> bool:
    action = layout.command.action
    time: dict[str, Any] = {key: value for *_, values in layout.filled for key, value in values.items()}
    for slot, first, last, _ in layout.filled:
        words = core[first:last]
        if not slot.free:
            continue
        if action == "set_reminder":
            return free_text.suits_reminder(words, time, before_time=last < len(core))
        if slot.free == "name" and core[:first][-2:] == ["for", "a"] and action != "set_timer":
            return False  # "pause the timer for a break"
        if action == "set_alarm":
            return not free_text.leaves_the_half_open(words, time)
        if action == "set_timer" and words[0].isascii() and _ARTICLES.issuperset(core[:first]):
            return core[:first] in (["a"], ["an"]) or free_text.is_commonly_timed(words)
    return True
