"""The Focus paper's five measures on WikiBio GPT-3, and its ablation. Always closed-book, as in the paper."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from halluguard.detectors.focus import Focus
from halluguard.detectors.focus.method import Method
from halluguard.errors import InputError
from halluguard.evidence.passages import Evidence
from halluguard.rows import Row
from halluguard.text.sentence import Sentence

SEVERITIES = {"accurate": 0.0, "minor_inaccurate": 0.5, "major_inaccurate": 1.0}
EARLY, LATE = 2, 5  # sentences before the third, and from the sixth on

_PLAIN = Method(keywords=False, tags=False, candidates=False, idf=False, propagation=False)
ABLATION = {
    "all tokens": _PLAIN,
    "+ keywords": replace(_PLAIN, keywords=True),
    "+ propagation": replace(_PLAIN, keywords=True, propagation=True),
    "+ types": Method(idf=False),
    "+ IDF (the paper's)": Method(),
    "levelled (the guard's)": Method(levelled=True),
}


@dataclass(frozen=True, slots=True)
class Measures:
    """Each is a share or a correlation, and None where the labels do not allow it."""

    nonfact: float | None  # AUC-PR for sentences with any error
    nonfact_star: float | None  # for major errors, in passages that are not wholly made up
    factual: float | None  # for accurate sentences
    pearson: float | None  # between passages' scores and their mean severity
    spearman: float | None
    early_flagged: float | None = None  # accurate sentences early in a passage that score over the median
    late_flagged: float | None = None  # the same, late in it


@dataclass(frozen=True, slots=True)
class WikiBio:
    proxy: str
    propagation: bool  # False where the proxy gives no attention, so that no row has it
    passages: int
    sentences: int
    rows: dict[str, Measures]  # chance, position alone, and each step of the ablation

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def has_severities(row: Row) -> bool:
    return bool(row.sentences) and all(s.severity in SEVERITIES for s in row.sentences or ())


def evaluate_wikibio(focus: Focus, rows: Iterable[Row]) -> WikiBio:
    """Two passes over each passage, one with tags and one without, give every row of the ablation."""
    from halluguard.detectors.focus.paper import score_answer

    labels, found = [], []
    for row in rows:
        if not has_severities(row):
            raise InputError(f"{row.where}: Give each sentence a `severity`, one of {', '.join(SEVERITIES)}.")
        labels.append([SEVERITIES[sentence.severity] for sentence in row.sentences or ()])
        closed_book = Evidence(prompt=row.prompt)
        found.append(
            score_answer(focus.proxy, closed_book, sentences_of(row), [*ABLATION.values()], focus.corpus)
        )
    if not labels:
        raise InputError("There are no rows to measure. Give at least one labelled answer.")
    table = {
        "chance": _chance(labels),
        "position alone": measure(labels, [range(len(own)) for own in labels], list(map(len, labels))),
    }
    for name, answers in zip(ABLATION, zip(*found, strict=True), strict=True):
        sentences = [[sentence.score or 0 for sentence in answer.sentences] for answer in answers]
        table[name] = measure(labels, sentences, [answer.score or 0 for answer in answers])
    return WikiBio(focus.proxy.name, focus.proxy.gives_attention, len(labels), sum(map(len, labels)), table)


def sentences_of(row: Row) -> list[Sentence]:
    """As the data's publishers split them."""
    found, end = [], 0
    for labelled in row.sentences or ():
        start = row.response.find(labelled.text, end)
        end = start + len(labelled.text)
        found.append(Sentence(start, end, labelled.text))
    return found


def measure(
    labels: Sequence[Sequence[float]], sentences: Sequence[Sequence[float]], passages: Sequence[float]
) -> Measures:
    """From each passage's severities, its sentences' scores, and its own score."""
    severity, score, starred = np.concatenate(labels), np.concatenate(sentences), _starred(labels)
    means = np.array([np.mean(own) for own in labels])
    position = np.concatenate([np.arange(len(own)) for own in labels])
    flagged, accurate = score > np.median(score), severity == 0
    return Measures(
        _auc_pr(~accurate, score),
        _auc_pr(severity[starred] == 1, score[starred]),
        _auc_pr(accurate, -score),
        _correlation(np.array(passages), means),
        _correlation(_ranks(np.array(passages)), _ranks(means)),
        _share(flagged[accurate & (position < EARLY)]),
        _share(flagged[accurate & (position >= LATE)]),
    )


def _chance(labels: Sequence[Sequence[float]]) -> Measures:
    severity = np.concatenate(labels)
    return Measures(
        _share(severity > 0), _share(severity[_starred(labels)] == 1), _share(severity == 0), 0, 0
    )


def _starred(labels: Sequence[Sequence[float]]) -> np.ndarray:
    return np.repeat([min(own) < 1 for own in labels], list(map(len, labels)))


def _auc_pr(positive: np.ndarray, score: np.ndarray) -> float | None:
    """By the trapezoid rule, as the published figures are."""
    if positive.all() or not positive.any():
        return None
    _, rank = np.unique(-score, return_inverse=True)
    hits, flagged = np.bincount(rank, positive).cumsum(), np.bincount(rank).cumsum()
    precision = np.r_[1, hits / flagged]
    return float(np.diff(hits, prepend=0) / hits[-1] @ (precision[1:] + precision[:-1]) / 2)


def _correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else None


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ties share their mean rank."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[group]


def _share(marks: np.ndarray) -> float | None:
    return float(marks.mean()) if len(marks) else None
