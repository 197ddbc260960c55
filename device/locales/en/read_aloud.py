"""Writes figures, abbreviations and symbols as an English speaker reads them.

It serves voices built on espeak-ng, which reads plain numbers and ordinals well, so those stay in digits.
"""

import re
from typing import NamedTuple

from device.locales.en import ordinal
from device.locales.en.words import MONTHS, NUMBERS
from device.locales.written import DASH, NUMBER, Found, Rule, any_of, names_by_symbol, rewritten


class Unit(NamedTuple):
    """The singular and the plural of a unit or a currency."""

    one: str
    many: str


def _units(rows: str) -> dict[str, Unit]:
    """A row gives the plural only if it is not made with -s."""
    names = ((symbol, name.partition(",")) for symbol, name in names_by_symbol(rows).items())
    return {symbol: Unit(one, many or f"{one}s") for symbol, (one, _, many) in names}


UNITS = _units("""
°C,°c,degC|degree Celsius,degrees Celsius; °F,°f,degF|degree Fahrenheit,degrees Fahrenheit
°N|degree north,degrees north; °S|degree south,degrees south; °E|degree east,degrees east
°W|degree west,degrees west; °|degree; %|percent,percent; ‰|per mille,per mille
ppm|part per million,parts per million; mcg,μg,ug|microgram; mg|milligram; g|gram; kg,kgs,Kg,KG|kilogram
oz|ounce; lb,lbs|pound; fl oz,fl. oz|fluid ounce; tsp,tsps|teaspoon; tbsp,Tbsp,tbsps,tbs|tablespoon
ml,mL|milliliter; cl|centiliter; dL,dl|deciliter; l,L|liter; gal|gallon; qt|quart; nm|nanometer; μm|micrometer
mm|millimeter; cm|centimeter; m|meter; km,KM|kilometer; ft|foot,feet; yd,yds|yard; mi|mile
sq ft,sq. ft,ft²|square foot,square feet; m²,sq m|square meter; km²,sq km|square kilometer
cm²|square centimeter; mi²,sq mi|square mile; m³|cubic meter; cm³,cc|cubic centimeter
mph|mile per hour,miles per hour; kph,kmh|kilometer per hour,kilometers per hour
mpg|mile per gallon,miles per gallon; rpm|revolution per minute,revolutions per minute
bpm|beat per minute,beats per minute; ms|millisecond; s,sec,secs|second; min,mins|minute; h,hr,hrs|hour
wk,wks|week; mo,mos|month; yr,yrs|year; W|watt; kW|kilowatt; MW|megawatt; GW|gigawatt; kWh|kilowatt hour
Wh|watt hour; V|volt; kV|kilovolt; mA|milliamp; mAh|milliamp hour; Ω|ohm; hp|horsepower,horsepower
Hz|hertz,hertz; kHz|kilohertz,kilohertz; MHz|megahertz,megahertz; GHz|gigahertz,gigahertz; dB|decibel
cal|calorie; kcal|kilocalorie; kJ|kilojoule; mmol|millimole; IU|international unit; hPa|hectopascal
kPa|kilopascal; mmHg|millimeter of mercury,millimeters of mercury
psi|pound per square inch,pounds per square inch; KB,kB|kilobyte; MB|megabyte; GB|gigabyte; TB|terabyte
Mbps|megabit per second,megabits per second; Gbps|gigabit per second,gigabits per second
""")
CURRENCIES = _units("""
$,US$,USD|dollar; €,EUR|euro; £,GBP|pound; ¥,JPY|yen,yen; CNY,RMB,CN¥|yuan,yuan; ₹,INR|rupee; ₩,KRW|won,won
HK$,HKD|Hong Kong dollar; C$,CA$,CAD|Canadian dollar; A$,AU$,AUD|Australian dollar; CHF|Swiss franc; ¢|cent
""")
UNIT, CURRENCY = f"(?:{any_of(UNITS)})(?![A-Za-z0-9²³])", f"(?:{any_of(CURRENCIES)})"
_DIGITS = tuple(NUMBERS)[:10]
_MONTH = "|".join(MONTHS)
_SHORT_MONTHS = {month[:3]: month for month in MONTHS} | {"Sept": "September"}
_SHORT_DAYS = {"Mon": "Monday", "Tue": "Tuesday", "Tues": "Tuesday", "Wed": "Wednesday", "Thu": "Thursday"}
_SHORT_DAYS |= {"Thurs": "Thursday", "Fri": "Friday", "Sat": "Saturday", "Sun": "Sunday"}
_SHORT_DAY = any_of(_SHORT_DAYS)
_DAY = "(?:3[01]|[12][0-9]|0?[1-9])"
_YEAR = "(?:1[0-9]|20)[0-9]{2}"
_PARTS = {2: "half", 3: "third", 4: "quarter", 5: "fifth", 6: "sixth", 7: "seventh", 8: "eighth", 9: "ninth"}
_PARTS |= {10: "tenth", 12: "twelfth", 16: "sixteenth", 100: "hundredth", 1000: "thousandth"}
_DECADES = (
    *("hundreds", "tens", "twenties", "thirties", "forties"),
    *("fifties", "sixties", "seventies", "eighties", "nineties"),
)
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "t": "trillion"}
_SCALE = r"(?: (?:thousand|million|billion|trillion)|[kKmMBT]|bn)\b"
_CENTS = {"dollar": ("cent", "cents"), "euro": ("cent", "cents"), "pound": ("penny", "pence")}
_MEASURES = "cup|teaspoon|tablespoon|pound|ounce|inch|mile|hour|gallon|pint|liter|litre|stick|acre|second"
_ROMAN = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}
_NUMERAL = "(?=[IVXL])(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})"
_NUMBERED = (
    "War|Chapter|Part|Act|Scene|Book|Volume|Type|Class|Phase|Stage|Grade|Level|Section|Article|Title|Episode"
    "|Bowl|Vatican|Mark|Division|Category"
)
_RULERS = (
    "Henry|Edward|George|William|Charles|James|Richard|Elizabeth|Mary|Louis|Philip|Felipe|Napoleon|Frederick"
    "|Peter|Catherine|Nicholas|Alexander|Ivan|Paul|John|Benedict|Pius|Leo|Gregory|Clement|Urban|Innocent"
    "|Francis|Ferdinand|Wilhelm|Leopold|Gustav|Gustaf|Rama|Ramesses|Ramses|Ptolemy|Cleopatra|Darius|Mehmed"
)
_SHORT_WORDS = {
    "e.g.": "for example",
    "i.e.": "that is",
    "vs.": "versus",
    "vs": "versus",
    "approx.": "approximately",
    "w/o": "without",
    "w/": "with",
    "and/or": "and or",
    "N/A": "not applicable",
    "n/a": "not applicable",
    "Mr.": "Mister",
    "Mrs.": "Missus",
    "Ms.": "Miz",
    "Prof.": "Professor",
    "Mt.": "Mount",
    "Gov.": "Governor",
    "Sen.": "Senator",
    "Capt.": "Captain",
    "Lt.": "Lieutenant",
    "Sgt.": "Sergeant",
    "Rev.": "Reverend",
}
# These may also end a sentence, and then keep its full stop.
_SHORT_ENDINGS = {"etc": "et cetera", "Jr": "Junior", "Sr": "Senior", "Ave": "Avenue", "Blvd": "Boulevard"}
_SHORT_ENDINGS |= {"Rd": "Road", "Hwy": "Highway", "Apt": "Apartment", "Dept": "Department", "Ltd": "Limited"}
_SHORT_ENDINGS |= {"Inc": "Incorporated", "Corp": "Corporation", "tsp": "teaspoon", "tbsp": "tablespoon"}
_BEFORE_A_NUMBER = {"No.": "number", "no.": "number", "#": "number", "ext.": "extension", "p.": "page"}
_BEFORE_A_NUMBER |= {"pp.": "pages", "Vol.": "volume", "Fig.": "figure", "c.": "circa", "ca.": "circa"}
_BEFORE_A_NUMBER |= {"§": "section", "~": "about", "≈": "about", "<": "less than", ">": "more than"}
_BEFORE_A_NUMBER |= {"≤": "at most", "≥": "at least"}
_SIGNS = {"×": "times", "÷": "divided by", "±": "plus or minus", "≠": "is not equal to", "=": "equals"}
_SIGNS |= {"≈": "is about", "≤": "is at most", "≥": "is at least", "+": "plus", "&": "and", "@": "at"}
_SIGNS |= {"→": "to", "√": "the square root of", "π": "pi", "∞": "infinity", "♭": "flat", "♯": "sharp"}

# What stands before digits that are read one by one.
_CODE_CUE = (
    r"(?i:\b(?:text|flight|room)|\b(?:call|dial|phone|tel|fax|hotline|code|pin|passcode|password|otp|zip|postcode|extension"
    r"|ring|combination|combo|locker|voicemail|cvv"
    r"|(?:phone|emergency|flight|room|account|card|order|tracking|confirmation|reference|serial|booking"
    r"|your|his|her|their|my) number)"
    r"(?: (?:for|to|of) (?:the |your )?[a-z]+(?: [a-z]+)?(?= is|:))?(?: (?:me|us|them|him|her|number))?"
    r"(?: (?:is|was|at|on)|['’]s)?[:,.]?)"
)
_NOT_A_CODE = rf"(?![,.:/]?[0-9]| ?{UNIT}| (?:people|times|feet|[a-z]{{2,}}[^isu\W]s)\b)"
_STOP = r"(?:\.(?= [a-z0-9(]|[,;:]))?"  # an abbreviation's, inside a sentence
_START = r"(?<![\w.,:/])"


def one_by_one(digits: str) -> str:
    """With a pause between groups."""
    groups = re.findall("[0-9]+", digits)
    return "plus " * digits.startswith("+") + ", ".join(" ".join(_DIGITS[int(d)] for d in g) for g in groups)


def _year(written: str) -> str:
    century, rest = divmod(int(written), 100)
    if century % 10 == 0 and rest < 10:
        return written
    return f"{century} {'hundred' if rest == 0 else f'oh {rest}' if rest < 10 else rest}"


def _decade(found: Found) -> str:
    if found[1] == "20" and found[2] == "0":
        return "two thousands"
    return f"{found[1] or ''} {_DECADES[int(found[2])]}".lstrip()


def _date(year: str, month: str, day: str) -> str:
    if int(month) > 12:
        month, day = day, month
    if not 1 <= int(month) <= 12:
        return f"{day} {month} {year}"
    spoken_year = _year(year) if len(year) == 4 else re.sub("^0", "oh ", year)
    return f"{MONTHS[int(month) - 1]} {ordinal(day)}" + (f", {spoken_year}" if year else "")


def _time(found: Found) -> str:
    hour, minute, half = int(found[1]), found[2], found[3] or ""
    on_the_hour = "" if half else "o'clock" if 1 <= hour <= 12 else "hundred"
    minutes = on_the_hour if minute == "00" else re.sub("^0", "oh ", minute)
    return " ".join(filter(None, (str(hour), minutes, half.strip())))


def _counted(amount: str, unit: Unit) -> str:
    return f"{amount} {unit.one if amount == '1' else unit.many}"


def _length_of_time(found: Found) -> str:
    parts = zip(found.groups(), ("h", "min", "s"), strict=True)
    return " ".join(_counted(str(int(n)), UNITS[unit]) for n, unit in parts if int(n)) or "0 seconds"


def _is_attributive(found: Found) -> bool:
    """As in "a $5 bill" and "a 5 km run"."""
    before, after = found.string[: found.start()], found.string[found.end() :]
    return bool(re.search(r"\b[Aa]n? $", before[-5:]) and re.match(" [a-z]", after))


def _money(found: Found) -> str:
    unit, scale = CURRENCIES[found["currency"]], (found["scale"] or "").strip()
    name = unit.one if _is_attributive(found) else unit.many
    amount, (whole, _, cents) = found["amount"], found["amount"].partition(".")
    if scale or found["upper"] or len(cents) not in (0, 2) or (cents and unit.one not in _CENTS):
        amount += f" to {found['upper']}" if found["upper"] else ""
        return " ".join(filter(None, (amount, _SCALES.get(scale.lower(), scale), name)))
    main = f"{whole} {unit.one if whole == '1' else name}"
    if not int(cents or 0):
        return main
    small = f"{int(cents)} {_CENTS[unit.one][int(cents) != 1]}"
    return small if whole == "0" else f"{main} and {small}"


def _fraction(found: Found) -> str:
    whole, top, bottom, unit = found["whole"], int(found["top"]), int(found["bottom"]), found["unit"] or ""
    one, many = UNITS[unit] if unit in UNITS else (unit.removesuffix("es" if "ch" in unit else "s"), unit)
    is_rating = re.match(" (?:stars|points)", found.string[found.end() :]) or (
        bottom in (10, 100) and top > 1
    )
    if bottom not in _PARTS or top >= bottom or (is_rating and not unit):
        is_idiom = (top, bottom) in ((24, 7), (50, 50), (20, 20), (9, 11))
        joint = "" if is_idiom else "out of" if top <= bottom else "over"
        return " ".join(filter(None, (whole, str(top), joint, str(bottom), many)))
    part = _PARTS[bottom]
    share = f"{top} {part}s" if top > 1 else f"an {part}" if bottom == 8 else f"a {part}"
    if whole:
        return f"{whole} and {share} {many}".rstrip()
    if not unit:
        return share if top > 1 else f"one {part}"
    article = "an" if re.match("[aeiou]|hour", one) else "a"
    return f"half {article} {one}" if bottom == 2 else f"{share} of {article} {one}"


def _range(found: Found) -> str:
    if found[1].isdigit() and not found[2] and found[0].strip()[-1] == "-" and int(found[3]) < int(found[1]):
        if " " in found[0]:
            return f"{found[1]} minus "
        is_score = len(found[1]) == 3 and int(found[1]) < 200
        if (
            len(found[1]) > 2
            and not is_score
            and not found.string[found.end() + len(found[3]) :].startswith(",")
        ):
            return f"{found[1]} "  # a model's number, as in 747-400
    return f"{found[1]} to {'minus ' * len(found[2])}"


def _measure(found: Found) -> str:
    unit = UNITS[found[3]]
    return f"{found[1]} {unit.one}" if found[2] == "-" or _is_attributive(found) else _counted(found[1], unit)


def _roman(numeral: str) -> int:
    values = [_ROMAN[letter] for letter in numeral]
    return sum(-v if v < after else v for v, after in zip(values, [*values[1:], 0], strict=True))


def _numbered_name(found: Found) -> str:
    title, name, numeral, after = found[1], found[2], found[3], found.string[found.end() :]
    is_ruler = bool(title or re.fullmatch(_RULERS, name))
    is_counted = bool(re.fullmatch(_NUMBERED, name.capitalize()))
    if len(numeral) == 1 or numeral == "XL":  # "I" is mostly a word, and Malcolm X is no tenth
        is_last = re.match(
            r"[,;:!?)']|\.(?! [A-Z][a-z]+\b(?<!The)(?<!It)(?<!He)(?<!She))|$| (?:was|of|is)\b", after
        )
        if not (title or (is_counted and name[0].isupper()) or ((is_ruler or is_counted) and is_last)):
            return found[0]
    elif name[0].islower() and not is_counted:
        return found[0]
    number = f"the {ordinal(_roman(numeral))}" if is_ruler and not is_counted else _roman(numeral)
    return f"{title or ''}{name} {number}"


def _address(found: Found) -> str:
    address = re.sub(r"^https?://|^www\.|(?<=//)www\.|[?#].*|/$", "", found[0])
    for sign, word in {".": "dot", "/": "slash", "@": "at", "_": "underscore", "-": "dash"}.items():
        address = address.replace(sign, f" {word} ")
    return address


def _sum(found: Found) -> str:
    """Only beside an equals sign is "5-3" surely no range, and "12/4" no fraction."""
    text = re.sub(r"(?<=[0-9)]) ?[-–] ?", " minus ", found[0])
    return re.sub(r"(?<=[0-9)]) ?x ?", " times ", text if "+" in text else text.replace("/", " divided by "))


def _words(before: str, table: dict[str, str], after: str, form: str = "{}") -> Rule:
    return f"{before}({any_of(table)}){after}", lambda found: form.format(table[found[1]])


_AMOUNT = rf"(?P<amount>{NUMBER})(?: ?{DASH} ?(?P=currency)?(?P<upper>{NUMBER}))?(?P<scale>{_SCALE})?"
_HALF = r"(?i:[ap]\.?m\b)"

# Applied in order: each claims its digits before a more general one can.
_RULES: tuple[Rule, ...] = (
    (r"(?:https?://|www\.)\S*[\w/]|\b[\w.+-]{1,64}@[\w-]+(?:\.[a-z]+)+", _address),
    (r"\b[\w-]{1,63}(?:\.[\w-]+){0,3}\.(?:com|org|net|gov|edu|io|uk)\b(?:/[\w/-]*)?", _address),
    _words(r"(?<![\w/.])", _SHORT_WORDS, r"(?![\w/])"),
    _words(r"\b", _SHORT_MONTHS, r"\b\.?(?= [0-9])"),
    _words(r"(?<=[0-9] )", _SHORT_MONTHS, r"\b"),
    (
        rf"\b({_SHORT_DAY})\.? ?{DASH} ?({_SHORT_DAY})\b",
        lambda f: f"{_SHORT_DAYS[f[1]]} to {_SHORT_DAYS[f[2]]}",
    ),
    _words(r"\b", _SHORT_DAYS, rf"\b\.?(?=,? (?:{_MONTH}|[0-9]))"),
    (rf"(day|{_MONTH}){DASH}(?=[A-Z][a-z]+day|{_MONTH})", r"\1 to "),
    # Dates
    (rf"{_START}({_YEAR})[-/]([01][0-9])[-/]([0-3][0-9])\b", lambda f: _date(f[1], f[2], f[3])),
    (rf"{_START}({_DAY})/({_DAY})/({_YEAR}|[0-9]{{2}})\b", lambda f: _date(f[3], f[1], f[2])),
    (rf"{_START}({_DAY})-({_DAY})-({_YEAR})\b", lambda f: _date(f[3], f[1], f[2])),
    (rf"{_START}({_DAY})\.({_DAY})\.({_YEAR})\b", lambda f: _date(f[3], f[2], f[1])),
    (
        rf"\b((?i:on|due|until|since|[a-z]{{3,6}}day,?) )"
        rf"(?!9/11|24/7|1/[234] |[23]/[34] )({_DAY})/({_DAY})\b(?!/)",
        lambda f: f[1] + _date("", f[2], f[3]),
    ),
    (rf"\b({_MONTH}) ({_DAY}) ?{DASH} ?({_DAY})\b", lambda f: f"{f[1]} {ordinal(f[2])} to {ordinal(f[3])}"),
    (
        rf"{_START}(?:[Tt]he )?({_DAY})(?:st|nd|rd|th)? ({_MONTH})\b(?! {_DAY}\b)",
        lambda f: f"the {ordinal(f[1])} of {f[2]}",
    ),
    (rf"\b({_MONTH}) ({_DAY})\b(?![:.][0-9])", lambda f: f"{f[1]} {ordinal(f[2])}"),
    # Telephone numbers and codes
    (
        r"(?<![\w)])\+[0-9]{1,3}(?:[ .-]?\(?[0-9]{1,5}\)?){2,5}(?<=[0-9]{2})",
        lambda f: one_by_one(f[0]) if len(f[0]) > 8 else f[0],
    ),
    (
        rf"{_START}(?:1[-. ])?(?:\([0-9]{{3}}\) ?|[0-9]{{3}}[-.])[0-9]{{2,4}}[-.][0-9]{{4}}\b",
        lambda f: one_by_one(f[0]),
    ),
    (
        rf"{_START}(?:0[0-9]{{2,4}}(?:[ -][0-9]{{3,6}}){{1,2}}"
        rf"|[0-9]{{4}}(?:[ -][0-9]{{4}}){{2,3}}(?<!{_YEAR}))\b",
        lambda f: one_by_one(f[0]),
    ),
    (
        rf"({_CODE_CUE} #?[A-Z]{{0,3}} ?)"
        rf"([0-9]{{3,}}(?:[- ][0-9]{{2,}}| or [0-9]{{3,}})*|[0-9](?:-[0-9]){{2,}}){_NOT_A_CODE}",
        lambda f: f"{f[1].replace('#', '')} {' or '.join(map(one_by_one, f[2].split('or')))} ",
    ),
    (rf"{_START}(?<![$£€])[0-9]{{2}}[1-9]-[0-9]{{4}}\b{_NOT_A_CODE}", lambda f: one_by_one(f[0])),
    (
        rf"{_START}(?<![$£€])(?:911|0[0-9]{{2,}}|[0-9]{{10,}}(?<!000))\b{_NOT_A_CODE}",
        lambda f: one_by_one(f[0]),
    ),
    (r"(?<![0-9.])[0-9]+(?:\.[0-9]+){2,}", lambda f: f[0].replace(".", " dot ")),
    # Times
    (rf"([0-9] ?{_HALF}\.?|:[0-9]{{2}}) ?{DASH} ?(?=[0-9])", r"\1 to "),
    (rf"{_START}([0-9]{{1,2}}):([0-5][0-9]):[0-5][0-9](?= ?{_HALF})", r"\1:\2"),
    (rf"{_START}([0-9]{{1,2}}):([0-5][0-9]):([0-5][0-9])\b", _length_of_time),
    (rf"(?<![0-9:])([01]?[0-9]|2[0-4]):([0-5][0-9])(?!:?[0-9])( ?{_HALF})?", _time),
    (r"(?<=[0-9]) ?([AaPp])(?:\.[Mm]\.(?= [a-z0-9]|[,;])|\.?[Mm]\b)", lambda f: f" {f[1].upper()}M"),
    (r"(?<=[0-9]):(?=[0-9])", " to "),
    # Sums and signs
    (r"(?<![0-9.,])[0-9(][0-9 .,()+*/×÷x^–-]{1,80}(?:=|\bequals\b)", _sum),
    (rf"(?:(?<=[\s(=~])|^)[-–](?={CURRENCY}?\.?[0-9])(?<![0-9] [-–])", "minus "),
    (r"(?<![\w.])\.(?=[0-9])", "0."),
    (r"(?<=[\w)]) ?\*\* ?(?=[0-9])", "^"),
    (r"(?<=[\w)]) ?\* ?(?=[\w(])", " times "),
    (r"(?<=[0-9])(?:x | ?x ?(?=10\^))(?=[0-9])", " times "),
    (r"(?<![\w.])([0-9]\.[0-9]+)[eE]\+?(-?[0-9]{1,3})\b", r"\1 times 10^\2"),
    (r"(?<=[0-9]) ?x ?(?=[0-9])", " by "),
    (r"(?<=[0-9])x\b(?! ?[-+=^²])", " times"),
    (r"(?<=[0-9]) / (?=[0-9])", " divided by "),
    (r"\b([0-9]{1,2})h ?([0-5]?[0-9])m(?:in)?\b", r"\1 h \2 min"),
    # Decades, whose "s" is no unit
    (rf"(?<=0s) ?{DASH} ?(?='?[0-9]+0s)", " to "),
    (r"(?:\b(1[0-9]|20)|'|(?<!for )(?<!in )(?<!every )(?<!about )\b(?=[2-9]))([0-9])0'?s\b", _decade),
    # Money
    (rf"(?<![A-Za-z])(?P<currency>{CURRENCY}) ?{_AMOUNT}(?: (?:dollars|USD))?", _money),
    (
        rf"{_START}(?P<amount>{NUMBER})(?:{DASH}(?P<upper>{NUMBER}))?"
        rf"(?P<scale>{_SCALE})? ?(?P<currency>{CURRENCY})(?!\w)",
        _money,
    ),
    ("[€£¥₹₩]", lambda f: f" {CURRENCIES[f[0]].many} "),
    # Fractions, ranges and units
    (rf"(?<=[0-9]/[0-9]) ?{DASH} ?(?=[0-9])", " to "),
    (r"\b1/2(?= an? )", "half"),
    (
        r"(?i:\b(?:is|it['’]s|to|at|of|about|around|be|and|minus) |\()"
        r"-?[0-9]{1,3}(?:\.[0-9])?(?:-[0-9]{1,3})?"
        r"(?= ?[CF]\b(?!['’-]|\.?[A-Za-z]| (?:batter|cell|major|minor))) ?",
        lambda f: f[0].rstrip() + "°",
    ),
    (r"/(s)(?:²|\^2)", r"/\1 squared"),
    (
        rf"{_START}(?:(?P<whole>[0-9]{{1,3}})[ -](?=[1-9]/[2-8]\b))?"
        rf"(?P<top>[0-9]{{1,3}})/(?P<bottom>[0-9]{{1,4}})"
        rf"(?![0-9/])(?:(?:st|nd|rd|th)s?\b)?"
        rf"(?:(?: of an?)?[ -]?(?P<unit>{UNIT}|(?:{_MEASURES})(?:e?s)?\b){_STOP})?",
        _fraction,
    ),
    (rf"{_START}({_YEAR}){DASH}({_YEAR}|[0-9]{{2}})\b{_NOT_A_CODE}", r"\1 to \2"),
    (rf"(?<![A-Za-z0-9.-])({NUMBER}(?: ?{UNIT}|st|nd|rd|th)?) ?{DASH} ?(-?)(?=([0-9]+))", _range),
    (r"([0-9]) ?(?:['’]|ft\.?) ?([0-9]{1,2})(?:[\"”]|''| ?in\b)", r"\1 foot \2"),
    (
        rf"{_START}({NUMBER})(?:''|in\b| in\.(?= [a-z])| in(?=[,)]| (?:long|wide|tall|deep|thick|by)\b))",
        lambda f: _counted(f[1], Unit("inch", "inches")),
    ),
    (rf"(?<![A-Za-z0-9.,])({NUMBER})([ -]?)({UNIT})(?!['’-][A-Za-z]){_STOP}", _measure),
    (
        rf"(?<=[a-z0-9]) ?/ ?({UNIT}|day|week|month|year|hour|minute|second|night|person|gallon|serving)\b",
        lambda f: f" per {UNITS[f[1]].one if f[1] in UNITS else f[1]}",
    ),
    (r"(?<![0-9]) ?(°[CF]?)", lambda f: f" {UNITS[f[1]].many}"),
    (
        rf"{_START}(?!401|[0-9]+k (?:run|race|walk))({NUMBER})(k|M|bn)\b",
        lambda f: f"{f[1]} {_SCALES[f[2].lower()]}",
    ),
    (
        rf"{_START}(?<!= )(?<!=)(?<!equals )(?<!× )(?<!\+ )({_YEAR})\b(?! ?[×÷+=])"
        rf"(?! (?:dollars|euros|pounds|yen|yuan|percent|hertz|to [0-9]+ [a-z]+s\b)){_NOT_A_CODE}",
        lambda f: _year(f[1]),
    ),
    (
        rf"\b((?i:in|since|until|year|{_MONTH})) ({_YEAR})\b(?= [a-z]+s\b)"
        rf"(?! (?:{_MEASURES}|day|year|step|meter|way|case)s)",
        lambda f: f"{f[1]} {_year(f[2])}",
    ),
    # Names and abbreviations
    (
        rf"\b((?:King|Queen|Pope|Emperor|Tsar|Pharaoh) )?([A-Za-z][a-z]+) "
        rf"(?!IV (?:drip|line|fluid|bag))({_NUMERAL})\b(?<=[IVXL])(?![-’']\w\w|['’][md])",
        _numbered_name,
    ),
    (r"\bWW ?(II?|[12])\b", lambda f: f"World War {f[1] if f[1].isdigit() else len(f[1])}"),
    (
        r"\b((?:[0-9]+(?:st|nd|rd|th)|[0-9]+[A-Z]? [A-Z][a-z]+|(?<=[a-z,] )[A-Z][a-z]+) )(St|Dr)\b" + _STOP,
        lambda f: f[1] + {"St": "Street", "Dr": "Drive"}[f[2]],
    ),
    (r"\b(St|Dr)\b\.?(?= [A-Z])", lambda f: {"St": "Saint", "Dr": "Doctor"}[f[1]]),
    _words(r"\b", _SHORT_ENDINGS, rf"\b{_STOP}"),
    # Symbols
    (r"²|\^2\b", " squared "),
    (r"³|\^3\b", " cubed "),
    (r"(?<=[A-Za-z0-9)])\^(-?)(?=[A-Za-z0-9(])", lambda f: f" to the power of {'minus ' * len(f[1])}"),
    (
        r"(?<=[0-9)]) ?([<>])(?=[ 0-9])|(?<=\b[a-z]) ([<>]) ",
        lambda f: f" is {_BEFORE_A_NUMBER[f[1] or f[2]]} ",
    ),
    (r"(?<=\b[A-G])#", " sharp"),
    _words(r"(?<![\w.)])(?<![0-9 ] )(?<!\b[xyn] )", _BEFORE_A_NUMBER, " ?(?=[0-9])", "{} "),
    ("<=|>=|!=|->", lambda f: {"<=": "≤", ">=": "≥", "!=": "≠", "->": "→"}[f[0]]),
    _words("", _SIGNS, "", " {} "),
    (r"(?<=[a-z]{2})/(?=[a-z]{2})", " or "),
)


def spoken(text: str) -> str:
    return rewritten(text, _RULES, ("LATIN", "GREEK", "COMBINING"))
