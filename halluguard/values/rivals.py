"""Find what a source says in place of a wrong value. A reason quotes it only if it is of the same thing."""

import re
from collections.abc import Sequence

from halluguard.text.words import stems
from halluguard.values.compare import Fact, Values, are_comparable, says_the_same
from halluguard.values.references import Reference, find_references
from halluguard.values.scan import Quantity, find_quantities

_CLAUSE_BREAK = re.compile(r"[;\n]|, |\. | (?:and|but|while|or) ")
_COVERED = 0.6  # of the words in the value's clause, by weight
_TELLING = 2.2  # the weight of a word that names a thing: "standard" has it, and "takes" does not
_PARTICLE = re.compile(r"\b\w+-(?:in|out|up|off)\b")


def find_rival(sentence: str, value: Quantity | Reference, sources: Sequence[tuple[str, str]]) -> str | None:
    """The one value whose source, given with its label, has most of the words around `value`."""
    wanted = _words(_clause(sentence, value))
    subject = _words(sentence[: value.start]) | wanted
    values = Values([text for _, text in sources])
    stated = [quantity for quantity in find_quantities(sentence) if quantity.start != value.start]
    merits: dict[str, float] = {}
    for n, (label, text) in enumerate(sources):
        found = stems(f"{label} {text}")
        covered = _weight(subject, found)
        if not subject or covered < _COVERED * sum(subject.values()):
            continue
        rivals: list[tuple[Quantity | Reference, str]]
        if isinstance(value, Reference):
            rivals = [
                (r, text[r.start : r.end])
                for r in find_references(text)
                if r.kind == value.kind != "citation"
            ]
        else:
            alike = (q for q in values.quantities[n] if are_comparable(value, q))
            free = (q for q in alike if not any(says_the_same(other, q) for other in stated))
            rivals = [(q, values.quote(Fact(n, q))) for q in free]
        for rival, written in rivals:
            beside = _weight(wanted, stems(f"{_clause(text, rival)} {written}"))
            if _names_another(sentence[: value.start], f"{label} {text}", text[: rival.start]):
                continue
            if beside or (value.kind == rival.kind != "number" and len(rivals) == 1):
                written = (
                    "" if _is_same(value, rival) else written
                )  # the source agrees, so the fault is another
                merits[written] = max(merits.get(written, 0), round(covered + beside, 6))
    best = [written for written, merit in merits.items() if merit == max(merits.values())]
    return best[0] if len(best) == 1 and best[0] and best[0] not in sentence.split() else None


def _names_another(ours: str, source: str, theirs: str) -> bool:
    """Whether the texts before two values each have a name that the other lacks: "Express", "Standard"."""
    own = _names(_CLAUSE_BREAK.split(ours)[-1]) - _names(source)
    return bool(own and _names(_CLAUSE_BREAK.split(theirs)[-1]) - _names(ours))


def _names(text: str) -> set[str]:
    return {stem for stem, weight in _words(text).items() if weight >= _TELLING} | set(
        _PARTICLE.findall(text)
    )


def _is_same(value: Quantity | Reference, rival: Quantity | Reference) -> bool:
    if isinstance(value, Quantity) and isinstance(rival, Quantity):
        return says_the_same(value, rival)
    return value.key == rival.key


def _clause(text: str, value: Quantity | Reference) -> str:
    return f"{_CLAUSE_BREAK.split(text[: value.start])[-1]} {_CLAUSE_BREAK.split(text[value.end :])[0]}"


def _words(text: str) -> dict[str, float]:
    return {stem: weight for stem, weight in stems(text).items() if not stem[0].isdigit()}


def _weight(wanted: dict[str, float], found: dict[str, float]) -> float:
    return sum(weight for stem, weight in wanted.items() if stem in found)
