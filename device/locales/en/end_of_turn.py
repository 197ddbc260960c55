"""How finished an English utterance looks. Words are in lower case, without apostrophes."""

from itertools import dropwhile

from device.locales import vocabulary
from device.locales.numbers import is_number
from device.messages.listening import Shape

MAX_QUESTION = 12  # words; someone who has said more is likely to say more still

_LEAD_INS = vocabulary("hey hi hello ok okay so and but well oh yeah please now earshot")
_WH = vocabulary("what who which where when why how whose")
_WH_OBJECT = vocabulary("what who which")  # these can stand for the object of a verb or a preposition
_CONTRACTIONS = {f"{wh}s": [wh, "is"] for wh in _WH} | {"whatre": ["what", "are"]}
_BE = vocabulary("am is are was were isnt arent wasnt werent")
_HELPERS = vocabulary(
    "do does did have has had can could will would shall should may might must dont doesnt didnt cant wont"
)
_AUXILIARIES = _BE | _HELPERS
_SUBJECTS = vocabulary("i you he she it we they there this that")
_ARTICLES = vocabulary("a an the my your our their its his every")
_DETERMINERS = _ARTICLES | vocabulary("some any another her")
_NEVER_LAST = _ARTICLES | vocabulary(
    "and or but nor because if unless although whether than whose very versus plus minus divided "
    "im ive id youre theyre theres lets gonna wanna"
)
_PREPOSITIONS = vocabulary(
    "of to for with from at by about in on into onto between without during until towards as like near"
)
_PARTICLES = vocabulary("on off up down in out")
_PARTICLE_VERBS = vocabulary("turn switch put leave keep let plug")
_SET_PHRASES = vocabulary(
    "go_on going_on hold_on come_on carry_on hang_on later_on so_on move_on come_in log_in check_in "
    "want_to like_to love_to have_to"
)
_STRANDED = vocabulary(
    "made_of made_from made_in consist_of afraid_of capable_of die_of talking_to talk_to speaking_to "
    "listening_to married_to belong_to talking_about thinking_about looking_for looking_at waiting_for "
    "stand_for used_for known_for famous_for good_for good_at play_for work_for come_from live_in born_in "
    "based_on written_by look_like sound_like taste_like weather_like up_to help_with me_with go_with"
)
_PLACES = vocabulary("country city state continent year month room zone language key team channel floor")
_NEEDS_OBJECT = vocabulary(
    "want need tell give get make set add order bring find show send put take buy brew fix turn switch "
    "remind explain describe recommend use call play ask"
)
_VERBS = _NEEDS_OBJECT | vocabulary(
    "be do have go come know think like love mean work live eat drink sleep fly swim see hear say speak cost "
    "weigh start end begin open close happen rain snow grow die last look feel cook boil spell wear win "
    "won wrote write read run rise exist help believe remember understand leave arrive sink fall float"
)
_PREDICATES = vocabulary(
    "open shut on off safe ready true real blue green red hot cold warm wet dry good bad right wrong alive "
    "dead free busy late round healthy dangerous possible today tomorrow tonight outside home there born"
)
_MODIFIERS = vocabulary(
    "large small medium big little new old hot cold iced dark double triple single extra good nice short "
    "long quick few best worst most least first last next biggest largest smallest tallest highest longest "
    "fastest nearest closest oldest easiest favorite favourite current average main whole same other"
)
_RELATIONS = vocabulary(
    "capital population difference meaning name price size distance height length speed number kind type "
    "president author definition recipe way root cost history volume temperature weather forecast"
)
_LEADS_ON = vocabulary("times so then really more just also not think take")
_AMOUNTS = (["many"], ["much"], ["long"])
_UNITS = vocabulary("second seconds minute minutes hour hours day days week weeks oclock half quarter")


def shape(words: list[str], is_command: bool) -> Shape:
    words = [part for word in words for part in _CONTRACTIONS.get(word, [word])]
    words = list(dropwhile(_LEAD_INS.__contains__, words)) or words[-1:]
    if _ends_in_a_count(words):
        return Shape.EXTENSIBLE
    if is_command:
        return Shape.COMPLETE
    if _dangles(words):
        return Shape.DANGLING
    return Shape.COMPLETE if len(words) <= MAX_QUESTION and _is_whole_question(words) else Shape.UNSURE


def _ends_in_a_count(words: list[str]) -> bool:
    before, last = ["", *words][-2:]
    if last == "one":
        return before not in _MODIFIERS | vocabulary("this that which the another no")
    if last in _UNITS and before:
        return is_number(before) or (before in ("a", "an", "half") and words[0] not in _WH)
    return is_number(last)


def _dangles(words: list[str]) -> bool:
    before, last = ["", *words][-2:]
    has_gap = (
        words[0] in _WH_OBJECT or "what" in words[-4:-2] or (words[0] == "how" and words[1:2] in _AMOUNTS)
    )
    if last in _NEVER_LAST:
        return not (last == "a" and before in ("vitamin", "plan", "letter", "type", "grade"))
    if last in _PARTICLES and before in ("turn", "switch", "pick", "look", "set"):
        return not has_gap and not _AUXILIARIES.intersection(words[:1]) - {"can", "could", "would"}
    if last in _PREPOSITIONS:
        return not _is_stranded(words)
    if last in _AUXILIARIES:
        return not _may_end_in_auxiliary(words, has_gap)
    if last in _SUBJECTS and before in _AUXILIARIES:
        asks = len(words) > 2 and words[0] != "why"
        does_it = before in ("do", "did", "have") and last in ("it", "this", "that") and len(words) > 2
        return not ((before in _BE and asks) or does_it)
    if last in ("i", "he", "she", "we", "they"):
        return True
    if last in ("me", "us"):
        return before in _NEEDS_OBJECT - {"call"} and not has_gap
    if last in _NEEDS_OBJECT:
        return not has_gap and before not in _DETERMINERS and (last != "play" or bool(before))
    if last in _MODIFIERS:
        return before in _DETERMINERS and (before, last) != ("a", "little") and not _BE & set(words[-4:-3])
    if last in ("some", "any", "another", "lots"):
        return before in _PREPOSITIONS | _NEEDS_OBJECT | {"and", "have", "me"}
    if words[0] == "how" and len(words) == 2:
        return last in ("many", "much")
    return words in (["so"], ["which"]) or (before, last) == ("and", "then")


def _is_stranded(words: list[str]) -> bool:
    """Whether the preposition that ends these words needs no object after it."""
    before, last = ["", *words][-2:]
    pair = f"{before}_{last}"
    if pair in _SET_PHRASES and (last != "to" or "dont" in words[-3:-2]):
        return True
    if last in _PARTICLES and not (_PARTICLES | _PREPOSITIONS).intersection(words[:-1]):
        is_it_on = last == "on" and words[0] in _BE and 2 < len(words) <= 5 and before != "there"
        if is_it_on or _PARTICLE_VERBS.intersection(words[:-2]):
            return True
    if not (_WH_OBJECT | {"where"}).intersection(words[:-1]):
        return False
    if pair in _STRANDED or (words[0], last) == ("where", "from"):
        return True
    if words[1] in _BE:
        plain = not _PREPOSITIONS.intersection(words[:-1])
        return (len(words) == 4 and before in _SUBJECTS - {"there"}) or (
            plain and len(words) > 3 and last in ("about", "like") and before not in _MODIFIERS
        )
    return words[1] in _PLACES and last in ("in", "on", "from") and len(words) > 4


def _may_end_in_auxiliary(words: list[str], has_gap: bool) -> bool:
    before, last = ["", *words][-2:]
    if last in ("may", "can", "will") and before in _DETERMINERS | {"in", "of", "free", "trash"}:
        return True  # a month or a noun
    if last in ("do", "have") and has_gap and _HELPERS.intersection(words[1:-2]):
        return True  # "what can you do"
    if last == "do" and before == "to":
        return bool(_WH.intersection(words))
    if words[0] not in _WH and _WH.intersection(words[1:-2]):
        return True  # "do you know who he is"
    return len(words) == 3 and words[0] in ("yes", "no") and before in _SUBJECTS


def _is_whole_question(words: list[str]) -> bool:
    first, last = words[0], words[-1]
    if last in _MODIFIERS - _PREDICATES or (last in _RELATIONS and "the" in words[-3:-1]):
        return False  # "what is the capital" waits for its "of"
    if words[-3:-2] == ["the"] and words[-2] in _MODIFIERS:
        return False  # "what is the largest city" may want an "in"
    if last in _WH | _LEADS_ON or (last in _SUBJECTS and "think" in words[-2:-1]):
        return False
    if last == "that" and len(words) > 3:
        return False
    if first in _AUXILIARIES:
        is_request = first in ("can", "could", "would", "will", "may") and words[1:2] in (["i"], ["you"])
        return not is_request and _has_subject_and_predicate(first, words[1:], has_gap=False)
    if first not in _WH:
        return False
    at = next((index for index, word in enumerate(words[:5]) if word in _AUXILIARIES), 0)
    if not at:  # the question word is the subject: "who wrote Hamlet"
        return (first == "who" and len(words) > 2) or (
            len(words) > 3
            and words[1] not in ("about", "if", "to")
            and bool(_VERBS.intersection(words[2:-1]))
        )
    rest = words[at + 1 :]
    if words[at] in _BE and first != "why":
        return bool(rest) and not _clause_is_open(rest)
    has_gap = first not in ("how", "why") or words[1] in ("many", "much")
    return _has_subject_and_predicate(words[at], rest, has_gap) and not _clause_is_open(rest)


def _clause_is_open(words: list[str]) -> bool:
    """Whether a second clause or an infinitive has only just begun."""
    return bool({"if", "when", "that", "because", "between"}.intersection(words[-4:-1])) or (
        words[-2:-1] == ["to"] and words[-1] in _VERBS
    )


def _has_subject_and_predicate(auxiliary: str, rest: list[str], has_gap: bool) -> bool:
    if len(rest) < 2:
        return False
    after_subject = rest[2:] if rest[0] in _DETERMINERS else rest[1:]
    if not after_subject:
        return False
    last = rest[-1]
    if auxiliary in _BE:
        if last in ("going", "getting", "being"):
            return False
        described = last in _PREDICATES or last.endswith(("ed", "ing", "ous", "ful", "ble"))
        return described or rest[0] in _SUBJECTS or bool((_ARTICLES | _PREPOSITIONS) & set(after_subject))
    if len(after_subject) == 1 and rest[0] in _SUBJECTS:
        return has_gap or last in ("work", "rain", "snow", "sleep", "dream", "matter")
    if last in ("know", "think", "like", "have", "say", "spell") and not has_gap:
        return False
    return rest[0] in _SUBJECTS or bool(_VERBS.intersection(after_subject))
