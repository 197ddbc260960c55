"""Written forms that English and Chinese share: units, currencies, and what no voice can read."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

Rule = tuple[str, str | Callable[[re.Match[str]], str]]  # a pattern, and what takes its place

NUMBER = r"(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?"
DASH = "[-–—~]"


class Unit(NamedTuple):
    one: str
    many: str
    chinese: str  # with {} where the number does not come first


# Spellings, the English singular (with the plural, if it is not made with -s), and Chinese.
_UNITS = """
°C,°c,degC|degree Celsius,degrees Celsius|摄氏度; °F,°f,degF|degree Fahrenheit,degrees Fahrenheit|华氏度
°N|degree north,degrees north|北纬{}度; °S|degree south,degrees south|南纬{}度
°E|degree east,degrees east|东经{}度; °W|degree west,degrees west|西经{}度; °|degree|度
%|percent,percent|百分之{}; ‰|per mille,per mille|千分之{}; ppm|part per million,parts per million|百万分之{}
mcg,μg,ug|microgram|微克; mg|milligram|毫克; g|gram|克; kg,kgs,Kg,KG|kilogram|公斤; oz|ounce|盎司
lb,lbs|pound|磅; fl oz,fl. oz|fluid ounce|液盎司; tsp,tsps|teaspoon|茶匙; tbsp,Tbsp,tbsps,tbs|tablespoon|汤匙
ml,mL|milliliter|毫升; cl|centiliter|厘升; dL,dl|deciliter|分升; l,L|liter|升; gal|gallon|加仑; qt|quart|夸脱
nm|nanometer|纳米; μm|micrometer|微米; mm|millimeter|毫米; cm|centimeter|厘米; m|meter|米
km,KM|kilometer|公里; ft|foot,feet|英尺
yd,yds|yard|码; mi|mile|英里; sq ft,sq. ft,ft²|square foot,square feet|平方英尺
m²,sq m|square meter|平方米; km²,sq km|square kilometer|平方公里; cm²|square centimeter|平方厘米
mi²,sq mi|square mile|平方英里; m³|cubic meter|立方米; cm³,cc|cubic centimeter|立方厘米
mph|mile per hour,miles per hour|英里每小时; kph,kmh|kilometer per hour,kilometers per hour|公里每小时
mpg|mile per gallon,miles per gallon|英里每加仑; rpm|revolution per minute,revolutions per minute|转每分钟
bpm|beat per minute,beats per minute|次每分钟; ms|millisecond|毫秒; s,sec,secs|second|秒
min,mins|minute|分钟; h,hr,hrs|hour|小时; wk,wks|week|周; mo,mos|month|个月; yr,yrs|year|年
W|watt|瓦; kW|kilowatt|千瓦; MW|megawatt|兆瓦; GW|gigawatt|吉瓦; kWh|kilowatt hour|千瓦时; Wh|watt hour|瓦时
V|volt|伏; kV|kilovolt|千伏; mA|milliamp|毫安; mAh|milliamp hour|毫安时; Ω|ohm|欧姆
hp|horsepower,horsepower|马力
Hz|hertz,hertz|赫兹; kHz|kilohertz,kilohertz|千赫; MHz|megahertz,megahertz|兆赫; GHz|gigahertz,gigahertz|吉赫
dB|decibel|分贝; cal|calorie|卡; kcal|kilocalorie|千卡; kJ|kilojoule|千焦; mmol|millimole|毫摩尔
IU|international unit|国际单位; hPa|hectopascal|百帕; kPa|kilopascal|千帕
mmHg|millimeter of mercury,millimeters of mercury|毫米汞柱
psi|pound per square inch,pounds per square inch|磅每平方英寸
KB,kB|kilobyte|千字节; MB|megabyte|兆字节; GB|gigabyte|吉字节; TB|terabyte|太字节
Mbps|megabit per second,megabits per second|兆比特每秒; Gbps|gigabit per second,gigabits per second|吉比特每秒
"""
_CURRENCIES = """
$,US$,USD|dollar|美元; €,EUR|euro|欧元; £,GBP|pound|英镑; ¥,JPY|yen,yen|元; CNY,RMB,CN¥|yuan,yuan|元
₹,INR|rupee|卢比; ₩,KRW|won,won|韩元; HK$,HKD|Hong Kong dollar|港元; C$,CA$,CAD|Canadian dollar|加元
A$,AU$,AUD|Australian dollar|澳元; CHF|Swiss franc|瑞士法郎; ¢|cent|美分
"""


def _table(rows: str) -> dict[str, Unit]:
    table: dict[str, Unit] = {}
    for row in re.split("; |\n", rows.strip()):
        spellings, english, chinese = row.split("|")
        one, _, many = english.partition(",")
        table |= dict.fromkeys(spellings.split(","), Unit(one, many or f"{one}s", chinese))
    return table


def any_of(spellings: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))


UNITS, CURRENCIES = _table(_UNITS), _table(_CURRENCIES)
CURRENCIES["JPY"] = Unit("yen", "yen", "日元")  # in Chinese, the sign alone is the yuan
UNIT, CURRENCY = f"(?:{any_of(UNITS)})(?![A-Za-z0-9²³])", f"(?:{any_of(CURRENCIES)})"

_POWER = "⁻?[⁰¹²³⁴-⁹]{2,}|⁻[¹²³⁴-⁹]|[⁰¹⁴-⁹]"  # a lone ² or ³ may belong to a unit
_KEPT_AS_WRITTEN = "²³，。！？；：、…"  # the rules or the voice's pauses need them


def in_plain_characters(text: str) -> str:
    """℃ as °C, ½ as 1/2, full-width digits as ASCII, and so on."""
    text = re.sub("(?<=[0-9])(?=[¼-¾⅐-⅞])", " ", re.sub("[™℠®©]", "", text).replace("º", "°"))
    text = re.sub(_POWER, lambda power: "^" + unicodedata.normalize("NFKC", power[0]), text)
    text = "".join(c if c in _KEPT_AS_WRITTEN else unicodedata.normalize("NFKC", c) for c in text)
    return text.translate(str.maketrans("⁄−‑〜′", "/--~'")).replace("° C", "°C").replace("° F", "°F")


def only_readable(text: str, scripts: tuple[str, ...]) -> str:
    """Without the symbols and scripts that a voice would name character by character, or stumble on."""

    def is_readable(char: str) -> bool:
        kind = unicodedata.category(char)[0]
        if char.isascii() or kind in "PZ":
            return char not in "\\^_`|~*<>{}#/†‡§¶•·"
        return kind in "LMN" and unicodedata.name(char, "").startswith(scripts)

    text = " ".join("".join(char if is_readable(char) else " " for char in text).split())
    return re.sub(r" (?=[,.;:!?](?: |$))| ?\( ?\)", "", text)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """At first use, so that a language that is never read costs nothing."""
    return re.compile(pattern, re.ASCII)


def rewritten(text: str, rules: Iterable[Rule]) -> str:
    for pattern, replacement in rules:
        text = _compiled(pattern).sub(replacement, text)
    return text
