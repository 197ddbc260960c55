"""What in a transcript to believe: sound labels and stock phrases go, and the rest gets a confidence."""

import re

from device.answer.text import vocabulary, words_of
from device.messages.listening import Trust

_SOUNDS = (
    "music|applau|laugh|chuckl|giggl|cough|sneez|sniff|sigh|gasp|groan|grunt|throat|breath|yawn|whisper|mumbl"
    "|silence|noise|static|audible|intelligible|distinct|blank|beep|bell|chim|ring|buzz|click|clap|knock|bark"
    "|chirp|wind|door|footstep|typing|crosstalk|chatter|speaking|singing|humming|sound"
    "|vibrat|tweet|meow|rustl|slam|thud|hiss|whir|rumbl|siren|engine|cheer|scream|crying|snor|playing|running"
    "|音乐|音樂|掌声|掌聲|笑|咳|叹|静音|靜音|噪|杂音|无声|听不清|字幕"
)
_LETTERS = r"(?:[^\W\d]|[ ,.:'’-])"  # no digits or operators, so a typed "(3 + 4)" stays
_LABEL = re.compile(
    rf"<\|[^|<>]{{1,30}}\|>|<{_LETTERS}{{1,30}}>"  # a model's own tokens
    rf"|(?<![A-Za-z0-9])\[(?:{_LETTERS}{{2,60}}|speaker[ _]?\d+)\]:?|【{_LETTERS}{{1,30}}】"
    rf"|\{{(?:{_SOUNDS})[a-z]*\}}|©[^.!?]{{0,40}}"
    rf"|\[[\d:.]+ *--> *[\d:.]+\]|[♪♫🎵🎶][^♪♫🎵🎶]{{0,300}}[♪♫🎵🎶]|[♪♫🎵🎶🎼]"
    rf"|(?<![A-Za-z0-9])\*{_LETTERS}{{3,60}}\*(?![A-Za-z0-9])",
    re.IGNORECASE,
)
# Round brackets also hold what people say, so there the place or the words must show a label.
_ASIDE = re.compile(rf"[(（]{_LETTERS}{{1,60}}[)）]")
_SOUND = re.compile(rf"(?<![a-z])(?:{_SOUNDS})", re.IGNORECASE)
_SPEAKER = re.compile(r"^\s*(?:>>+|[-–—](?= )|speaker[ _]?\d+:|说话人\d+[:：])", re.IGNORECASE)
_SENTENCE = re.compile(r".+?(?:[.!?]+(?:\s+|$)|[。！？]+|$)", re.DOTALL)

_SUBSCRIBE = (
    r"(?:if you (?:enjoyed|liked?) (?:this|the) video )?"
    r"(?:please )?(?:dont forget to |remember to |be sure to )?(?:(?:like|comment|share) (?:and )?)*"
    r"subscribe(?: to (?:my|our|the|this) channel)?(?: for more(?: videos)?)?"
)
_SEE_YOU = r"(?:ill |well )?see you (?:all |guys )?in (?:the|my|our) next (?:video|episode|one)"
_THANKS = (
    r"(?:thanks|thank you)(?: (?:so|very) much| all| guys| a lot| everyone)* for (?:watching|viewing)"
    r"(?: (?:this|my|the|our) video| everyone| guys)?"
)
# Matched against a whole sentence, as plain words. Models trained on subtitles write these for silence.
_STOCK_EN = re.compile(
    rf"(?:(?:{_THANKS}|{_SUBSCRIBE}|{_SEE_YOU}|thanks for listening|thank you for listening"
    r"|(?:i )?hope you (?:enjoyed|liked) (?:this|the) video)(?: and)?(?: see you next time| bye)* ?)+"
    r"|(?:subtitles?|subs|captions?|captioning|captioned|transcription|transcribed|transcript|translated)"
    r"(?: provided| made| created)? by .{1,60}|www [a-z]+ (?:com|org|co uk)|blank audio|no speech"
    r"|.{0,50}\bamara org\b.{0,20}|copyright [a-z ]{1,20} \d{4}|for more information visit www .{1,40}"
    r"|ご ?視 聴 ありがとうございま(?:した|す)|시청해 ?주셔서 감사합니다"
)
_THANKS_ALONE = re.compile(rf"{_THANKS}|[谢感] 谢 (?:大 家 )?(?:观|觀|收) 看")
_STOCK_ZH = re.compile(
    r"(?:(?:谢谢|感谢|多谢)(?:大家|各位|您|你)?的?(?:观看|觀看|收看|收听)|(?:我们)?下[期集](?:视频|节目)?再?[见見]"
    r"|(?:请|欢迎|歡迎|记得|别忘了)?(?:不吝)?(?:(?:点[赞贊讚]|订阅|訂閱|转发|轉發|打赏|打賞|关注)[和并]?){2,}(?:支持.{0,12})?"
    r"|(?:请|欢迎|歡迎|记得)(?:订阅|訂閱)(?:我们?的|本)?(?:频道|頻道)?)+"
    r"|(?:中文|本)?字幕(?:由.{1,30}提供|(?:志愿者|志願者|制作|製作|提供|by).{0,20})|由.{1,30}提供的?字幕|.{0,8}独播剧场.{0,40}"
)


def _is_stock(sentence: str) -> bool:
    words = words_of(sentence)
    return bool(_STOCK_EN.fullmatch(" ".join(words)) or _STOCK_ZH.fullmatch("".join(words)))


def _without_stock(sentence: str) -> str:
    """A comma may be all that parts a stock phrase from what was said."""
    if _is_stock(sentence):
        return ""
    parts = re.split("(?<=[,，])", sentence)
    kept = "".join(part for part in parts if not (_THANKS_ALONE.fullmatch(" ".join(words_of(part)))))
    return sentence if kept == sentence else kept.rstrip(" ,，") + " "


def spoken_part(transcript: str) -> str:
    """The transcript without labels and stock phrases. It is empty if nothing else was in it."""

    def aside(found: re.Match[str]) -> str:
        leads = not words_of(found.string[: found.start()])
        return " " if leads or _SOUND.search(found[0]) else found[0]

    text = _SPEAKER.sub("", _ASIDE.sub(aside, _LABEL.sub(" ", transcript)))
    text = "".join(map(_without_stock, _SENTENCE.findall(text)))
    if text == transcript:
        return text
    return " ".join(text.split()).lstrip(" ,.，。") if words_of(text) else ""


# Small recognisers write words for any noise, but seldom with much confidence.
LEAST_CONFIDENCE, LEAST_CONFIDENCE_OVER_A_REPLY = 0.3, 0.45
WEAK, SURE = 0.6, 0.8
_NEVER_ALONE = vocabulary("you the a i and it")
_CONNECTIVES = vocabulary(
    "and or but plus with without in on at for to from of by about because also than then instead "
    "和 跟 或 还 但 而 再 加 然 因 并"
)


def trust_in(text: str, confidence: float | None, over_a_reply: bool, command: bool, guided: bool) -> Trust:
    # Noise is seldom written down as a whole command, unless the grammar had a hand in it.
    vouched_for = command and not (guided and over_a_reply)
    if not vouched_for and _made_up(text, confidence, over_a_reply):
        return Trust.NONE
    if confidence is None:
        return Trust.FAIR
    return Trust.WEAK if confidence < WEAK else Trust.SURE if confidence >= SURE else Trust.FAIR


def _made_up(text: str, confidence: float | None, over_a_reply: bool) -> bool:
    words = words_of(text)
    if len(words) >= 6 and len(set(words)) <= len(words) / 3:  # a decoder in a loop
        return True
    if len(words) == 1 and words[0] in _NEVER_ALONE:
        return True
    least = LEAST_CONFIDENCE_OVER_A_REPLY if over_a_reply else LEAST_CONFIDENCE
    return confidence is not None and confidence < least


def continues(text: str) -> bool:
    return any(word in _CONNECTIVES for word in words_of(text)[:1])
