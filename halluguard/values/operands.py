"""Choose the few values of the evidence that a sentence may have calculated with."""

import re
from collections import Counter, defaultdict
from functools import cached_property
from heapq import nlargest
from itertools import islice

from halluguard.values.arithmetic import MOMENTS, Operand
from halluguard.values.compare import Fact, Values
from halluguard.values.quantity import Quantity

POOL = 6  # values in one pool
_COMMON = 200  # a word beside more values than this tells nothing about any
_REACH = 60  # characters either side of a value that say what it is about
_STEM = re.compile(r"\b[a-z]{3,5}")


def _stems(text: str) -> set[str]:
    return {stem.rstrip("s") for stem in _STEM.findall(text.lower())}


def _may_yield(claim: Quantity, fact: Quantity) -> bool:
    if fact.kind in ("ordinal", "version") or (fact.kind == "number" and not (fact.noun or fact.key)):
        return False
    if claim.kind == "duration" or claim.kind in MOMENTS:
        return fact.kind in ("duration", *MOMENTS) or (fact.kind == "number" and not fact.noun)
    if fact.kind in MOMENTS:
        return False
    if fact.kind == "number" and claim.unit and claim.kind != "percent":
        return bool(fact.key)
    return "percent" in (claim.kind, fact.kind) or fact.dimension == claim.dimension


class Operands:
    """Ranks values by the words they share with a sentence, so that unrelated passages supply none."""

    def __init__(self, values: Values) -> None:
        self._values = values

    @cached_property
    def _facts(self) -> list[Fact]:
        return [Fact(i, quantity) for i, found in enumerate(self._values.quantities) for quantity in found]

    @cached_property
    def _near(self) -> dict[str, list[int]]:
        near = defaultdict(list)
        for number, (passage, quantity) in enumerate(self._facts):
            around = self._values.texts[passage][max(0, quantity.start - _REACH) : quantity.end + _REACH]
            for stem in _stems(around):
                near[stem].append(number)
        return near

    def pools(self, claim: Quantity, wording: str) -> list[list[Operand]]:
        """The values that bear most on `wording`, then the neighbours of the best two."""
        scores = Counter(dict.fromkeys(range(min(len(self._facts), _COMMON)), 0))
        for stem in _stems(wording):
            if len(numbers := self._near.get(stem, ())) <= _COMMON:
                scores.update(dict.fromkeys(numbers, _COMMON // max(1, len(numbers))))
        best = nlargest(POOL, (n for n in sorted(scores) if self._fits(claim, n)), key=scores.__getitem__)
        pools = dict.fromkeys(
            [tuple(sorted(best)), *(self._neighbours(claim, number) for number in best[:2])]
        )
        return [[self._operand(self._facts[number]) for number in pool] for pool in pools if pool]

    def _fits(self, claim: Quantity, number: int) -> bool:
        return _may_yield(claim, self._facts[number].quantity)

    def _neighbours(self, claim: Quantity, centre: int) -> tuple[int, ...]:
        around = range(max(0, centre - 4 * POOL), min(len(self._facts), centre + 4 * POOL))
        nearest = (
            number
            for number in sorted(around, key=lambda number: abs(number - centre))
            if self._facts[number].passage == self._facts[centre].passage and self._fits(claim, number)
        )
        return tuple(sorted(islice(nearest, POOL + 2)))

    def _operand(self, fact: Fact) -> Operand:
        return Operand(fact.quantity, self._values.quote(fact), (fact.span,))
