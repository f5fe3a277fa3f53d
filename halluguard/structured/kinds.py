"""What kind of thing a field holds, by its value, its key and its schema. Keys are lower-case words."""

import re
from typing import Literal

from halluguard.structured.fields import Field
from halluguard.values.amounts import MONEY_KEY
from halluguard.values.references import find_references
from halluguard.values.scan import find_quantities

Kind = Literal[
    "empty",  # null, or a placeholder for the reader to fill in
    "free",  # the model's to choose: a search term, code, a setting, a note to itself
    "choice",  # a boolean, or a member of an enum
    "code",  # a short code or a constant, which the sources need not spell: "JFK", "round_trip"
    "identifier",
    "moment",  # a date, a time or both
    "number",
    "phrase",  # a name, an address, a few words
    "prose",
]


def _last_word(words: str) -> re.Pattern[str]:
    """Matches a key that ends in one of these, or its plural."""
    return re.compile(rf"\b(?:{'|'.join(words.split()).replace('_', ' ')})(?:e?s)?$")


_SEARCH = _last_word(
    """q quer(?:y|ies) keyword search search_(?:term|string|phrase|text) pattern regex glob filter
    (?:rewritten|standalone|rephrased|condensed)_\\w+ sub_?question rewrite"""
)
_SOURCE_CODE = _last_word(
    "code sql script command cmd patch diff selector xpath jql formula cron rrule recurrence"
)
_OWN_NOTE = _last_word("thought thinking scratchpad reflection todo idempotency_key nonce slug")
_SETTING = re.compile(
    r"^(?:(?:max|min|num|n|top) (?:\w+ )?(?:tokens|results|retries|items|rows|pages|docs|depth|k|n|p)|"
    r"offset|page(?: size| number)?|per page|k|seed|timeout\b.*)$"
)
_PLACEHOLDER = re.compile(
    r"|n/?a|none|null|unknown|not (?:stated|specified|provided|given|mentioned|available|applicable|found)"
    r"|[-.…]+|<[\w -]+>|\$?\{+[\w .]+\}+|your[_-][\w-]+",
    re.I,
)
_CONSTANT = re.compile(r"[A-Z]{1,4}|[a-z]{2}(?:[-_][A-Z]{2})?|[a-z]+(?:_[a-z]+)+|[A-Z]+(?:_[A-Z]+)+")
_TIME_ZONE = re.compile(r"(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/[\w/]+")
_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d{0,3}|\d+\.\d+)")
_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.]+ ?(?:Z|[-+][\d:]+)?)?|\d\d:\d\d(?::\d\d)?")
_PHONE = re.compile(r"\+?[\d(][\d ().-]{6,20}\d")
_MARKED = re.compile(  # a handle, a number plate, a subnet
    r"@\w[\w.-]+|(?=.*\d{3})[A-Z][A-Z\d-]{0,4}(?: [A-Z\d-]{1,8}){1,8}|\d+(?:\.\d+){3}/\d+"
)
_FORMULA = re.compile(r"(?=.*(?:\d\)? ?[+*] ?\(?\d| [-/] |\.\d+[-/]))[\d\s.()+*/-]+")
_SENTENCE_END = re.compile(
    r"[^\W\d_]{2}\S*\s.*(?:[a-z]{4}\.|[^.\w]\w{0,3}[a-z\d]\.|\W\.|[!?])(?:\s|$)|。", re.S
)
_ABBREVIATED = re.compile(r"\b[A-Z][a-z]{0,4}\.$")
_NO_IDENTIFIER = re.compile(r"me|self|primary|default|current|root|all|inbox|unread|(?:a|de)scending", re.I)
_MONEY = _last_word("salary rent tip bid budget deposit premium bonus")
_LONGEST_PHRASE = 10  # words

LARGEST_COUNT = 12  # a number up to this may count things, and so stand in no source
IDENTIFYING = _last_word(
    """id uuid number no ref reference code sku serial zip postcode phone email account iban url token key
    order booking reservation confirmation tracking"""
)
MESSAGE = _last_word("answer response reply message body text content comment subject html caption post")
NAMING = _last_word(
    """name address\\d? line_?\\d street city recipient to cc person customer client company vendor contact
    owner assignee author attendee participant guest payee patient doctor employee passenger user username"""
)
JUDGEMENT = re.compile(
    _last_word(
        """route routing label categor(?:y|ies) class classification intent sentiment tone emotion topic tag
        priority severity urgency importance confidence score rating grade relevance
        risk probability likelihood decision
        verdict queue action next next_step recommendation"""
    ).pattern
    + r"|^(?:should|escalat|(?:needs|requires) (?:human|review|escalation|follow|retrieval|clarif))"
    + r"|^(?:(?:confidence|risk|priority|urgency|severity) (?:level|rating)|(?:detected )?lang(?:uage)?)$"
)
EXPLANATION = _last_word(
    """reason rationale justification explanation analysis why feedback critique instruction task step
    strength weakness suggestion improvement"""
)
OPTION = _last_word(  # a tool or a vendor fixes their values: "1024x1024", "t3.small", "us-east-1"
    """size resolution model type class tier region zone format encoding colou?r interval period range since
    memory cpu password sheet cell hex"""
)
SUMMED = re.compile(r"\b(?:total|sum|daily|net|gross|average|mean|change|difference|area|volume)\b")
BOUND = re.compile(r"^limit$|threshold$")  # of a search, or of a credit card
ANSWER = _last_word("answer response reply action_input")
REASONING = _last_word("reasoning plan")
CITATION = _last_word("source citation (?:source|passage|document|doc|chunk)_(?:id|number|index|indices)")


def kind_of(field: Field) -> Kind:
    value, key = field.value, field.key
    if isinstance(value, bool) or value in field.schema.choices:
        return "choice"
    if _PLACEHOLDER.fullmatch(text := field.wording.strip()):
        return "empty"
    if _SEARCH.search(key) or _OWN_NOTE.search(key) or _SETTING.match(key) or value in field.schema.defaults:
        return "free"
    if _SEARCH.search(field.record.label) and not IDENTIFYING.search(key):
        return "free"  # a part of a query, or of its filter
    if isinstance(value, str):
        return _kind_of_text(text, key)
    return "identifier" if isinstance(value, int) and value > 99 and _identifies(key) else "number"


def is_money(key: str) -> bool:
    """By either of its last two words: "refund amount", "price eur". But "total bags" is a count."""
    words = re.sub(r"\btotal (?=\w+s$)(?!cents|dollars|euros)", "", key).split()
    return any(map(MONEY_KEY.search, words[-2:])) or _MONEY.search(key) is not None


def _identifies(key: str) -> bool:
    is_count = key.startswith(("num", "total")) or key.endswith(("orders", "bookings", "reservations"))
    return IDENTIFYING.search(key) is not None and not is_count


def _kind_of_text(text: str, key: str) -> Kind:
    words = len(text.split())
    if _SOURCE_CODE.search(key) and (words > 2 or not _identifies(key) or "(" in text):
        return "free"
    if _ISO_MOMENT.fullmatch(text):
        return "moment"
    if (_NUMBER.fullmatch(text) or (text.isdecimal() and is_money(key))) and not _identifies(key):
        return "number"
    is_abbreviated = _ABBREVIATED.search(text) and words <= 6  # "Oakhaven Timber Ltd."
    if words > _LONGEST_PHRASE or (_SENTENCE_END.search(text) and not is_abbreviated):
        return "prose"
    if [q.kind for q in find_quantities(text) if q.end - q.start == len(text)] in (["date"], ["time"]):
        return "moment"
    if _FORMULA.fullmatch(text) and not _MARKED.fullmatch(text):
        return "phrase"
    if _PHONE.fullmatch(text) or _MARKED.fullmatch(text) or (words == 1 and _is_identifier(text, key)):
        return "identifier"
    return "code" if _CONSTANT.fullmatch(text) or _TIME_ZONE.fullmatch(text) else "phrase"


def _is_identifier(word: str, key: str) -> bool:
    if any(reference.kind in ("url", "email") for reference in find_references(word)):
        return True
    if not any(map(str.isdigit, word)):
        is_code = _identifies(key) and word.isupper() and len(word) > 4
        return (key.endswith(("id", "ids")) or is_code) and not _NO_IDENTIFIER.fullmatch(word)
    is_amount = any((q.unit or q.scale > 1) and q.end - q.start == len(word) for q in find_quantities(word))
    return _identifies(key) or not is_amount
