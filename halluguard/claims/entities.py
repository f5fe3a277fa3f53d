"""What a probe should ask for in a statement."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from halluguard.claims.statement import Statement, tokens_of
from halluguard.text.words import terms

if TYPE_CHECKING:
    from spacy.tokens import Token


def has_content(token: "Token") -> bool:
    return token.dep_ == "neg" or (bool(terms(token.text)) and token.dep_ not in ("mark", "cc", "advmod"))


def is_value(token: "Token") -> bool:
    """Whether it is part of a name, a date or a number."""
    if token.lower_ == "first" or (token.lower_ == "one" and token.dep_ != "nummod"):  # "one of the best"
        return False
    if token.like_num and token.i and token.nbor(-1).lower_ in ("passage", "source", "document", "step"):
        return False
    return bool(token.ent_type_) or token.pos_ in ("PROPN", "NUM") or token.is_currency


def entities(statement: Statement, seen: set["Token"]) -> list[list["Token"]]:
    """Each name and value that no earlier statement had, and a role or thing. Failing those, the verb."""
    predicate = tokens_of(statement.predicate)
    new = [token for token in tokens_of(statement.pieces) if token not in seen]
    found = [run for run in _runs(list(filter(is_value, new)), new) if _is_asserted(run, statement)]
    said = [token for token in predicate if token not in seen]
    said = said if any(map(has_content, said)) else predicate
    if thing := _thing(said):
        found.append(thing)
    elif not any(run[0] in predicate for run in found):
        words = [token for token in said if has_content(token) and token.dep_ != "neg"]
        found += _runs(words or [token for token in said if not token.is_punct])[-1:]
    return [_trimmed(_whole_words(run, new)) for run in found]


def _thing(tokens: Sequence["Token"]) -> list["Token"]:
    """The first common noun, with the ordinary words that describe it."""
    for noun in tokens:
        if noun.pos_ == "NOUN" and noun.dep_ != "compound" and not is_value(noun):
            describing = (child for child in noun.lefts if child.dep_ in ("compound", "amod"))
            words = {noun, *(word for child in describing for word in child.subtree if not is_value(word))}
            return _runs([token for token in tokens if token in words])[-1]
    return []


def _is_asserted(run: list["Token"], statement: Statement) -> bool:
    """A subject is taken as given, but not a count in it, as in "three people" or "two of the ships"."""
    last = run[-1]
    counts = (last.dep_ == "nummod" and last.i < last.head.i) or any(c.lower_ == "of" for c in last.rights)
    return run[0] not in tokens_of(statement.subject) or (last.like_num and counts)


def _runs(tokens: Sequence["Token"], between: Sequence["Token"] = ()) -> list[list["Token"]]:
    """Group neighbours. `between` may supply the "of the" of "Lord of the Rings"."""
    runs: list[list[Token]] = []
    for token in tokens:
        last = runs[-1][-1] if runs else token
        gap = list(token.doc[last.i + 1 : token.i])
        link = " ".join(word.text for word in gap) in ("of", "of the") and last.is_title and token.is_title
        another = token.ent_iob_ == "B" and last.ent_type_ and not last.is_currency
        if (
            runs
            and last.i < token.i
            and (link and all(word in between for word in gap) if gap else not another)
        ):
            runs[-1] += [*gap, token]
        else:
            runs.append([token])
    return runs


def _whole_words(run: list["Token"], available: Sequence["Token"]) -> list["Token"]:
    """Take in the rest of "spin-off" or "60°F"."""
    doc, start, end = run[0].doc, run[0].i, run[-1].i + 1
    while start > 0 and not doc[start - 1].whitespace_ and doc[start - 1] in available:
        start -= 1
    while end < len(doc) and not doc[end - 1].whitespace_ and doc[end] in available:
        end += 1
    return list(doc[start:end])


def _trimmed(run: list["Token"]) -> list["Token"]:
    while len(run) > 1 and (run[0].text in ("the", "a", "an") or run[0].is_quote):
        run = run[1:]
    while len(run) > 1 and (run[-1].tag_ == "POS" or run[-1].is_quote or run[-1].text in ",.;:?!"):
        run = run[:-1]
    return run
