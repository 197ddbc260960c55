"""The actions that reach beyond the conversation: help, mute, and the owner's own messages."""

from device.actions.base import Arguments, Source, Unsure
from device.actions.dialogue import Confirmation
from device.actions.household_context import HouseholdContext


class CustomArguments(Arguments, frozen=True):
    reply: str = ""
    topic: str = ""
    payload: str = ""
    retain: bool = False


class MuteArguments(Arguments, frozen=True):
    unsure: Unsure = False


def call_for_help(home: HouseholdContext, _: Arguments) -> str:
    home.undoable(lambda: cancel_help(home, _))
    if home.help.call():
        return home.say(
            "I'm calling for help. I'll tell you when someone answers.",
            "正在呼叫帮助。有人回应时我会告诉你。",
        )
    return home.say(
        "I have no connection, so nobody knows yet. I'll keep trying to call for help.",
        "现在连接不上，还没有人收到。我会一直呼叫帮助。",
    )


def cancel_help(home: HouseholdContext, _: Arguments) -> str:
    if home.help.cancel():
        return home.say("Okay, I've stopped calling for help.", "好的，已停止呼叫帮助。")
    return home.say("I'm not calling for help.", "现在没有在呼叫帮助。")


def mute(home: HouseholdContext, args: MuteArguments) -> str:
    def proceed() -> str:
        home.hooks.mute()
        return home.say("Okay, the microphone is off.", "好的，麦克风已关闭。")

    if not args.unsure and home.door != Source.LLM:  # a model may take "mute" or "be quiet" for this
        return proceed()
    question = home.say(
        "You can't turn my microphone back on by voice. Shall I turn it off?",
        "麦克风关闭后不能用语音打开。要关闭吗？",
    )
    return Confirmation.before(proceed, question)


def custom(home: HouseholdContext, args: CustomArguments) -> str:
    sent = home.hooks.publish(args.topic, args.payload, args.retain, True) if args.topic else True
    if sent is None:  # it stays queued, and may yet arrive
        return home.say(
            "I sent that, but I can't tell whether it arrived.", "消息已发出，但不确定有没有送到。"
        )
    return args.reply if sent else home.say("Sorry, I couldn't send that.", "抱歉，消息没能发出去。")
