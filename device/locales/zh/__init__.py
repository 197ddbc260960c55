import re
from bisect import bisect
from collections.abc import Sequence
from datetime import date

from device.locales import Locale
from device.locales.numbers import hundreds, number_in, read_number
from device.locales.zh.words import NUMBERS

_UNITS = {"day": "天", "hour": "小时", "minute": "分钟", "second": "秒"}
_DAY_PARTS, _DAY_PART_STARTS = ("凌晨", "早上", "上午", "中午", "下午", "晚上"), (5, 8, 12, 13, 18)
_NAMED_MINUTES = {"半": 30, "一刻": 15, "三刻": 45}


class Chinese(Locale):
    """Mandarin, in simplified characters."""

    tag = "zh-CN"
    han = True
    space = ""
    recogniser = "whisper-base"
    espeak_voice = "cmn-latn-pinyin"  # plain "cmn" reads most characters as English words
    azure_voice = "zh-CN-XiaoxiaoNeural"
    weekdays = tuple(f"星期{day}" for day in "一二三四五六日")

    def count(self, number: int) -> str:
        return "两" if number == 2 else str(number)  # espeak-ng reads "2点" as 二点, where people say 两点

    def _duration(self, parts: dict[str, int], attributive: bool) -> str:
        return "".join(self.count(number) + _UNITS[unit] for unit, number in parts.items())

    def clock_time(self, hour: int, minute: int) -> str:
        minutes = "整" if minute == 0 else f"零{minute}分" if minute < 10 else f"{minute}分"
        return f"{_DAY_PARTS[bisect(_DAY_PART_STARTS, hour)]}{self.count(hour % 12 or 12)}点{minutes}"

    def calendar_day(self, day: date) -> str:
        return f"{day.month}月{day.day}日"

    def read_number(self, words: Sequence[str]) -> int | None:
        match words:
            case [first, "百", *rest]:
                if len(rest) == 1 and rest[0] in NUMBERS:
                    rest.append("十")  # 一百二 is 120
                return hundreds(read_number([first]), read_number(rest[rest[0] == "零" :]) if rest else 0)
        found = re.fullmatch("([一二三四五六七八九]?)十([一二三四五六七八九]?)", "".join(words))
        return 10 * NUMBERS.get(found[1], 1) + NUMBERS.get(found[2], 0) if found else None

    def read_fraction(self, text: str) -> float | None:
        if text.endswith("个半") and (whole := number_in(text[:-2])) is not None:
            return whole + 0.5
        return 0.5 if text == "半" else None

    def read_time(self, text: str) -> tuple[int | None, int | None]:
        found = re.fullmatch("(?:差(.+?)分?)??([^差分刻]+)点(?:[钟整]|(差)?(.+?)分?)?", text)
        if not found or (found[4] and not found[3] and len(found[4]) == 1 and text[-1] not in "分十半"):
            return None, None  # 三点一起走 is not 3:01
        said = found[1] or found[4] or "0"
        minutes = _NAMED_MINUTES.get(said) or number_in(said.removeprefix("零") or said)
        return number_in(found[2]), -minutes if minutes and (found[1] or found[3]) else minutes


LOCALE = Chinese("zh")
