"""Writes figures and symbols as a Chinese speaker reads them.

It serves voices built on espeak-ng, which skips the point in 3.5 and says % in English.
"""

import re

from device.locales.written import DASH, NUMBER, Found, Rule, any_of, names_by_symbol, rewritten

LONGEST_AMOUNT = 12  # digits; more are read one by one, like a telephone number

# A name has {} where the number does not come first.
UNITS = names_by_symbol("""
°C,°c,degC|摄氏度; °F,°f,degF|华氏度; °N|北纬{}度; °S|南纬{}度; °E|东经{}度; °W|西经{}度; °|度; %|百分之{}
‰|千分之{}; ppm|百万分之{}; mcg,μg,ug|微克; mg|毫克; g|克; kg,kgs,Kg,KG|公斤; oz|盎司; lb,lbs|磅
fl oz,fl. oz|液盎司; tsp,tsps|茶匙; tbsp,Tbsp,tbsps,tbs|汤匙; ml,mL|毫升; cl|厘升; dL,dl|分升; l,L|升
gal|加仑; qt|夸脱; nm|纳米; μm|微米; mm|毫米; cm|厘米; m|米; km,KM|公里; ft|英尺; yd,yds|码; mi|英里
sq ft,sq. ft,ft²|平方英尺; m²,sq m|平方米; km²,sq km|平方公里; cm²|平方厘米; mi²,sq mi|平方英里; m³|立方米
cm³,cc|立方厘米; mph|英里每小时; kph,kmh|公里每小时; mpg|英里每加仑; rpm|转每分钟; bpm|次每分钟; ms|毫秒
s,sec,secs|秒; min,mins|分钟; h,hr,hrs|小时; wk,wks|周; mo,mos|个月; yr,yrs|年; W|瓦; kW|千瓦; MW|兆瓦
GW|吉瓦; kWh|千瓦时; Wh|瓦时; V|伏; kV|千伏; mA|毫安; mAh|毫安时; Ω|欧姆; hp|马力; Hz|赫兹; kHz|千赫; MHz|兆赫
GHz|吉赫; dB|分贝; cal|卡; kcal|千卡; kJ|千焦; mmol|毫摩尔; IU|国际单位; hPa|百帕; kPa|千帕; mmHg|毫米汞柱
psi|磅每平方英寸; KB,kB|千字节; MB|兆字节; GB|吉字节; TB|太字节; Mbps|兆比特每秒; Gbps|吉比特每秒
""")
CURRENCIES = names_by_symbol("""
$,US$,USD|美元; €,EUR|欧元; £,GBP|英镑; JPY|日元; ¥,CNY,RMB,CN¥|元; ₹,INR|卢比; ₩,KRW|韩元; HK$,HKD|港元
C$,CA$,CAD|加元; A$,AU$,AUD|澳元; CHF|瑞士法郎; ¢|美分
""")
UNIT, CURRENCY = f"(?:{any_of(UNITS)})(?![A-Za-z0-9²³])", f"(?:{any_of(CURRENCIES)})"
_DIGITS = "零一二三四五六七八九"
_PLACES = ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十"))
# Before these, 2 is 两.
_COUNTED = (
    "点|个|分钟|小时|天|秒|周|年(?!级)|岁|次|遍|倍|位|人|名|只|条|件|本|张|片|粒|颗|杯|瓶|碗|勺|份|块|元|角|毛|台|辆|种|家"
    "|首|场|项|斤|米|克|升|吨|度|公[里斤]|[千毫厘][米克升]|[万亿千]|[美欧日港]元|英[镑里尺]|[茶汤]匙"
)
_SIGNS = {"×": "乘", "÷": "除以", "±": "正负", "≠": "不等于", "=": "等于", "≈": "约等于", "≤": "小于等于"}
_SIGNS |= {"≥": "大于等于", "<=": "小于等于", ">=": "大于等于", "+": "加", "&": "和", "→": "到", "√": "根号"}
_SIGNS |= {"π": "派", "∞": "无穷大", "²": "的平方", "³": "的立方"}
_ROMAN = {chr(0x2160 + index): str(index + 1) for index in range(12)}

# What stands before digits that are read one by one.
_CODE_CUE = (
    "(?:拨打?|致电|打|电话|热线|手机号?|号码|分机|[密证件门禁编代取]码|邮编|房间号?|房号|[单账卡尾编工学]号|航班|车次|PIN"
    "|客服|火警|报警|急救|请按|口令)"
    "(?:是|为)?[:：，]? ?"
)
_NOT_A_CODE = rf"(?![.,:]?[0-9]| ?(?:{_COUNTED}|多|余|分|折|{UNIT}))"
_SIGNED = f"负?{NUMBER}"
_START = r"(?<![0-9.:/])"


def one_by_one(digits: str) -> str:
    """In a telephone number or a code, 1 is 幺."""
    return "，".join(_digits(group).replace("一", "幺") for group in re.findall("[0-9]+", digits))


def _digits(digits: str) -> str:
    return "".join(_DIGITS[int(digit)] for digit in digits)


def _amount(number: int) -> str:
    for size, place in _PLACES:
        if number >= size:
            count, rest = divmod(number, size)
            head = "两" if count == 2 and size >= 1000 else _amount(count)
            return head + place + ("零" if 0 < rest < size // 10 else "") + (_amount(rest) if rest else "")
    return _DIGITS[number]


def _number(found: Found) -> str:
    whole, _, fraction = found[0].partition(".")
    if whole.startswith("0") or len(whole) > LONGEST_AMOUNT:
        words = _digits(whole)
    else:
        words = re.sub("^一十", "十", _amount(int(whole)))
    return words + (f"点{_digits(fraction)}" if fraction else "")


def _time(found: Found) -> str:
    seconds = f"{int(found[3])}秒" if found[3] and int(found[3]) else ""
    return f"{int(found[1])}点" + ("" if found[2] == "00" and not seconds else f"{found[2]}分") + seconds


def _money(found: Found) -> str:
    name = CURRENCIES[found[1]]
    amounts = (re.sub(r"\.0+$|(\.[1-9])0$", r"\1", amount) for amount in found.group(2, 3) if amount)
    return "到".join(amounts) + (found[4] or "") + name


def _measure(found: Found) -> str:
    lower, amount, name = found[1], found[2], UNITS[found[3]]
    if "{}" not in name:
        return f"{lower + '到' if lower else ''}{amount}{name}"
    signed = (
        ("负" if n.startswith("负") else "") + name.format(n.lstrip("负")) for n in (lower, amount) if n
    )
    return "到".join(signed)


def _sum(found: Found) -> str:
    """Only beside an equals sign is 5-3 surely no range, and 12/4 no fraction."""
    text = re.sub(r"(?<=[0-9)]) ?[-–] ?", "减", found[0])
    return text if "+" in text else text.replace("/", "除以")


# Applied in order: each claims its digits before a more general one can.
_RULES: tuple[Rule, ...] = (
    (
        r"(?:https?://)?(?:www\.)?([a-z0-9-]{1,63}(?:\.[a-z]{2,20}){1,3})\b/?",
        lambda f: f[1].replace(".", "点"),
    ),
    (r"(?<=[0-9]),(?=[0-9]{3}(?![0-9]))", ""),
    # Dates and times
    (
        rf"{_START}([12][0-9]{{3}})([-/.])0?(1[0-2]|[1-9])\2(?:0?([1-9])|([123][0-9]))(?![0-9])日?",
        r"\1年\3月\4\5日",
    ),
    (rf"{_START}0?(1[0-2]|[1-9])/0?([123]?[0-9])/([12][0-9]{{3}})(?![0-9])", r"\3年\1月\2日"),
    (
        rf"{_START}([12][0-9]{{3}}) ?(?:{DASH}|到|至) ?(?=[12][0-9]{{3}} ?[学财]?年)",
        lambda f: f"{_digits(f[1])}到",
    ),
    (
        rf"{_START}(?<![了有约达近])[12][0-9]{{3}}(?= ?[学财]?年(?!的?历史|之久)| ?(?:届|赛季))(?![0-9])",
        lambda f: _digits(f[0]),
    ),
    (
        rf"{_START}(?<!-)((?:19|20)[0-9][1-9]|20[1-9]0){DASH}((?:19|20)[0-9]{{2}}){_NOT_A_CODE}",
        lambda f: f"{_digits(f[1])}到{_digits(f[2])}",
    ),
    (rf"{_START}0([1-9])(?=[月日号])", r"\1"),
    (rf"(?<=[:：][0-9]{{2}}) ?{DASH} ?(?=[0-9])", "到"),
    (rf"{_START}([01]?[0-9]|2[0-4])[:：]([0-5][0-9])(?::([0-5][0-9]))?(?![0-9:])", _time),
    (r"(?<=[0-9])[:：](?=[0-9])", "比"),
    (
        rf"((?:比分|战成)[是为]?[0-9]+){DASH}(?=[0-9])|(以[0-9]+){DASH}(?=[0-9]+(?:战胜|击败|获胜|不敌|领先))",
        r"\1\2比",
    ),
    # Telephone numbers and codes
    (
        rf"{_START}(?:\+86[ -]?)?(1[3-9][0-9])[ -]?([0-9]{{4}})[ -]?([0-9]{{4}}){_NOT_A_CODE}",
        lambda f: one_by_one(" ".join(f.groups())),
    ),
    (
        rf"{_START}(?:0[0-9]{{2,3}}-[0-9]{{7,8}}|[0-9]{{3,4}}-[0-9]{{3,4}}-[0-9]{{3,4}}){_NOT_A_CODE}",
        lambda f: one_by_one(f[0]),
    ),
    (
        rf"({_CODE_CUE}[A-Z]{{0,2}})"
        rf"((?:[0-9]{{1,2}}-){{0,2}}[0-9]{{3,}}(?:(?:[- 、/]|或者?)[0-9]{{3,}})*){_NOT_A_CODE}",
        lambda f: f[1] + re.sub("[0-9][0-9 -]*", lambda g: one_by_one(g[0]), f[2]),
    ),
    (
        rf"{_START}(?:[0-9]{{3,4}}(?= ?(?:室|号?房间?))"
        rf"|(?:11[09]|12[02]|12[0-9]{{3}})(?=报警|急救|火警|热线|电话)"
        rf"|(?:1230[56]|12345|12315|100(?:86|10)|95[0-9]{{3}})(?=网|热线|客服|电话|平台)|(?:985|211)(?=高校|大学|院校|工程))",
        lambda f: one_by_one(f[0]),
    ),
    (r"(?<=[A-Z])[0-9]{3,4}(?=次|航班|列车)", lambda f: one_by_one(f[0])),
    (r"(?<![0-9.])[0-9]+(?:\.[0-9]+){2,}", lambda f: "点".join(map(_digits, f[0].split(".")))),
    # Sums, fractions, ranges, money and units
    (r"(?<![0-9.])[0-9(][0-9 .()+*/×÷x^–-]{1,80}(?:=|等于)", _sum),
    (r"(?<=[0-9)]) ?[*x] ?(?=[0-9(])", "×"),
    (
        rf"(?<![A-Za-z])({CURRENCY}) ?({NUMBER})(?: ?{DASH} ?{CURRENCY}?({NUMBER}))?"
        rf"([万亿]+)?(?:[美欧日]?元)?",
        _money,
    ),
    (
        rf"(?<![A-Za-z0-9.])({NUMBER}(?: ?{UNIT}|[度点天日号月年岁元米时个]|分钟|小时)?)"
        rf" ?{DASH} ?(?=-?[0-9])",
        r"\1到",
    ),
    (rf"(?<=[周期][一二三四五六日]){DASH}(?=周|星期)", "到"),
    (r"(?<![0-9A-Za-z])-(?=[0-9])", "负"),
    (r"(血压[^0-9，。]{0,8}[0-9]+)/(?=[0-9])|(?<=[0-9])/(?=[0-9]+ ?(?:mmHg|毫米汞柱))", r"\1，"),
    (
        rf"{_START}(?:([0-9]+) (?=[1-9]/[2-9]))?([0-9]+)/([0-9]+)(?![0-9/])",
        lambda f: f"{f[1] + '又' if f[1] else ''}{f[3]}分之{f[2]}",
    ),
    (rf"(?<![A-Za-z0-9.])(?:({_SIGNED})到)?({_SIGNED}) ?({UNIT})", _measure),
    (
        rf"/({UNIT}|(?=[天日周月年人次斤克升米秒晚份]|小时|分钟|公[斤里]|平方))",
        lambda f: "每" + (UNITS[f[1]] if f[1] else ""),
    ),
    (rf"负(?={NUMBER}(?:到负?{NUMBER})?(?:[摄华]氏)?度)", "零下"),
    ("°[CF]?", lambda f: UNITS[f[0]]),
    # Symbols
    (r"\^(负?[0-9]+)", r"的\1次方"),
    (r"(?:No\.|#) ?(?=[0-9])", "第"),
    (r"~(?=[0-9])", "约"),
    (r"([<>])(?= ?负?[0-9])", lambda f: "小于" if f[1] == "<" else "大于"),
    (f" ?({any_of(_SIGNS)}) ?", lambda f: _SIGNS[f[1]]),
    (rf"(?<![0-9.第之期周点])(?<!零下)2(?= ?(?:到[0-9]+)?(?:{_COUNTED}))", "两"),
    (r"[0-9]+(?:\.[0-9]+)?", _number),
)


def spoken(text: str) -> str:
    text = re.sub("[Ⅰ-Ⅻ]", lambda numeral: _ROMAN[numeral[0]], text)
    return rewritten(text, _RULES, ("CJK", "IDEOGRAPHIC", "LATIN"))
