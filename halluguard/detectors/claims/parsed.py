"""The claim splitter that needs no language model: it works from spaCy's parse."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from halluguard.detectors.claims.brackets import Bracket, life_dates, part, without_brackets
from halluguard.detectors.claims.clauses import SUBJECTS, statements
from halluguard.detectors.claims.entities import entities, has_content
from halluguard.detectors.claims.fact import Fact, acquaintance
from halluguard.detectors.claims.questions import questions
from halluguard.detectors.claims.referents import Referents, name_in
from halluguard.detectors.claims.statement import Names, Piece, Statement, tokens_of, write
from halluguard.text.parser import pipeline
from halluguard.text.reading import Reading, plain, read
from halluguard.text.sentence import Sentence

if TYPE_CHECKING:
    from spacy.tokens import Doc

_CONTEXT = 400  # characters of the prompt, or of an earlier sentence, in which a pronoun's meaning is sought
_LABEL = re.compile(r"[^:.,;\d]{1,50}: (?=\S)")


def split_parsed(sentence: Sentence, prompt: str) -> list[Fact]:
    """The facts of a sentence. Their wordings hold all its content words between them."""
    query = plain(prompt[-_CONTEXT:])
    referents = Referents(_parse(query, one_sentence=False))
    for earlier in dict.fromkeys(filter(None, (sentence.lead_in, *sentence.previous))):
        referents.read(_parse(without_brackets(read(Sentence(0, 0, earlier[:_CONTEXT])))[0].text))
    reading, label = _without_label(read(sentence)) if not sentence.columns else (read(sentence), "")
    reading, brackets = without_brackets(reading)
    doc = _parse(reading.text)
    names = referents.read(doc)
    person = next((ent for ent in doc.ents[:1] if ent.label_ == "PERSON" and ent.start == 0), None)
    lives = (
        list(life_dates(person.text, brackets[0]))
        if person and brackets and brackets[0].after == person.end_char
        else []
    )

    answered = "" if sentence.previous or sentence.kind != "prose" else query
    facts, seen = [], set()
    for statement in _statements(doc, sentence.lead_in):
        statement = _restored(statement, label, brackets[bool(lives) :])
        topic = _topic(statement, names, referents)
        wording = write(statement.pieces, names)
        wording += "" if wording.rstrip('"”').endswith((".", "!", "?")) else "."
        for entity, span in _spans(statement, reading, seen):
            asked = (
                (acquaintance(topic),)
                if wording == f"{topic}."
                else questions(statement, entity, names, answered)
            )
            facts.append(Fact(*span, "", wording, asked, topic))
    return [replace(fact, entity=sentence.text[fact.start : fact.end]) for fact in (*facts, *lives)]


@lru_cache(maxsize=64)  # each sentence comes back as one of the four before the next
def _parse(text: str, *, one_sentence: bool = True) -> "Doc":
    doc = pipeline().make_doc(text.encode(errors="replace").decode())
    for token in doc[1:] if one_sentence else ():
        token.is_sent_start = False
    return pipeline()(doc)


def _without_label(reading: Reading) -> tuple[Reading, str]:
    """Set aside the "Parking:" of "Parking: The hotel has a garage"."""
    label = _LABEL.match(reading.text)
    if label and not _is_clause(_parse(label[0])) and _is_clause(_parse(reading.text[label.end() :])):
        return part(reading, label.end()), label[0].strip()
    return reading, ""


def _is_clause(doc: "Doc") -> bool:
    return any(token.dep_ in SUBJECTS for token in doc)


def _statements(doc: "Doc", lead_in: str) -> list[Statement]:
    """The sentence stays whole if taking it apart loses a word or cuts a quotation."""
    found = statements(doc)
    told = {token for statement in found for token in tokens_of(statement.pieces)}
    cut = any(sum(t.text in '"“”' for t in tokens_of(statement.pieces)) % 2 for statement in found)
    if found and not cut and all(token in told for token in filter(has_content, doc)):
        return found
    tokens = list(doc[:-1] if len(doc) > 1 and doc[-1].text in ".!:" else doc)
    heading = plain(lead_in)[-_CONTEXT:].rstrip(":.")
    return [Statement([f"{heading}:"] if heading and not _is_clause(doc) else [], predicate=tokens)]


def _restored(statement: Statement, label: str, brackets: Sequence[Bracket]) -> Statement:
    def with_brackets(pieces: Sequence[Piece]) -> Iterator[Piece]:
        for piece in pieces:
            yield piece
            if not isinstance(piece, str):
                yield from (b for b in brackets if piece.idx < b.after <= piece.idx + len(piece))

    parts = ([label, *statement.opening], statement.subject, statement.predicate, statement.closing)
    return Statement(*(list(filter(None, with_brackets(pieces))) for pieces in parts))


def _topic(statement: Statement, names: Names, referents: Referents) -> str:
    subject = tokens_of(statement.subject)
    name = name_in(subject) or next((names[token.i] for token in subject if token.i in names), "")
    return referents.in_full(name) if name and not name.islower() else referents.topic


def _spans(
    statement: Statement, reading: Reading, seen: set
) -> Iterator[tuple[list[Piece], tuple[int, int]]]:
    """The statement's entities, with their offsets in the sentence. It adds its pieces to `seen`."""
    for entity in dict.fromkeys(map(tuple, entities(statement, seen))):
        if span := reading.span(entity[0].idx, entity[-1].idx + len(entity[-1])):
            yield list(entity), span
    for piece in statement.pieces:
        if isinstance(piece, Bracket) and piece.after not in seen:
            seen.add(piece.after)
            if span := piece.inside.span(0, len(piece)):
                yield [piece], span
    seen.update(tokens_of(statement.pieces))
