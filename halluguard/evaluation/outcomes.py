"""Labels and verdicts, lined up as arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from halluguard.errors import InputError
from halluguard.report import Report, Verdict
from halluguard.rows import Row

Pair = tuple[Row, Report]


def pair_up(rows: Iterable[Row], reports: Iterable[Report]) -> list[Pair]:
    """Match each row to its report, refusing what would give figures that mean nothing."""
    rows, reports = list(rows), list(reports)
    if not rows:
        raise InputError("There are no rows to measure. Give at least one labelled answer.")
    if len(rows) != len(reports):
        raise InputError(
            f"There are {len(rows)} rows and {len(reports)} reports. Give one report for each row."
        )
    for row, report in zip(rows, reports, strict=True):
        if any(row.response[s.start : s.end] != s.text for s in report.sentences):
            raise InputError(
                f"{row.where}: The report is of another answer. Give reports in the rows' order."
            )
    return list(zip(rows, reports, strict=True))


def risk_of(verdict: Verdict) -> float:
    """The detector's risk, whatever a reviewer said. A sentence with none has 0 if it passed, or else 1."""
    if verdict.risk is None or verdict.status == "unchecked":
        return float(not verdict.ok)
    return 0.0 if verdict.status == "no_claim" and not verdict.reviewed else verdict.risk


def is_lost(verdict: Verdict) -> bool:
    """Whether the sentence is held back, on its own account or with another."""
    return not verdict.ok or verdict.action != "keep"


def sentence_labels(pairs: Sequence[Pair]) -> list[tuple[int, Verdict, bool]]:
    """The answer's index, the verdict and the label of each sentence that has one.

    An answer labelled good has only good sentences. These count only if every bad answer has spans: else
    the sample would hold the good answers without the bad ones.
    """
    located = all(row.spans is not None for row, _ in pairs if row.label)
    return [
        (index, verdict, bool(row.is_bad(verdict.start, verdict.end)))
        for index, (row, report) in enumerate(pairs)
        if row.spans is not None or (located and row.label == 0)
        for verdict in report.sentences
    ]


@dataclass(frozen=True, slots=True)
class Outcomes:
    """One entry for each labelled sentence, or for each labelled answer."""

    answers: np.ndarray  # the index of the answer that it belongs to
    bad: np.ndarray
    risk: np.ndarray
    flagged: np.ndarray  # or unchecked
    lost: np.ndarray  # flagged, or dropped with another

    @classmethod
    def of_sentences(cls, pairs: Sequence[Pair]) -> Self:
        return cls._of([(i, bad, risk_of(s), not s.ok, is_lost(s)) for i, s, bad in sentence_labels(pairs)])

    @classmethod
    def of_answers(cls, pairs: Sequence[Pair]) -> Self:
        return cls._of(
            [
                (
                    index,
                    bool(row.label),
                    max(map(risk_of, report.sentences), default=float(not report.ok)),
                    not report.ok,
                    not report.ok or any(map(is_lost, report.sentences)),
                )
                for index, (row, report) in enumerate(pairs)
                if row.label is not None
            ]
        )

    @classmethod
    def _of(cls, entries: list[tuple[int, bool, float, bool, bool]]) -> Self:
        kinds = (int, bool, float, bool, bool)
        return cls(*(np.array([entry[i] for entry in entries], dtype=kind) for i, kind in enumerate(kinds)))
