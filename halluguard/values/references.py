"""Find what must be copied exactly: URLs, e-mail addresses, phone numbers, identifiers and citations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from halluguard.values.units import is_currency, unit_named

Kind = Literal["url", "email", "phone", "identifier", "citation"]


@dataclass(frozen=True, slots=True)
class Reference:
    """`text[start:end]`. Two spellings of one reference have the same `key`."""

    start: int
    end: int
    kind: Kind
    key: str


_CHUNK = re.compile(r"(?<!\S)(?=\S*?(?:[\d@_]|\.\w|--))\S+")  # the few words that deserve a closer look
_HOST = r"(?:[a-z0-9][a-z0-9-]{0,62}\.){1,8}"
_PATH = r"(?:[^\s<>\"`*|()\[\]]|\([^\s()]{0,200}\))"
_IN_CHUNK = re.compile(
    rf"(?P<url>(?i:\b(?:(?:https?|ftp|wss?)://|www\.)){_PATH}+"
    rf"|(?<![\w.@-])(?i:{_HOST})(?:com|org|net|edu|gov|io|ai|dev|app|info|example|co\.uk|(?:gov|org|ac|"
    r"nhs)\.uk"
    rf"|[a-z]{{2}}(?=/\w))(?![\w@]|\.[a-z])(?:[/:?]{_PATH}+)?)"
    rf"|(?P<email>(?<![\w.+-])[\w.+-]{{1,64}}@(?i:{_HOST}[a-z]{{2,24}}))"
    r"|(?P<token>(?<![A-Za-z0-9])(?:#|--)?[A-Za-z0-9]+(?:(?:[-_]|(?<=\d)\.(?=\d))[A-Za-z0-9]+)*)"
)
_PHONE = re.compile(
    r"(?=[+(\d])(?<![\w.,/$-])(?:\+\d{1,3}(?:[ .-]?\(?\d{1,4}\)?){1}(?:[ .-]?\d{2,4}){2,4}"
    r"|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}|0\d{2,4} \d{3,4} ?\d{3,4}|555-\d{4})(?![\w-])"
)
_NUMBERS = (
    r"\d{1,3}(?:(?:, ?| ?[-–&] ?|,? and |,? or )\d{1,3}(?!\d|[.,]\d\d| [a-z]+s\b(?<!tes)(?<!ns))){0,20}"
)
_CITATION = re.compile(
    rf"[\[【]\^?(?:(?i:source|doc|document|passage|ref)[ :_]{{0,2}})?({_NUMBERS})[\]】]"
    rf"|\b(?:[Pp]assage|[Ss]ource|[Dd]ocument|[Dd]oc|[Ee]xcerpt)(?:s #?({_NUMBERS})| #?(\d{{1,2}}))(?!\w|"
    r"[.,]\d|%)"
)
_CODE = re.compile(
    r"[A-Za-z]\d|^[A-Z]+(?:-[A-Z]+)*-\d|[A-Za-z]_[A-Za-z0-9]|^--[a-z]|^#\d{3}|^\d{3,}-\d+-\d{3,}$"
)
# Letters beside digits that still spell a quantity: "9am-5pm", "1h30m", "2x4", "v2.1", "2024-05-14T09".
_QUANTITY = re.compile(
    r"\d[\d.]*(?:(?:[hm]|hr|ft|[xX]|[ap]m)\d[\d.]*)+[a-z]*|[vV]\d[\d.]*|Q[1-4]|[\d-]{10}T\d\d|\d+[ck]?m2"
)


def squash(text: str) -> str:
    """Letters and digits alone, in lower case."""
    return "".join(filter(str.isalnum, text)).lower()


def _url_key(url: str) -> str:
    host, slash, path = re.sub(r"(?i)^(?:\w+://)?(?:www\.)?", "", url).partition("/")
    return (host.lower() + slash + path).rstrip("/")


def _is_identifier(token: str) -> bool:
    if not _CODE.search(token) or _QUANTITY.fullmatch(token):
        return False
    return not is_currency(unit_named(token.rstrip("0123456789.kKmMbn")))  # "USD100"


def _candidates(text: str) -> Iterator[Reference]:
    for chunk in _CHUNK.finditer(text):
        for match in _IN_CHUNK.finditer(text, *chunk.span()):
            written, start = match[0].rstrip(".,;:!?'’”_"), match.start()
            if match["url"]:
                yield Reference(start, start + len(written), "url", _url_key(written))
            elif match["email"]:
                yield Reference(start, match.end(), "email", written.lower())
            elif _is_identifier(written):
                written = re.sub(r"(?<=\d)(?:s|(?:-[a-z]{3,20}){1,5})$", "", written)  # "COVID-19-related"
                yield Reference(start, start + len(written), "identifier", squash(written))
    for match in _PHONE.finditer(text):
        if len(digits := squash(match[0])) >= 7:
            yield Reference(*match.span(), "phone", digits[-10:])
    for match in _CITATION.finditer(text):
        if match[1] and text[match.end() : match.end() + 1] != "(" and match[1] == "0":
            continue  # an index, as in items[0]
        for number in re.compile(r"\d+").finditer(text, *match.span(match.lastindex or 0)):
            yield Reference(*number.span(), "citation", str(int(number[0])))


def find_references(text: str) -> list[Reference]:
    """The references in `text`, in order and without overlap. A citation spans its number alone."""
    found: list[Reference] = []
    for reference in sorted(_candidates(text), key=lambda r: (r.start, -r.end)):
        if not found or found[-1].end <= reference.start:
            found.append(reference)
    return found
