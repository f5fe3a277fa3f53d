"""Probe questions made from the parse, at no cost in model calls.

A name, date or number is asked for with the entity left out. Other claims have no question with one answer:
"California has what?" need not bring up its desert, and nothing brings up what did not happen. Those are
put as yes or no, and without their "not", so that the wording does not show which answer is wanted.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from halluguard.claims.details import is_limited
from halluguard.claims.entities import is_value
from halluguard.claims.fact import Question, blanked, mentions
from halluguard.claims.statement import Names, Statement, Word, position, same, tokens_of, write
from halluguard.text.words import terms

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
_KINDS = ("place", "year", "date", "nationality", "language")
_DO = {"VBD": "did", "VBN": "did", "VBZ": "does", "VBP": "do"}
_QUOTES = ('"', "“", "”")


def questions(
    statement: Statement, entity: Sequence[Word], names: Names, prompt: str
) -> tuple[Question, ...]:
    """At least one. `prompt` is the question to which a fragment such as "Paris." is the answer."""
    tokens, named = tokens_of(statement.pieces), tokens_of(entity)
    if prompt and tokens[0].lower_ in ("yes", "no") and not terms(write(tokens, {})):
        return (Question(prompt, expects=tokens[0].lower_ == "yes"),)
    if (
        prompt
        and not (statement.opening or statement.subject)
        and not any(t.pos_ in ("VERB", "AUX") or t.text == ":" for t in tokens)
    ):
        return (Question(prompt),)
    text = write(entity, {})
    fair = tuple(
        question for question in _open(statement, entity, names) if not mentions(question.text, text)
    )
    unique = any(map(_is_unique, named)) or any(map(str.isdigit, text))
    if fair and unique and not is_limited(tokens_of(statement.predicate)):
        return fair
    polar = _yes_or_no(statement, names)
    return (polar,) if polar else fair or (blanked(write(statement.pieces, names), text),)


def _is_unique(token: "Token") -> bool:
    """A value, or the "amphetamine" of "its active ingredient is amphetamine"."""
    subjects = (child for child in token.head.lefts if child.dep_ == "nsubj" and token.dep_ == "attr")
    return is_value(token) or (not token.n_lefts and any(w.dep_ == "poss" for s in subjects for w in s.lefts))


def _open(statement: Statement, entity: Sequence[Word], names: Names) -> list[Question]:
    pieces = statement.pieces
    start, end = position(entity[0], pieces), position(entity[-1], pieces) + 1
    if start and end < len(pieces) and str(pieces[start - 1]) in _QUOTES and str(pieces[end]) in _QUOTES:
        start, end = start - 1, end + 1
    before, after = pieces[:start], pieces[end:]
    if not tokens_of(entity):
        return [Question(f"Fill in the blank: {write([*before, '(___)', *after], names)}.")]
    asks = _asks_for(tokens_of(entity))
    kind = asks.removeprefix("what ")  # "born in ___" could be a place or a year
    task = f"Fill in the blank with a {kind}" if kind in _KINDS else "Fill in the blank"
    blank = Question(f"{task}: {write([*before, '___', *after], names)}.")
    before = before[:-1] if before and str(before[-1]).lower() in ("a", "an", "the") else before
    return [Question(write([*before, asks, *after], names).rstrip("?") + "?"), blank]


def _asks_for(entity: Sequence["Token"]) -> str:
    if entity[-1].ent_type_ == "DATE" and not any(token.is_title for token in entity):
        return "what year" if [token.shape_ for token in entity] == ["dddd"] else "what period"
    if entity[-1].ent_type_ == "LANGUAGE" and entity[-1].dep_ == "amod":  # "an English poet"
        return _ASKS_FOR["NORP"]
    return _ASKS_FOR.get(entity[-1].ent_type_, "what")


def _yes_or_no(statement: Statement, names: Names) -> Question | None:
    """None where there is no clause to turn round."""
    predicate = list(statement.predicate)
    verbs = [token for token in tokens_of(predicate) if token.pos_ in ("VERB", "AUX")]
    supplied = isinstance(predicate[0], str)  # a form of "be" that the sentence left out
    if not (verbs or supplied) or not (
        statement.subject or (verbs[0].tag_ == "VB" and same(verbs[0], predicate[0]))
    ):
        return None
    first: Word = predicate[0] if supplied else verbs[0]
    main = None if isinstance(first, str) else first.head if first.dep_ in ("aux", "auxpass") else first
    denials = [token for token in tokens_of(predicate) if token.dep_ == "neg" and main and token.head == main]
    rest = [piece for piece in predicate if not any(same(piece, denial) for denial in denials[:1])]
    if not statement.subject:  # an instruction
        helper, rest = "should you", [piece for piece in rest if str(piece).lower() != "do" or not denials]
    elif isinstance(first, str) or first.dep_ in ("aux", "auxpass") or first.lemma_ == "be":
        helper = first if isinstance(first, str) else {"'s": "is"}.get(first.norm_, first.norm_)
        rest = [piece for piece in rest if not same(piece, first)]
    else:
        helper, joined = _DO.get(first.tag_, "do"), (first, *first.conjuncts)
        rest = [piece.lemma_ if not isinstance(piece, str) and piece in joined else piece for piece in rest]
    asked = [*statement.opening, helper, *statement.subject, *rest, *statement.closing]
    return Question(write(asked, names) + "?", expects=not denials)
