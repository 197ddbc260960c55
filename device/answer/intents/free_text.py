"""Which words may be a name, a reminder's text or a fact.

Such a slot takes words as they were heard, so it must refuse those that change what the command means: a day,
a repeat, a verb, a negation. Patterns are matched against plain words joined by `_plain`.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from device.answer.intents.numbers import NUMBER_WORDS, is_number
from device.answer.text import vocabulary

Words = Sequence[str]

NEGATIONS = vocabulary(
    "no not dont doesnt didnt cant cannot wont shouldnt isnt never neither nor none without except unless "
    "不 别 没 勿 甭 莫"
)
_NOT_IN_A_NAME = NEGATIONS | vocabulary(
    "hour hours hr hrs minute minutes min mins second seconds sec secs moment while bit now later soon left "
    "a an the my your our his her their this that these those all every each both any some it me you i we "
    "is are was were do does did has have can could should will would and or but then if instead "
    "to for of on off in at by with from up down before after until ago more less extra longer shorter "
    "new other another last next first third previous latest recent most same current existing half quarter "
    "timer timers time alarm alarms please called named what whats how why which when where who "
    "am pm m oclock "
    "的 个 把 我 你 这 那 所 全 都 么 吗 几 半 钟 秒 时 器 设 定 和 请 帮 取 消 停 后 再 了 第"
)
# Words that say what to do with a timer or an alarm, and are no activity that one is named after.
_OPERATION = re.compile(
    r"\b(?:(?:re|un)?(?:set|start|pause|do|schedule)|stop|cancel|resume|check|delete|remove|clear|change|edit"
    r"|modify|update|adjust|move|delay|postpone|extend|shorten|lengthen|increase|decrease|reduce|add|subtract"
    r"|snooze|skip|disable|enable|dismiss|silence|mute|kill|end|keep|replace|rename|turn|switch)\b"
    r"|\b(?:(?:re|un)?(?:sett|paus)|restart|stopp|cancell?|resum|delet|remov|chang|extend|delay|snooz|add)ing\b"
    # These ask for a repeat, or for a day.
    r"|\b(?:regular|permanent|routine|standing|loop(?:ing)?|interval|periodic|continuous)\b"
    r"|\b(?:school|work) nights?\b|固定|长期|^(?:sat|sun|jan|feb|march|oct|nov|dec)$"
    r"|关[闭掉]|删|清[除空]|[修更]改|改[成为到]|延[长迟]|推迟|提前|缩短"
    r"|[增添]加|减少|继续|恢复|重[置新启]|跳过|^新$|[排订]好"
)
# With no verb before it, "delay timer for 8 minutes" and "pasta timer for 8 minutes" have the same form.
_COMMONLY_TIMED = vocabulary(
    "pasta spaghetti noodle noodles rice egg eggs tea coffee pizza bread toast cake cookie cookies brownies "
    "pie chicken turkey fish steak roast potato potatoes soup "
    "sauce veggies vegetables oven stove grill kitchen "
    "breakfast lunch dinner laundry washer dryer dishwasher bath "
    "shower nap sleep workout exercise yoga plank "
    "meditation homework study work break game screen pomodoro focus medicine pill pills"
)

_COUNT = rf"(?:\d+|{'|'.join(sorted(NUMBER_WORDS))}|an?|few|couple(?: of)?|several)"
_ORDINAL = (
    r"(?:\d+ (?:st|nd|rd|th)|(?:twenty |thirty )?(?:first|second|third|(?:four|fif|six|seven|eigh|nin)th)"
    r"|tenth|eleventh|twelfth|\w+teenth|twentieth|thirtieth)"
)
_WEEKDAY = "(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_HOLIDAY = re.compile(r"christmas|xmas|easter|thanksgiving|halloween|valentines|元旦|除夕|中秋|国庆|圣诞|节$")
_COUNT_ZH = r"[\d一二两三四五六七八九十半几]+"
_REPEAT = re.compile(
    rf"\b(?:every(?:day)?|each (?:\w+ )?(?:hour|day|morning|afternoon"
    rf"|evening|night|week|month|year|{_WEEKDAY})"
    r"|(?:bi ?)?(?:hour|dai|night|week|fortnight|month|quarter|year)ly|annual(?:ly)?|week ?(?:day|night|end)s"
    rf"|workdays|{_WEEKDAY}s|mornings|afternoons|evenings|nights"
    rf"|recurr?ing|repeat(?:ing|ed|edly)|repeat$|^repeat"
    r"|(?:once|twice|times) (?:an?|per) \w+|from now on|always|regularly|each time"
    r"|(?:days|nights|weeks) (?:running|straight|in a row))\b"
    r"|每|天天|工作日|平日|平时|节?假日|休息日|重复|循环|隔[一两天周]|定期|以后都"
    rf"|[连持]续{_COUNT_ZH}个?[天周月]|一[天日周]{_COUNT_ZH}[次遍回]"
)
_DAY = re.compile(
    rf"\b(?:(?:today|tonight|tonite|tomm?orr?ow|tmrw?|yesterday|{_WEEKDAY}|overmorrow|(?:week|work)(?:end|day|night))s?"
    rf"|on the {_ORDINAL}(?! floor)"
    r"|mon|tues?|weds?|thu(?:rs?)?|fri|(?:on|this|next) (?:sat|sun)|(?<!the) s(?:at|un)$|mid ?(?:week|month)"
    r"|20\d\d \d\d? \d\d?|on \d\d?\.\d\d?|(?:some|another) (?:other )?day|someday"
    r"|january|february|april|june|july|august|september|october|november|december"
    rf"|(?:jan|feb|mar|march|apr|may|jun|jul|aug|sept?|oct|nov|dec) (?:the )?(?:\d+|{_ORDINAL})"
    rf"|(?:in|of|next|\d+|{_ORDINAL}) (?:jan|feb|march|apr|may|jun|jul|aug|sept?|oct|nov|dec)"
    rf"|(?:on|by|for) (?:the )?{_ORDINAL}(?= of| at| day|$)"
    rf"|the {_ORDINAL}(?= of| at|$)|on the \d+|\d+/\d+|in \d{{4}}"
    rf"|(?:next|this|coming|following|that|last|of the|in the) (?:day"
    rf"|week|month|year|spring|summer|autumn|fall|winter)"
    rf"|(?:in|after) (?:{_COUNT} )+(?:days?|weeks?|fortnight|months?|years?)"
    r"|(?:days?|weeks?|months?|years?) (?:from|after|before|later|time)|(?:days?|weeks?|months?|eve)$"
    r"|(?:on|at|in|by|before|after|during|over) (?:\w+ )?(?:ramadan|lent|christmas|xmas|easter"
    r"|thanksgiving|halloween|new years?|valentines"
    r"|birthday|anniversary|payday|holidays?)|on (?:\w+ ){1,3}(?:day"
    r"|eve)|(?:christmas|new years) (?:day|eve|morning))\b"
    r"|[今明后昨前][天日晚早年]|明儿|星期|礼拜|周[一二三四五六日天末]|[下本这上]个?[周月]|月[初底末]|年[初底]"
    rf"|改天|[过隔]{_COUNT_ZH}个?[天周月年]|[次翌]日|第二天|[农阴]历|[正腊]月|初[一二三四五六七八九十]|月中|[寒暑]假"
    rf"|{_COUNT_ZH}(?:月|[日号](?![楼线门口房床厅])|个?[天周月年][之以]?[后内])"
    r"|(?:元旦|春节|除夕|元宵|清明|端午|中秋|国庆|圣诞|生日|节)(?:那天|当天|的时候)"
    r"|^(?:元旦|春节|除夕|端午|中秋|国庆|圣诞)"
)
_PART_OF_A_DAY = re.compile(
    r"\b(?:morning|noon|afternoon|evening|night|midnight|[ap] ?m$)\b"
    r"|[早晚][上间]|午后|[上中下]午|凌晨|[清早]晨|傍晚|半?夜里|半夜"
)
# It says that the time is not the one to ring at, or that another time is.
_SHIFT = re.compile(
    r"\b(?:minutes?|mins?|hours?) (?:before\w*|after|early|earlier|later|ahead|prior|in advance|from)\b"
    r"|\b(?:eastern|central|mountain|pacific|[ecmp][sd]t|gmt|utc|bst|cet)(?: time)?$"
    r"|\b(?:his|her|their|local|uk|london|paris|beijing|china|tokyo|york) time$|(?:北京|当地|美国|英国)时间"
    r"|提前|(?:分钟|小时)[之以]?[前后内]"
    r"|^(?:[之以]?[前后](?!台|门|院)|左右|到\d|或|还是|和.{1,5}点|到.{1,3}点)"
)
_OTHER_TIME = re.compile(
    rf"\bat (?:\d|(?:{'|'.join(sorted(NUMBER_WORDS))}|noon|midnight)\b)|\b[ap] ?m$|\boclock\b"
    rf"|\bin (?:{_COUNT} |half )+(?:minutes?|mins?|hours?)\b"
)
_SECOND_THOUGHT = re.compile(
    r"\b(?:never ?mind|(?:scratch|cancel|forget) that|i mean|^or"
    rf"|make (?:it|that) (?:\d+|{'|'.join(sorted(NUMBER_WORDS))})(?: \w+)?$"
    r"|no (?:wait|sorry|make|not|at|in|actually)|wait no"
    r"|(?:actually|or|and|but|not|again) (?:at|in|make it) (?:\d|an? |half|"
    rf"(?:{'|'.join(sorted(NUMBER_WORDS))})\b)|actually (?:no|not"
    rf"|dont))|\b(?:no|not|dont|instead|unless \w.*)$"
    r"|算了|不对|不[用要].{0,6}了$|不是.*点|改成.*点"
)
_SECOND_COMMAND = re.compile(
    r"\bremind(?:er)?s?\b|\b(?:and|then|also) (?:wake me|(?:set|start|cancel|stop) .*\b(?:timer|alarm)"
    r"|(?:set|turn|lower|raise) .*\bvolume)"
    r"|提醒|告诉我|(?:并|然后|再|还有).*(?:闹钟|计时|叫醒?我)"
)
_LEADS_ON = vocabulary("a an the and or but of to from before after until till than next every around")
_TOPIC_OF_A_DAY = re.compile(
    rf"\b(?:for|about) (?:today|tonight|tomorrow|{_WEEKDAY}|the weekend)\b|\b(?:today|tonight|tomorrow)s\b"
    r"|(?:[今明后]天|(?:星期|周|礼拜).)(?:[早晚]上|[上中下]午)?(?:.{1,3}点)?的"
)
_SEVERAL = re.compile(r"\b(?:all|both|except|but|other)\b|所有|全部|除了|以外|其[他它]")
_ONLY_GLUE = re.compile(r"(?:\b(?:the|this|my|at|on|in|for|[ap] ?m|oclock)\b|[\d: 我的点半])*")

_ASKS = vocabulary("what whats when where who whos how why which if whether")
_STATES = vocabulary(
    "is are am was were im has have had like likes love loves hate hates prefer prefers live lives work "
    "works need needs take takes dont doesnt cant put left parked"
)
_VAGUE = re.compile(
    r"(?:it|that|this|me|about|everything|all)(?: .*)?|[了吧它啊住]|(?:了|所有|全部|一切|[这那][个些件]).*"
    r"|i (?:dont need|said|asked) (?:it|that|anything)|(?:the|my) (?:timer|alarm|reminder)s?"
)
_CHINESE_QUESTION = re.compile("[吗呢]$|没有?$|什么|怎么|如何|多少|哪|谁")
_CHINESE_NOUN_PHRASE = re.compile(
    "[^是在有叫姓放喜爱要了]*的[^是在有叫姓放了\\d]{1,2}|[这那][首个些件].{0,2}"
)
# After a number, these make it a count or an address: "三点二十个人".
_MEASURE_WORDS = vocabulary("个 号 楼 层 位 块 元 岁 路 月 日 次 秒 分 点 刻")


def _plain(words: Words) -> str:
    """Spaces stand only between English words."""
    return re.sub(r"(?<=[^\x00-\x7f]) | (?=[^\x00-\x7f])", "", " ".join(words))


def names_a_day(words: Words) -> bool:
    """Or a repeat."""
    text = _plain(words)
    return bool(_DAY.search(text) or _REPEAT.search(text))


def names_a_time(words: Words) -> bool:
    text = _plain(words)
    return names_a_day(words) or bool(_PART_OF_A_DAY.search(text) or _OTHER_TIME.search(text))


def is_name(words: Words) -> bool:
    if (len(words) > 3 and words[0].isascii()) or _NOT_IN_A_NAME.intersection(words):
        return False
    text = _plain(words)
    return not (
        any(map(is_number, words)) or _OPERATION.search(text) or names_a_day(words) or _HOLIDAY.search(text)
    )


def is_alarm_name(words: Words) -> bool:
    """Not a part of the day, as in "the morning alarm", which an LLM may make more of."""
    return is_name(words) and not re.search("morning|noon|evening|night|early|late|[早晚午晨]", _plain(words))


def is_label(words: Words) -> bool:
    """The words before "reminder", as in "Friday's rent reminder"."""
    return not _NOT_IN_A_NAME.intersection(words) and not is_number(words[0]) and picks_a_reminder(words)


def is_commonly_timed(words: Words) -> bool:
    return all(word in _COMMONLY_TIMED or word.endswith("ing") for word in words)


def is_text(words: Words) -> bool:
    """Not a question, and more than the first word of something."""
    is_stub = len(words) == 1 and words[0] in _NOT_IN_A_NAME
    return not (is_stub or words[0] in _ASKS or _CHINESE_QUESTION.search(_plain(words)))


def is_topic(words: Words) -> bool:
    return is_text(words) and not _VAGUE.fullmatch(_plain(words))


def is_fact(words: Words) -> bool:
    return len(words) > 1 and is_text(words) and not _SECOND_COMMAND.search(_plain(words))


def is_statement(words: Words) -> bool:
    """Tells "remember my door code is 12" from "can you remember my door code" and "remember to call"."""
    if not is_fact(words) or words[0] in ("to", "了", "来"):
        return False
    if not words[0].isascii():
        return len(words) > 2 and not _CHINESE_NOUN_PHRASE.fullmatch(_plain(words))
    return bool(_STATES.intersection(words[:-1])) and not _ASKS.intersection(words[:3])


def picks_a_reminder(words: Words) -> bool:
    """Whether the words say what one reminder is about, and not only when it is."""
    text = _plain(words)
    subject = _PART_OF_A_DAY.sub("", _DAY.sub("", text))
    if _SEVERAL.search(text) or _SECOND_THOUGHT.search(text) or _ONLY_GLUE.fullmatch(subject):
        return False
    return is_text(words) and not (not text.isascii() and NEGATIONS.intersection(words[:2]))


def leaves_the_half_open(words: Words, time: Mapping[str, Any]) -> bool:
    """Whether the words say morning or evening, which the time itself does not."""
    return bool(time.get("either_half") and _PART_OF_A_DAY.search(_plain(words)))


def suits_reminder(words: Words, time: Mapping[str, Any], before_time: bool) -> bool:
    """Whether a reminder with this text would ring when the whole sentence says, given the time as read."""
    text = _plain(words)
    if any(pattern.search(text) for pattern in (_REPEAT, _SHIFT, _SECOND_THOUGHT, _SECOND_COMMAND)):
        return False
    if before_time and (words[-1] in _LEADS_ON or _OTHER_TIME.search(text)):
        return False
    if "day" in time or "seconds" in time:  # the day is settled, so "tickets for Friday" cannot move it
        text = _TOPIC_OF_A_DAY.sub("", text)
    if re.match("[一两]下|[ap] ?m\\b|oclock", text) or (words[0] in _MEASURE_WORDS and time.get("minute")):
        return False
    return is_text(words) and not _DAY.search(text) and not leaves_the_half_open(words, time)
