"""Probe questions made from the parse, at no cost in model calls."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from halluguard.detectors.claims.fact import Question
from halluguard.detectors.claims.statement import Names, Piece, Statement, position, same, tokens_of, write

if TYPE_CHECKING:
    from spacy.tokens import Token

_ASKS_FOR = {
    "PERSON": "whom",
    "GPE": "what place",
    "LOC": "what place",
    "DATE": "what date",
    "TIME": "what time",
    "NORP": "what nationality",
    "LANGUAGE": "what language",
    "CARDINAL": "how many",
    "MONEY": "how much",
    "QUANTITY": "how much",
    "PERCENT": "what percentage",
    "ORDINAL": "which",
}
_DO = {"VBD": "did", "VBN": "did", "VBZ": "does", "VBP": "do"}


def questions(
    statement: Statement, entity: Sequence[Piece], names: Names, prompt: str
) -> tuple[Question, ...]:
    pieces = [
        p
        for p in statement.pieces
        if isinstance(p, str) or p.dep_ != "neg" or any(same(p, e) for e in entity)
    ]
    start, end = position(entity[0], pieces), position(entity[-1], pieces) + 1
    before, after = pieces[:start], pieces[end:]
    while before and str(before[-1]).lower() in ("a", "an", "the", '"', "“"):
        before = before[:-1]
    asks = _ASKS_FOR.get(getattr(entity[-1], "ent_type_", ""), "what")
    if len(entity) == 1 and len(entity[0]) == 4 and asks == "what date":
        asks = "what year"
    lead = write(before, names)
    return (
        Question(write([*before, asks, *after], names) + "?", lead),
        Question(f"Fill in the blank: {write([*pieces[:start], '___', *after], names)}.", lead),
        _yes_or_no(statement, names),
    )


def _yes_or_no(statement: Statement, names: Names) -> Question:
    """Asked without any "not", so that the question does not show which answer is wanted."""
    verbs = [t for t in tokens_of(statement.predicate) if t.pos_ in ("VERB", "AUX")]
    denials = [t for t in tokens_of(statement.predicate) if t.dep_ == "neg" and t.head in verbs[:3]][:1]
    rest: list[Piece] = [
        piece for piece in statement.predicate if isinstance(piece, str) or piece not in denials
    ]
    if not statement.subject or not (verbs or isinstance(rest[0], str)):
        return Question(f"Is this right: {write(statement.pieces, names)}?", expects=True)
    first = rest[0] if isinstance(rest[0], str) else verbs[0]
    if isinstance(first, str) or first.dep_ in ("aux", "auxpass") or first.lemma_ == "be":
        helper, rest = first, [piece for piece in rest if not same(piece, first)]
    else:
        helper = _DO.get(first.tag_, "do")
        joined = (first, *first.conjuncts)
        rest = [piece.lemma_ if not isinstance(piece, str) and piece in joined else piece for piece in rest]
    asked = [*statement.opening, helper, *statement.subject, *rest, *statement.closing]
    return Question(write(asked, names) + "?", expects=not denials)
