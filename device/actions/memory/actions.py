"""The actions on memory."""

import json
from bisect import bisect
from collections.abc import Callable
from functools import partial
from itertools import accumulate

from device.actions.base import Arguments, Source
from device.actions.dialogue import Confirmation, Refusal
from device.actions.household_context import HouseholdContext
from device.actions.matching import fingerprint
from device.actions.memory.store import MOST_FORGOTTEN
from device.actions.wording import count_zh, tidy
from device.messages.errors import EarshotError
from device.system.store.database import Unavailable

LONGEST_FACT, LONGEST_KEY, LONGEST_VALUE = 300, 40, 120
MOST_SPOKEN = 8
MOST_PRINTED_BYTES = 900_000  # as JSON, to fit a message on the control socket


class FactArguments(Arguments, frozen=True):
    text: str


class ProfileArguments(Arguments, frozen=True):
    key: str
    value: str


def _unsaved(home: HouseholdContext) -> str:
    return Refusal(home.say("Sorry, I can't write to my storage.", "抱歉，现在无法写入存储。"))


def _too_long(home: HouseholdContext) -> str:
    return Refusal(home.say("Sorry, that's too long to remember.", "抱歉，太长了，我记不住。"))


def _not_caught(home: HouseholdContext) -> str:
    return Refusal(home.say("Sorry, I didn't catch what to remember.", "抱歉，没听清要记什么。"))


def _kept(home: HouseholdContext, kept: bool) -> str:
    if kept:
        return home.say("Okay, I'll remember that.", "好的，我记住了。")
    return Refusal(
        home.say(
            "Sorry, my memory is full. Ask me to forget something.", "抱歉，记忆已满，请先让我忘掉一些。"
        )
    )


def remember(home: HouseholdContext, args: FactArguments) -> str:
    text = tidy(args.text)
    if len(text) > LONGEST_FACT:
        return _too_long(home)
    if not fingerprint(text):
        return _not_caught(home)
    is_new = not home.memory.knows(text)
    try:
        kept = home.memory.remember(text, told=home.door != Source.LLM)
    except Unavailable:
        return _unsaved(home)
    if kept and is_new:
        home.undoable(partial(_forget, home, text, [text]))
    return _kept(home, kept)


def set_profile(home: HouseholdContext, args: ProfileArguments) -> str:
    key, value = tidy(args.key.replace("_", " ")).casefold(), tidy(args.value)
    if len(key) > LONGEST_KEY or len(value) > LONGEST_VALUE:
        return _too_long(home)
    if not key:
        return _not_caught(home)
    before = home.memory.profile().get(key, "")
    if before and not value:
        return _ask_to_forget(home, [f"{key}: {before}"], partial(_set_profile, home, key, ""))
    if before != value:
        home.undoable(partial(_set_profile, home, key, before))
    return _set_profile(home, key, value)


def _set_profile(home: HouseholdContext, key: str, value: str) -> str:
    try:
        kept = home.memory.set_profile(key, value)
    except Unavailable:
        return _unsaved(home)
    return _kept(home, kept) if value else home.say("Okay, I've forgotten that.", "好的，已经忘掉了。")


def _ask_to_forget(home: HouseholdContext, found: list[str], proceed: Callable[[], str]) -> Confirmation:
    told = "; ".join(found)
    return Confirmation.before(
        proceed, home.say(f"I have this: {told}. Shall I forget it?", f"我记着：{told}。要忘掉吗？")
    )


def forget(home: HouseholdContext, args: FactArguments) -> str:
    text = tidy(args.text)[:LONGEST_FACT]
    if not home.in_conversation:
        return _forget(home, text, None)
    found = home.memory.fitting(text)
    proceed = partial(_forget, home, text, found)
    return _ask_to_forget(home, found, proceed) if 0 < len(found) <= MOST_FORGOTTEN else proceed()


def _forget(home: HouseholdContext, text: str, only: list[str] | None) -> str:
    try:
        found = home.memory.forget(text, only)
    except Unavailable:
        return _unsaved(home)
    if not found:
        return Refusal(home.say("I don't remember anything like that.", "我没有记过这件事。"))
    if len(found) > MOST_FORGOTTEN:
        return Refusal(
            home.say(
                "Several things fit that. Please say more exactly which.", "有好几条都符合，请说得具体一些。"
            )
        )
    return home.say(f"Okay, I've forgotten: {'; '.join(found)}.", f"好的，已经忘掉：{'；'.join(found)}。")


def list_memories(home: HouseholdContext, _: Arguments) -> str:
    """For the command line, one on each line and nothing else."""
    known = home.memory.everything()
    if home.door == Source.CLI:
        fit = bisect(list(accumulate(len(json.dumps(line)) for line in known)), MOST_PRINTED_BYTES)
        return "\n".join(known[:fit] + [f"(and {len(known) - fit} more)"] * (fit < len(known)))
    if not known:
        return home.say("I don't remember anything yet.", "我还没有记住任何事。")
    told, rest = known[:MOST_SPOKEN], len(known[MOST_SPOKEN:])
    return home.join(
        home.say(f"Here's what I remember: {'; '.join(told)}.", f"我记得：{'；'.join(told)}。"),
        home.say(f"And {rest} more.", f"另外还有{count_zh(rest)}条。") if rest else "",
    )


def forget_everything(home: HouseholdContext, _: Arguments) -> str:
    if not home.in_conversation:
        return _erase(home)
    question = home.say(
        "That erases all notes, timers, alarms and reminders for good. Shall I go ahead?",
        "这会永久清除所有记忆、计时器、闹钟和提醒。要继续吗？",
    )
    return Confirmation.before(partial(_erase, home), question)


def _erase(home: HouseholdContext) -> str:
    failure = None
    for erase in (home.undo.clear, home.memory.erase, home.timers.erase, home.hooks.erased):
        try:
            erase()
        except OSError as error:
            failure = error
    if not failure:
        return home.say("Okay, I've forgotten everything.", "好的，所有个人数据都已清除。")
    if home.door == Source.SPEECH:
        return home.say("Sorry, I couldn't erase everything.", "抱歉，有些数据没能清除。")
    cause = f"Cannot erase {failure.filename}: {failure.strerror}."
    raise EarshotError(cause, "Check that the disk can be written to, or use sudo.")
