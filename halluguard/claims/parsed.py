"""The claim splitter that needs no language model: it works from spaCy's parse."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

from halluguard.claims.brackets import Bracket, life_dates, part, without_brackets
from halluguard.claims.clauses import SUBJECTS, statements
from halluguard.claims.entities import entities, has_content
from halluguard.claims.fact import Fact, Question, acquaintance
from halluguard.claims.questions import questions
from halluguard.claims.referents import Referents, name_in
from halluguard.claims.statement import Names, Statement, Word, tokens_of, write
from halluguard.text.parser import pipeline
from halluguard.text.quoting import encodable
from halluguard.text.reading import Reading, plain, read
from halluguard.text.sentence import Sentence

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

_CONTEXT = 400  # characters of the prompt, or of an earlier sentence, in which a pronoun's meaning is sought
_LABEL = re.compile(r"[^:.,;\d]{1,50}: (?=\S)")


def split_parsed(sentence: Sentence, prompt: str) -> list[Fact]:
    """The facts of a sentence. Their wordings hold all its content words between them."""
    reading = read(sentence)
    facts = list(_cells(reading)) if sentence.columns else []
    facts = facts or list(_facts(sentence, reading, plain(prompt[-_CONTEXT:])))
    return [replace(fact, entity=sentence.text[fact.start : fact.end]) for fact in facts]


def _cells(row: Reading) -> Iterator[Fact]:
    """Each cell of a table row says something of the first."""
    runs = groupby(range(len(row.text)), key=lambda at: row.origin[at] is not None)
    cells = [(offsets[0], offsets[-1] + 1) for is_cell, run in runs if is_cell and (offsets := list(run))]
    for (_, before), (start, end) in pairwise(cells):
        column, name = row.text[before:start].strip(";: ") or "value", row.text[slice(*cells[0])]
        opening = f"{row.text[: cells[0][1]]}; {column}:"
        asked = (
            Question(f'What is the "{column}" of {name}?'),
            Question(f"Fill in the blank: {opening} ___."),
        )
        if span := row.span(start, end):
            yield Fact(*span, "", f"{opening} {row.text[start:end]}.", asked)


def _facts(sentence: Sentence, reading: Reading, query: str) -> Iterator[Fact]:
    referents = Referents(_parse(query, one_sentence=False))
    for earlier in dict.fromkeys(filter(None, (sentence.lead_in, *sentence.previous))):
        referents.read(_parse(without_brackets(read(Sentence(0, 0, earlier[:_CONTEXT])))[0].text))
    reading, label = _without_label(reading)
    reading, brackets = without_brackets(reading)
    doc = _parse(reading.text)
    names = referents.read(doc)
    person = doc.ents[0] if doc.ents and (doc.ents[0].label_, doc.ents[0].start) == ("PERSON", 0) else None
    lives = [
        fact for b in brackets if person and b.after == person.end_char for fact in life_dates(person.text, b)
    ]
    brackets = brackets[bool(lives) :]

    answered = "" if sentence.previous or sentence.kind != "prose" else query
    seen: set[Token] = set()
    for parsed in _statements(doc, sentence.lead_in, label, brackets):
        statement = _with_brackets(parsed, brackets)
        topic, wording = _topic(statement, names, referents), write(statement.pieces, names)
        wording += "" if wording.rstrip('"”').endswith((".", "!", "?")) else "."
        for entity, span in _spans(statement, reading, seen):
            is_title = wording == f"{topic}." and not answered
            asked = (acquaintance(topic),) if is_title else questions(statement, entity, names, answered)
            yield Fact(*span, "", wording, asked, topic, fragment=is_title or asked[0].text == answered)
        seen.update(tokens_of(statement.pieces))
    yield from lives


@lru_cache(maxsize=64)  # each sentence comes back as one of the four before the next
def _parse(text: str, *, one_sentence: bool = True) -> "Doc":
    doc = pipeline().make_doc(encodable(text))
    for token in doc[1:] if one_sentence else ():
        token.is_sent_start = False
    return pipeline()(doc)


def _without_label(reading: Reading) -> tuple[Reading, str]:
    """Set aside the "Parking:" of "Parking: The hotel has a garage", and of "Parking: free"."""
    label = _LABEL.match(reading.text)
    if label and not _is_clause(_parse(label[0])):
        return part(reading, label.end()), label[0].strip()
    return reading, ""


def _is_clause(doc: "Doc") -> bool:
    return any(token.dep_ in SUBJECTS for token in doc)


def _statements(doc: "Doc", lead_in: str, label: str, brackets: Sequence[Bracket]) -> list[Statement]:
    """The sentence stays whole if taking it apart loses a word or cuts a quotation."""
    needed = [token for token in doc if has_content(token) or any(b.follows(token) for b in brackets)]
    found = statements(doc)
    told = {token for statement in found for token in tokens_of(statement.pieces)}
    cut = any(sum(t.text in '"“”' for t in tokens_of(statement.pieces)) % 2 for statement in found)
    labels = [label] if label else []
    if found and not cut and told.issuperset(needed):
        return [replace(statement, opening=[*labels, *statement.opening]) for statement in found]
    tokens = list(doc[:-1] if len(doc) > 1 and doc[-1].text in ".!:" and doc[-1] not in needed else doc)
    heading = "" if _is_clause(doc) else plain(lead_in)[-_CONTEXT:].rstrip(":.")
    return [Statement([f"{heading}:", *labels] if heading else labels, predicate=tokens)]


def _with_brackets(statement: Statement, brackets: Sequence[Bracket]) -> Statement:
    def restored(pieces: Sequence[Word]) -> Iterator[Word]:
        for piece in pieces:
            yield piece
            yield from (b for b in brackets if not isinstance(piece, str) and b.follows(piece))

    parts = (statement.opening, statement.subject, statement.predicate, statement.closing)
    return Statement(*(list(restored(pieces)) for pieces in parts))


def _topic(statement: Statement, names: Names, referents: Referents) -> str:
    subject = tokens_of(statement.subject)
    name = name_in(subject) or next((names[token.i] for token in subject if token.i in names), "")
    return referents.in_full(name) if name and not name.islower() else referents.topic


def _spans(
    statement: Statement, reading: Reading, seen: set["Token"]
) -> Iterator[tuple[Sequence[Word], tuple[int, int]]]:
    """The statement's entities and brackets that are new, with their offsets in the sentence."""
    for entity in dict.fromkeys(map(tuple, entities(statement, seen))):
        if span := reading.span(entity[0].idx, entity[-1].idx + len(entity[-1])):
            yield entity, span
    for bracket in (piece for piece in statement.pieces if isinstance(piece, Bracket)):
        if not any(map(bracket.follows, seen)) and (span := bracket.inside.span(0, len(bracket))):
            yield [bracket], span
