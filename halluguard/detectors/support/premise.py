"""Write the evidence that was chosen for a sentence as one text, with a mark for each character."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from operator import itemgetter

from halluguard.detectors.exact.finding import Finding
from halluguard.evidence.index import Index
from halluguard.models.checker.pair import Mark
from halluguard.text.words import stems, terms
from halluguard.values.elapsed import as_date
from halluguard.values.scan import Quantity, find_quantities

_MOST_LIMITS = 3
_WEEKDAY = re.compile(r"\b(?:Mon|Tues?|Wed|Wednes|Thu|Thurs|Fri|Sat|Satur|Sun)(?:day)?\b|\bweekend\b")


def write_evidence(
    index: Index, snippets: Sequence[int], claim: str, findings: Sequence[Finding], notes: Sequence[str]
) -> tuple[str, bytearray]:
    """The snippets as text: the best passage first, and each passage in its own order.

    What the exact checks worked out is written in, so that the checker need not convert or add up.
    """
    equal = defaultdict(list)
    for finding in findings:
        for number, start, end in finding.sources if finding.status != "conflict" else ():
            equal[number].append((start, end, finding))
    owners, wanted = index.owners, stems(claim)
    rank = {owners[number]: -position for position, number in enumerate(reversed(snippets))}
    text, painted, last = "", [], None
    for number in sorted(snippets, key=lambda number: (rank[owners[number]], number)):
        snippet = index.snippets[number]
        if last is not None and owners[last] != owners[number]:
            text += "| "
        elif last is not None and last != number - 1:
            text += "... "
        if (label := snippet.label.rstrip(":")) and label not in text[-len(label) - 300 :]:
            text += f"{label}: "
        written, position, last = snippet.text.replace("\n", " "), 0, number
        for start, end, finding in sorted(equal[number], key=itemgetter(0, 1)):
            if start >= position:
                text += written[position:start]
                value = _respelled(written[start:end], finding)
                painted.append((len(text), len(text) + len(value)))
                text, position = text + value, end
        text += written[position:] + (" " if written[-1:] in ".!?:" else ". ")
    text += "".join(f"{note}. " for note in (*notes, *_weekdays(claim, text)))
    for finding in findings:
        if finding.status == "derived" or (finding.status == "conflict" and not finding.sources):
            painted.append((len(text), len(text) + len(finding.text)))
            text += (
                finding.reason.replace(": ", " = " if finding.status == "derived" else " is wrong: ", 1)
                + ". "
            )
    marks = bytearray([Mark.EVIDENCE]) * len(text)
    for term in terms(text):
        if term.stem in wanted:
            paint(marks, term.start, term.end, Mark.EVIDENCE_WORD)
    for start, end in painted:
        paint(marks, start, end, Mark.EVIDENCE_VALUE)
    return text, marks


def against_limits(question: str, sources: Sequence[str]) -> list[str]:
    """How the user's figures compare with the like ones in the sources: "3 weeks is more than 14 days"."""
    notes, asked = [], find_quantities(question)[-3:]
    for source in sources if asked else ():
        for limit, own in product(find_quantities(source), asked):
            if relation := _relation(own, limit):
                notes.append(
                    f"{question[own.start : own.end]} is {relation} {source[limit.start : limit.end]}"
                )
    return list(dict.fromkeys(notes))[:_MOST_LIMITS]


def _relation(own: Quantity, limit: Quantity) -> str:
    """Empty for values that are equal, or not of one kind."""
    known = as_date(limit) or as_date(own)
    one, other = (as_date(quantity, known.year if known else 2000) for quantity in (own, limit))
    if one and other:
        return "before" * (one < other) + "after" * (one > other)
    if own.kind == limit.kind == "time" and len(own.readings) == len(limit.readings) == 1:
        return "before" * (own.readings < limit.readings) + "after" * (own.readings > limit.readings)
    alike = (own.dimension, own.noun, own.per) == (limit.dimension, limit.noun, limit.per)
    if not alike or not (own.unit or own.noun) or own.readings:
        return ""
    return "less than" * (own.amount < limit.amount) + "more than" * (own.amount > limit.amount)


def paint(marks: bytearray, start: int, end: int, mark: Mark) -> None:
    marks[start:end] = bytes([mark]) * len(marks[start:end])


def _weekdays(claim: str, evidence: str) -> list[str]:
    """For a claim that names a day of the week, the day of each date in it, or else in the evidence."""
    if not _WEEKDAY.search(claim):
        return []
    known = [day for day in map(as_date, find_quantities(evidence)) if day]
    own = [as_date(quantity, known[0].year if known else None) for quantity in find_quantities(claim)]
    days = dict.fromkeys([day for day in own if day] or ([] if _WEEKDAY.search(evidence) else known))
    return [f"{day:%B} {day.day} is a {day:%A}" for day in list(days)[:3]]


def _respelled(source: str, finding: Finding) -> str:
    """A value of the evidence, with the claim's spelling if their digits differ: "90 minutes (1.5 hours)"."""
    value = finding.value
    if finding.status != "same" or not isinstance(value, Quantity) or value.per or value.kind == "year":
        return source
    ours, theirs = ("".join(filter(str.isdigit, text)) for text in (finding.text, source))
    if finding.text.lower() in source.lower() or theirs == (ours or f"{value.value:g}"):
        return source
    if source.isalpha() or (value.kind == "number" and value.value in range(32)):  # "twelve", a day of a date
        return source
    if value.kind == "time" and len(value.readings) == 1 and not value.hedge:
        return finding.text
    return f"{source} ({f'{value.hedge} {finding.text}'.strip()})"
