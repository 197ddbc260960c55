import re
from collections.abc import Sequence
from datetime import date

from device.locales import Locale
from device.locales.en.words import HOMOPHONES, MONTHS, NAMED_HOURS, NUMBERS, TENS, WEEKDAYS
from device.locales.numbers import hundreds, is_number, number_in, read_number

_BEFORE_A_NUMBER = frozenset(("for", "to", "at", "in", "by", "of", "and", "past", "add", *TENS))
_AFTER_A_NUMBER = (
    r"(?:hour|minute|min|second|step)s?|[ap]m?|oclock|percent|oh|fifteen|twenty|thirty|forty|fifty|15|[2-5]\d"
)


def ordinal(number: int | str) -> str:
    number = int(number)
    ending = "th" if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def _minutes(text: str) -> int | None:
    return {"half": 30, "quarter": 15}.get(text) or number_in(text)


class English(Locale):
    """American English."""

    tag = "en-US"
    recogniser = "moonshine-tiny-en"
    piper_voice = "en_US-ljspeech-medium"
    espeak_voice = "en-us"
    azure_voice = "en-US-JennyNeural"
    weekdays = WEEKDAYS

    def _duration(self, parts: dict[str, int], attributive: bool) -> str:
        words = [f"{n} {unit}{'' if n == 1 or attributive else 's'}" for unit, n in parts.items()]
        return " ".join(words) if attributive else self.listed(words)

    def clock_time(self, hour: int, minute: int) -> str:
        minutes = f":{minute:02}" if minute else ""
        return f"{hour % 12 or 12}{minutes} {'AM' if hour < 12 else 'PM'}"

    def calendar_day(self, day: date) -> str:
        return f"{MONTHS[day.month - 1]} {ordinal(day.day)}"

    def read_number(self, words: Sequence[str]) -> int | None:
        match words:
            case [tens, ones] if tens in TENS and 0 < NUMBERS.get(ones, 0) < 10:
                return NUMBERS[tens] + NUMBERS[ones]
            case [first, "hundred", *rest]:
                more = read_number(rest[rest[0] == "and" :]) if rest else 0
                return hundreds(1 if first == "a" else read_number([first]), more)
        return None

    def read_fraction(self, text: str) -> float | None:
        if fraction := re.fullmatch(r"(?:(\d+) (?:and )?)?(1/[24]|3/4)(?: of)?(?: an?)?", text):
            return int(fraction[1] or 0) + int(fraction[2][0]) / int(fraction[2][2])
        if half := re.fullmatch("(.+?) (?:and a half|point five)", text):
            return None if (whole := number_in(half[1])) is None else whole + 0.5
        if share := re.fullmatch("(?:(.+) )?(half|quarters?)(?: of)?(?: an?)?", text):
            shares = 1 if share[1] in (None, "a") else number_in(share[1])
            if share[2] == "half":
                return 0.5 if shares == 1 else None
            return shares / 4 if shares in (1, 3) else None
        return 1 if text in ("a", "an") else None

    def read_time(self, text: str) -> tuple[int | None, int | None]:
        if found := re.fullmatch("(?:a )?(.+?)(?: minutes?)? (past|after|to|before) (.+)", text):
            hour, minutes = NAMED_HOURS.get(found[3], number_in(found[3])), _minutes(found[1])
            return hour, -minutes if minutes and found[2] in ("to", "before") else minutes
        if (hour := NAMED_HOURS.get(text, number_in(text))) is not None:
            return hour, 0
        first, _, rest = text.partition(" ")
        minutes = _minutes(re.sub("^(?:oh?|zero) ", "", rest))
        is_bare_digit = minutes is not None and minutes < 10 and len(rest.split()) == 1 and rest[0] != "0"
        return number_in(first), None if is_bare_digit else minutes

    def fix_homophones(self, words: list[str]) -> list[str]:
        fixed = list(words)
        for at, (before, word, after) in enumerate(zip(words, words[1:], [*words[2:], ""], strict=False), 1):
            if word not in HOMOPHONES:
                continue
            is_led, is_followed = before in _BEFORE_A_NUMBER, bool(re.fullmatch(_AFTER_A_NUMBER, after))
            if word in ("to", "for"):  # "a timer for minutes" has lost its number, and is no timer for four
                minutes_to_the_hour = before in TENS and is_number(after or word)
                fits = is_led and is_followed and not minutes_to_the_hour
            else:
                fits = is_led or word != "too" or is_followed
            if fits:
                fixed[at] = HOMOPHONES[word]
        return fixed

    def stem(self, word: str) -> str:
        if len(word) > 3 and word.isalpha():
            word = re.sub(r"(?<=..)ies$", "y", word)
            word = re.sub(r"(?<=[^s])s$", "", word)
            word = re.sub(r"(?<=...)(?:ing|ed|e)$", "", word)
        return word.replace("our", "or") if len(word) > 5 else word


LOCALE = English("en")
