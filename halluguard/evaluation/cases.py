"""User cases: answers with quotes that must be withheld, and quotes that must be shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from halluguard.evaluation.outcomes import Pair, is_lost
from halluguard.evaluation.resampling import Bootstrap, Estimate
from halluguard.report import Report, Verdict
from halluguard.rows import Row
from halluguard.text.split.markdown import TAG


@dataclass(frozen=True, slots=True)
class CaseFigures:
    """How a set of user cases went."""

    cases: int
    must_flag: int
    must_keep: int
    caught: Estimate | None
    kept: Estimate | None
    failed: tuple[str | int, ...]  # the ids of cases with a quote on the wrong side


def measure_cases(pairs: Sequence[Pair]) -> CaseFigures:
    """Measure cases, resampling them whole."""
    caught = [[_caught(quote, row, report) for quote in row.must_flag] for row, report in pairs]
    kept = [[_kept(quote, row, report) for quote in row.must_keep] for row, report in pairs]
    bootstrap = Bootstrap([row.group for row, _ in pairs])

    def share(hits: list[list[bool]]) -> Estimate | None:
        answers = np.repeat(np.arange(len(hits)), [len(case) for case in hits])
        return bootstrap.share(np.array([hit for case in hits for hit in case], dtype=bool), answers)

    return CaseFigures(
        cases=len(pairs),
        must_flag=sum(map(len, caught)),
        must_keep=sum(map(len, kept)),
        caught=share(caught),
        kept=share(kept),
        failed=tuple(row.id for (row, _), a, b in zip(pairs, caught, kept, strict=True) if not all(a + b)),
    )


def _caught(quote: str, row: Row, report: Report) -> bool:
    """Whether it is withheld, for any cause. A quote that occurs twice must be withheld twice."""
    return quote not in report.text or all(any(map(is_lost, under)) for under in _places(quote, row, report))


def _kept(quote: str, row: Row, report: Report) -> bool:
    """A tag outlives the sentence that it stood in."""
    stands = (not any(map(is_lost, under)) for under in _places(quote, row, report))
    return quote in report.text and (any(stands) or TAG.fullmatch(quote) is not None)


def _places(quote: str, row: Row, report: Report) -> Iterator[list[Verdict]]:
    """The sentences that each occurrence of the quote overlaps."""
    end = 0
    while (start := row.response.find(quote, end)) >= 0:
        end = start + max(len(quote), 1)
        yield [s for s in report.sentences if s.start < end and start < s.end]
