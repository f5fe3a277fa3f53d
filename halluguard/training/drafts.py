"""Drafts: labelled sentences, as they come out of labelled answers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from halluguard.evidence.passages import Evidence
from halluguard.rows import Row, Span
from halluguard.text.sentence import Sentence
from halluguard.text.split.splitter import split

_TWIN = 0.75  # the share of words that a bad answer must have in common with a good one


@dataclass(frozen=True, slots=True)
class Draft:
    """One sentence to learn from."""

    sentence: Sentence
    evidence: Evidence
    group: str  # its source; a source is held out whole or not at all
    bad: bool
    spans: tuple[Span, ...] | None = ()  # unsupported parts of `sentence.text`; None if they are not known
    has_claim: bool | None = True  # None if that is not known
    views: tuple[str, ...] = ()  # other wordings of `sentence.text`
    origin: str = ""  # the data set, or the kind of edit
    shift: float = 0.0  # the log of how far bad drafts of this origin are oversampled
    thorough: bool = False  # it is read with the evidence of a second look


def drafts_from(rows: Sequence[Row]) -> Iterator[Draft]:
    """Every sentence whose label follows from its row.

    A bad answer of several sentences needs spans, or a good twin from which an edit made it.
    """
    good = defaultdict(list)
    for row in rows:
        if row.label == 0:
            good[row.group].append(row.response)
    for row in rows:
        if row.label is None:
            continue
        sentences = [sentence for sentence in split(row.response) if sentence.kind != "verbatim"]
        if row.spans is None and row.label:
            row = replace(row, spans=_differences(row.response, good[row.group]) or None)
            sentences = [s for s in sentences if row.is_bad(s.start, s.end) is not False]
            if len(sentences) > 1:  # there is no telling which of them is wrong
                continue
        for sentence in sentences:
            spans = () if row.label == 0 else None if row.spans is None else within(sentence, row.spans)
            bad = spans != ()
            yield Draft(
                sentence,
                row.evidence,
                row.group,
                bad,
                spans,
                has_claim=True if bad or sentence.text.endswith(".") else None,
                views=row.paraphrases if sentence.text == row.response.strip() else (),
                origin=row.dataset,
            )


def within(sentence: Sentence, spans: Iterable[Span]) -> tuple[Span, ...]:
    """The parts of an answer's spans that fall in a sentence, as offsets into the sentence."""
    cut = ((max(start, sentence.start), min(end, sentence.end)) for start, end in spans)
    return tuple((start - sentence.start, end - sentence.start) for start, end in cut if start < end)


def _differences(answer: str, others: Sequence[str]) -> tuple[Span, ...] | None:
    """Where an answer departs from the most similar of `others`, if that one is its twin."""
    words = list(re.finditer(r"\S+", answer))
    texts = [word[0] for word in words]
    twin = max(
        others,
        key=lambda other: len(set(texts).intersection(other.split())) / len(other.split() or "-"),
        default="",
    )
    matcher = SequenceMatcher(None, texts, twin.split(), autojunk=False)
    if matcher.ratio() < _TWIN:
        return None
    changes = [(first, last) for tag, first, last, *_ in matcher.get_opcodes() if tag != "equal"]
    return tuple(
        (words[min(first, len(words) - 1)].start(), words[min(max(first + 1, last), len(words)) - 1].end())
        for first, last in changes
    )
