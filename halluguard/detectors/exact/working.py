"""Work out the values of one sentence that the evidence does not give as they stand."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace

from halluguard.detectors.exact.finding import Finding
from halluguard.text.words import stems
from halluguard.values.arithmetic import MOMENTS, Derivation, Operand, Pool, derive
from halluguard.values.compare import MOST_SOURCES, Fact, Span, says_the_same
from halluguard.values.elapsed import derive_elapsed, near_days
from halluguard.values.equations import find_equations
from halluguard.values.lookup import Lookup
from halluguard.values.operands import POOL, Selection, aggregates, conversions, may_yield, table_pools
from halluguard.values.quantity import Quantity
from halluguard.values.scan import find_quantities

_MOST_CALCULATIONS = 12  # tried in one sentence
_RANGE = re.compile(r" ?(?:[-–]|to|and) ?")
# Numbers that only a source's prose gives are combined only where something says that there is a calculation.
_CALCULATING = re.compile(
    r"[%=+]|\b(?:total\w*|\w*together|combined?|sum|all|both|each|per|plus|add\w*|with|includ\w+|comes?|came|"
    r"than|more|less|fewer|\w+er|left|remain\w*|sav\w+|extra|over|under|above|below|short|off|up|down|by|"
    r"differen\w+|gap|averag\w+|mean|would|pay|owe|costs?|much|many|that|an? (?:year|month|week|day))\b",
    re.I,
)
_LOOSEST_RANGE = 2.5  # times the spread of the values that it holds


@dataclass(frozen=True, slots=True)
class Surroundings:
    """What one sentence may have calculated with."""

    spans: Sequence[Span] = ()  # of the evidence that bears on it, best first
    tables: Sequence[Selection] = ()
    earlier: Pool = ()
    other_rows: Container[int] = ()  # the passages that are rows of those tables, and that it does not name


class Working:
    """The calculations for one sentence. `question` is the end of the prompt, and `asked` its numbers."""

    def __init__(
        self, text: str, passages: Sequence[str], around: Surroundings, question: str, asked: Pool
    ) -> None:
        self._text, self._passages, self._around = text, passages, around
        self._question, self._asked = question, asked
        self._near = Lookup([passages[passage][start:end] for passage, start, end in around.spans])
        self._shown = [self._operands_in(number) for number in range(len(around.spans))]

    def settle(self, findings: Sequence[Finding]) -> list[Finding]:
        """The findings again, with the values that the surroundings give or that follow from them."""
        found = list(map(self._seen_nearby, findings))
        settled, premises = self._add_equations(found)
        positions = range(min(len(found), _MOST_CALCULATIONS))
        # Forwards and then back, since "You save €33, paying €187" needs its second value for its first.
        for position in (*positions, *(n for n in reversed(positions[:-1]) if found[n].status != "same")):
            claim = (finding := found[position]).value
            if (
                not isinstance(claim, Quantity)
                or claim.noun == "name"
                or claim.kind in ("ordinal", "version")
            ):
                continue
            if (
                position in settled
                or claim in premises
                or (finding.status == "same" and self._belongs(finding))
            ):
                continue
            others = found[max(0, position - POOL) : position] + found[position + 1 :][:POOL]
            derivation = self._bound(claim, others) or self._derive(claim, others, bool(finding.sources))
            if derivation:
                found[position] = _derived(finding, derivation)
                settled.add(position)
                premises += [operand.quantity for operand in derivation.operands]
        # The count in "2 nights cost $240" is a premise, which the product bears out.
        return [replace(f, decisive=False) if _is_count(f) and f.value in premises else f for f in found]

    def _operands_in(self, number: int) -> list[Operand]:
        (passage, offset, _), values = self._around.spans[number], self._near.values
        return [
            Operand(q, values.quote(Fact(number, q)), ((passage, offset + q.start, offset + q.end),))
            for q in values.quantities[number]
            if passage not in self._around.other_rows and not (q.worded and q.kind == "number" and not q.noun)
        ]

    def _seen_nearby(self, finding: Finding) -> Finding:
        spans, found = self._around.spans, self._near.find(finding.value)
        if not found or finding.kind == "citation":
            return finding
        places = [(spans[n][0], spans[n][1] + start, spans[n][1] + end) for n, start, end in found]
        sources = tuple(dict.fromkeys([*places, *(finding.sources if finding.status == "same" else ())]))
        reason = f"{finding.text}: in the sources"
        return replace(finding, status="same", sources=sources, decisive=False, reason=reason)

    def _belongs(self, finding: Finding) -> bool:
        """Whether a value stands among the sentence's own words in the evidence, and not there by chance."""
        wanted = {stem: weight for stem, weight in stems(self._text).items() if not stem[0].isdigit()}
        for passage, start, end in finding.sources[:5]:
            nearby = stems(self._passages[passage][max(0, start - 200) : end + 200])
            if sum(weight for stem, weight in wanted.items() if stem in nearby) >= sum(wanted.values()) / 3:
                return True
        return False

    def _add_equations(self, findings: list[Finding]) -> tuple[set[int], list[Quantity]]:
        """Returns the places of the results that it settled, and the operands of the true equations."""
        values = [finding.value for finding in findings]
        settled, premises = set(), list[Quantity]()
        for equation in find_equations(
            self._text, [value for value in values if isinstance(value, Quantity)]
        ):
            finding = findings[position := values.index(equation.result)]
            if equation.holds:
                findings[position] = _derived(finding, Derivation(equation.left, ()))
                premises += equation.operands
            elif equation.certain:
                reason = f"{finding.text}: {equation.left} is {round(equation.value, 2):,.12g}"
                findings[position] = replace(
                    finding, status="conflict", sources=(), decisive=True, reason=reason
                )
            else:
                continue
            settled.add(position)
        return settled, premises

    def _bound(self, claim: Quantity, others: Sequence[Finding]) -> Derivation | None:
        """One end of a range that closely holds all the like values nearby: "between 4 and 5 kg"."""
        for other in (f.value for f in others if isinstance(f.value, Quantity) and claim.unit):
            low, high = sorted((claim, other), key=lambda quantity: quantity.start)
            if low.unit != high.unit or not _RANGE.fullmatch(self._text, low.end, high.start):
                continue
            for pools in (self._shown[:1], self._shown):
                alike = [o for pool in pools for o in pool if o.quantity.dimension == claim.dimension]
                amounts = [operand.quantity.amount for operand in alike]
                if len(alike) < 2 or min(amounts) < low.amount or max(amounts) > high.amount:
                    continue
                if high.amount - low.amount <= _LOOSEST_RANGE * (max(amounts) - min(amounts)):
                    return Derivation("a bound of " + ", ".join(o.written for o in alike), tuple(alike))
        return None

    def _derive(self, claim: Quantity, others: Sequence[Finding], in_sources: bool) -> Derivation | None:
        """A number that the sources have, of something else or in another unit, needs a plain formula."""

        def usable(*pools: Pool) -> list[Operand]:
            unique: dict[object, Operand] = {}
            for operand in (o for pool in pools for o in pool if may_yield(claim, o.quantity)):
                if not (in_sources and says_the_same(claim, operand.quantity)):
                    quantity = operand.quantity
                    unique.setdefault(
                        (quantity.amount, quantity.readings, quantity.key and operand.written), operand
                    )
            return list(unique.values())[:POOL]

        around, shown = self._around, self._shown
        here = usable(list(_operands(others)))
        stated = usable(here, self._asked, around.earlier[::-1][:4])
        if claim.kind == "date":
            stated += _days_named(" ".join([self._question, *self._near.values.texts]))
        if claim.kind in (*MOMENTS, "duration"):
            in_time = [here, stated, *(usable(pool, stated) for pool in shown), usable(stated, *shown)]
            if (found := derive_elapsed(claim, in_time)) or claim.kind in MOMENTS:
                return found
        if not (stated or around.tables or _CALCULATING.search(f"{self._text} {self._question}")):
            return None
        periods = conversions(claim, " ".join([self._text, self._question, *self._near.values.texts[:2]]))
        given = usable(here, self._asked)[:3]
        pools = [
            here,
            usable(around.earlier),
            *(usable(p) for table in around.tables for p in table_pools(table)),
        ]
        pools += [usable(here, periods), usable(stated[:7], periods)]
        pools += [*(usable(given, pool, periods) for pool in shown[:4]), usable(stated[:4], *shown)]
        totals = [operand for table in around.tables for operand in aggregates(table, self._text, claim)]
        distinct = {tuple(operand.written for operand in pool): pool for pool in pools}
        return derive(claim, totals, list(distinct.values()), strict=in_sources)


def carried(earlier: Pool, sentence: str, findings: Sequence[Finding]) -> list[Operand]:
    """The operands that the answer so far leaves for its next sentence."""
    fresh = [
        o._replace(stated=False, said_in=(*o.said_in[-3:], sentence))
        for o in _operands(findings)
        if not o.constant
    ]
    return [*earlier, *fresh][-POOL:]


def _derived(finding: Finding, derivation: Derivation) -> Finding:
    operands = derivation.operands
    return replace(
        finding,
        status="derived",
        sources=tuple(dict.fromkeys(span for operand in operands for span in operand.sources))[:MOST_SOURCES],
        decisive=False,
        reason=f"{finding.text}: {derivation.formula}",
        tentative=derivation.tentative,
        said_in=tuple(dict.fromkeys(sentence for operand in operands for sentence in operand.said_in)),
    )


def _days_named(text: str) -> Iterator[Operand]:
    for words, days in near_days(text).items():
        length = "a day" if abs(days) == 1 else f"{abs(days)} days"
        quantity = find_quantities(length)[0]
        yield Operand(quantity, f"{length} ({words})", constant=True, direction=days // abs(days))


def _is_count(finding: Finding) -> bool:
    return finding.kind in ("number", "duration") and finding.status != "conflict"


def _operands(findings: Sequence[Finding]) -> Iterator[Operand]:
    """The verified values, and the counts that only the sentence gives."""
    for f in findings:
        verified = f.status in ("same", "derived", "user")
        if isinstance(f.value, Quantity) and (verified or _is_count(f)):
            sources = f.sources[:1] if f.status == "same" else f.sources if verified else ()
            yield Operand(f.value, f.text, sources, f.said_in, constant=not verified, stated=True)
