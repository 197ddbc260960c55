"""Comparing and joining what was heard."""

import re
import unicodedata

HAN = re.compile("[\u3400-\u9fff]")
# A number keeps its sign, its point and its slash, so that "+5", ".5" and "1/2" cannot pass for others.
_WORD = re.compile(
    r"[\u3400-\u9fff%]|(?:(?<![a-z\d.%])[-+−$£€¥]|(?<![\w.])\.)?\d+(?:[.:/⁄,]\d+)*|[^\W\d_\u3400-\u9fff]+"
)

# Recognisers mix the two scripts. These are the pairs that commands and the shapes of sentences use.
_PAIRS = """
現现 幾几 點点 鐘钟 時时 間间 麼么 麽么 號号 週周 禮礼 聲声 調调 設设 為为 爲为 請请 問问 幫帮 給给 訴诉
謝谢 嗎吗 當当 兒儿 開开 關关 減减 輕轻 響响 說说 別别 講讲 閉闭 靜静 沒没 夠够 兩两 報报 這这 個个 後后
還还 對对 從从 與与 讓让 誰谁 裡里 裏里 樣样 會会 們们 過过 雖虽 於于 話话 氣气 來来 著着 該该 應应 並并
計计 鬧闹 萬万 係系 囉啰 唄呗 誒诶 噯嗳 喲哟 滿满 將将 暫暂 歲岁 錢钱 遠远 長长 聽听 覺觉 薦荐 買买 熱热
記记 憶忆 刪删 繼继 續续 復复 複复 麥麦 風风 護护 員员 餘余 鈴铃 頭头 緊紧 銷销 態态 狀状
確确 認认 級级 檔档 錯错 剛刚 傳传
"""
_SIMPLIFIED = str.maketrans({pair[0]: pair[1] for pair in _PAIRS.split()} | dict.fromkeys("'’", ""))


def vocabulary(words: str) -> frozenset[str]:
    return frozenset(words.split())


def words_of(text: str) -> list[str]:
    """Lower-case words without apostrophes. A number, "%" and each Chinese character count as one."""
    return _WORD.findall(_fold(text))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_SIMPLIFIED)


def located_words(text: str) -> list[tuple[str, int]]:
    """The same words, each with the place in `text` where it starts."""
    folded = [_fold(char) for char in text]
    origins = [index for index, piece in enumerate(folded) for _ in piece]
    return [(found[0], origins[found.start()]) for found in _WORD.finditer("".join(folded))]


def normalise(text: str) -> str:
    """A key that is the same for texts that differ only in case, punctuation and spacing."""
    return "".join(words_of(text))


def join(first: str, second: str) -> str:
    """Makes one utterance of two halves."""
    first, second = first.strip(), second.strip()
    if not second:
        return first
    first = first.rstrip(" .,;:!?…—-。，；：！？、")
    if not first:
        return second
    return first + ("" if HAN.match(first[-1]) or HAN.match(second) else " ") + second
