"""What is set aside before a sentence is parsed, as it would mislead the parser: brackets."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from halluguard.claims.fact import Fact, Question
from halluguard.text.reading import Reading

if TYPE_CHECKING:
    from spacy.tokens import Token

_BRACKET = re.compile(r"(?<=\S) \(([^()]++)\)| ?\[\d++(?:, ?\d++)*+\]")
_CITATION = re.compile(r"(?:see |from |as \w+ in )?(?:passage|source|document)s? \d[\d, and&]*+", re.I)
_DATE = r"(?:\d\d? )?(?:[A-Z][a-z]+ )?(?:\d\d?, )?\d{3,4}"
_LIFE = re.compile(rf"born (?:on |in )?({_DATE})|({_DATE}) ?[-–—] ?({_DATE})")


class Bracket(str):
    """Words in brackets, as a piece of a statement. They stay with the word that they followed."""

    inside: Reading
    after: int  # the offset of their place, in the text without brackets

    def __new__(cls, inside: Reading, after: int) -> "Bracket":
        bracket = super().__new__(cls, f"({inside.text})")
        bracket.inside, bracket.after = inside, after
        return bracket

    def follows(self, token: "Token") -> bool:
        return token.idx < self.after <= token.idx + len(token)


def part(reading: Reading, start: int, end: int | None = None) -> Reading:
    return Reading(reading.text[start:end], reading.origin[start:end], reading.ends)


def without_brackets(reading: Reading) -> tuple[Reading, list[Bracket]]:
    """The text that is left, and the brackets. A citation such as "[2]" is no claim, and goes."""
    kept, brackets, start = [], [], 0
    for match in _BRACKET.finditer(reading.text):
        kept.append(part(reading, start, match.start()))
        if match[1] and not _CITATION.fullmatch(match[1]):
            brackets.append(Bracket(part(reading, *match.span(1)), sum(len(piece.text) for piece in kept)))
        start = match.end()
    kept.append(part(reading, start))
    origin = tuple(offset for piece in kept for offset in piece.origin)
    return Reading("".join(piece.text for piece in kept), origin, reading.ends), brackets


def life_dates(name: str, bracket: Bracket) -> Iterator[Fact]:
    """The facts in the "(1867-1934)" or "(born 1950)" after a person's name."""
    if life := _LIFE.fullmatch(bracket.inside.text):
        for group in (1, 2, 3):
            if (date := life[group]) and (span := bracket.inside.span(*life.span(group))):
                verb, asked = ("died", f"did {name} die") if group == 3 else ("was born", f"was {name} born")
                lead = f"{name} {verb} {'on' if len(date.split()) == 3 else 'in'}"
                questions = (
                    Question(f"When {asked}?"),
                    Question(f"Fill in the blank: {lead} ___."),
                )
                yield Fact(*span, date, f"{lead} {date}.", questions, name)
