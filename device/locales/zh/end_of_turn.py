"""How finished a Chinese utterance looks."""

import re

from device.messages.listening import Shape

MAX_QUESTION = 20  # characters; someone who has said more is likely to say more still

_NUMBER = "[0-9零一二两三四五六七八九十百千万半]"
_EXTENSIBLE = re.compile(
    rf"(?:{_NUMBER}|{_NUMBER}个?(?:小时|钟头|分钟?|秒钟?|天)|(?:[0-9二两三四五六七八九十]|[十午晨上]一)点)$"
)
_NOT_A_COUNT = re.compile("(?:星期|周|礼拜).$|[唯统万第]一$")
_DANGLING = re.compile(
    "(?:[和跟与或把被给从向往在比而但的]|然后|那个|这个|因为|所以|但是|可是|不过|而且|并且|或者|还是|还有|如果|虽然"
    "|就是|以及|关于|对于|为了|比如|的话|的时候|一个|一杯|一些|一首|我想|想要|我要|需要|觉得|帮我|给我|告诉我|请问?"
    "|想知道|想问|问一下|查一下|能不能|可不可以|你能|你知道|[调设改换开][到成为]|设置|打开|播放|是)$"
)
# Whole words and set phrases that only happen to end like the above.
_CLOSED = re.compile(
    "(?:[暖温柔缓]和|现在|[存不自实]在|方向|[棉植]被|参与|对比|目的|[申邀]请|不需要|不是|[要就]?[选要][这那]个"
    "|[真假是好对]的|把.+打开|是.+的|[挺蛮].+的|[会要]?.[好错]的)$"
)
_QUESTION_END = re.compile(
    "(?:..[吗呢]|..(?:什么|多少|多久|多大|多远|多高|多长|怎么样|如何|怎么办|怎么走|怎么做|怎么说|哪里|哪儿|哪|谁|没有)"
    "|什么(?:意思|名字|时候|颜色)|多少钱|多少度|几[点岁号]|星期几|好不好|对不对|行不行)[了啊呀]?$"
)
_OPENING_ONLY = re.compile(
    "(?:(?:请问|那|你知道|我想知道|告诉我)*(?:为什么|什么时候|怎么|什么)|.*(?:然后|但是|所以|那个|的话)呢)"
)


def shape(words: list[str], is_command: bool) -> Shape:
    text = "".join(words)
    if _EXTENSIBLE.search(text) and not _NOT_A_COUNT.search(text):
        return Shape.EXTENSIBLE
    if is_command:
        return Shape.COMPLETE
    if _DANGLING.search(text) and not _CLOSED.search(text):
        return Shape.DANGLING
    if len(text) <= MAX_QUESTION and _QUESTION_END.search(text) and not _OPENING_ONLY.fullmatch(text):
        return Shape.COMPLETE
    return Shape.UNSURE
