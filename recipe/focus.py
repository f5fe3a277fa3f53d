"""Refit the mix that the Focus detector uses with evidence.

python -m recipe.focus TRAIN_FOLDER WORK_FOLDER

The proxy's signals are kept in WORK_FOLDER, so a run can be resumed, and fitting again takes seconds.
"""

import json
import random
import sys
import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from halluguard.detectors.focus import MIX, MIX_FORMAT, Focus
from halluguard.detectors.focus import mix as focus_mix
from halluguard.evaluation.wikibio import EARLY, LATE
from halluguard.evidence.passages import Evidence
from halluguard.files import atomic
from halluguard.models.checker.loading import sigmoid
from halluguard.rows import Row, read_rows
from halluguard.text.sentence import Sentence
from halluguard.text.smalltalk import makes_no_claim
from halluguard.text.split.splitter import split
from recipe.written import example_drafts

SOURCES = 48  # of RAGTruth
GOOD_ONE_IN = 3  # correct answers teach least, so one stands for this many
WRITTEN = 240  # model-written answers, whose evidence is far shorter than RAGTruth's
WRITTEN_SHARE = 0.3  # of the weight in the fit
PENALTY = 0.006  # scikit-learn's C, on standardised signals
CONTRAST_SCALE = 5  # the three contrasts are penalised less than the 270 heads
GOOD_FLAGGED = 0.1  # the share of held-out good sentences that the threshold flags


class Answer(NamedTuple):
    evidence: Evidence
    sentences: list[Sentence]
    bad: list[bool]
    weight: float = 1


def ragtruth(folder: Path) -> Iterator[tuple[str, list[Answer]]]:
    rows = [row for row in read_rows(folder / "ragtruth.jsonl.gz") if isinstance(row, Row)]
    for group in sorted({row.group for row in rows}, key=_shuffled)[:SOURCES]:
        answers = []
        for row in rows:
            if row.group == group and (row.label or _shuffled(str(row.id)) % GOOD_ONE_IN == 0):
                sentences = [sentence for sentence in split(row.response) if _is_scored(sentence, row.prompt)]
                bad = [bool(row.is_bad(sentence.start, sentence.end)) for sentence in sentences]
                answers.append(Answer(row.evidence, sentences, bad, 1 if row.label else GOOD_ONE_IN))
        yield group, answers


def written() -> Iterator[tuple[str, list[Answer]]]:
    """One answer for each example, with each sentence drawn from its right and wrong wordings."""
    groups = {group: list(drafts) for group, drafts in groupby(example_drafts(), lambda draft: draft.group)}
    for group in sorted(groups, key=_shuffled)[:WRITTEN]:
        evidence, draw = groups[group][0].evidence, random.Random(group)
        drafts = [draft for draft in groups[group] if _is_scored(draft.sentence, evidence.prompt)]
        starts = sorted({draft.sentence.start for draft in drafts})
        chosen = [draw.choice([draft for draft in drafts if draft.sentence.start == at]) for at in starts]
        answer = Answer(evidence, [draft.sentence for draft in chosen], [draft.bad for draft in chosen])
        yield f"written-{group.replace(':', '-')}", [] if evidence.blank else [answer]


def table(groups: Iterator[tuple[str, list[Answer]]], work: Path) -> np.ndarray:
    """A row for each sentence: its source's number, its place in the answer, label, weight and signals."""
    rows = []
    for group, answers in groups:
        if not (path := work / f"{group}.json").exists():
            with atomic(path) as draft:
                draft.write_text(json.dumps(list(_read(answers))))
        places = (place for answer in answers for place in range(len(answer.sentences)))
        for place, row in zip(places, json.loads(path.read_text()), strict=True):
            rows.append([_shuffled(group), place, *row])
    return np.array(rows)


def _read(answers: list[Answer]) -> Iterator[list[float]]:
    readers = [focus_mix.reader(Focus().proxy, answer.evidence) for answer in answers]  # they share a prefix
    for reader, answer in zip(readers, answers, strict=True):
        for signals, bad in zip(reader.read_all(answer.sentences), answer.bad, strict=True):
            assert signals, "a sentence with a claim has something to read"
            yield [float(bad), answer.weight, *signals.values.tolist()]


def fit(columns: np.ndarray, bad: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, float]:
    """The last column is lateness. Its weight is what keeps the risk of good sentences level."""
    signals, lateness = columns[:, :-1], columns[:, -1]
    mean, scale = signals.mean(0), signals.std(0) + 1e-3
    scale[: focus_mix.CONTRASTS] /= CONTRAST_SCALE
    model = LogisticRegression(C=PENALTY, max_iter=1000).fit((signals - mean) / scale, bad, weight)
    weights = model.coef_[0] / scale
    drift, _ = np.polyfit(lateness[~bad], signals[~bad] @ weights, 1, w=np.sqrt(weight[~bad]))
    return np.append(weights, -drift), model.intercept_[0] - weights @ mean


def main(folder: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    real, made = table(ragtruth(folder), work), table(written(), work)
    both = np.concatenate([real, made])
    source, place, bad, weight = both[:, 0], both[:, 1], both[:, 2] == 1, both[:, 3]
    signals = np.column_stack([both[:, 4:], focus_mix.lateness(place)])
    is_real = np.arange(len(both)) < len(real)
    # A third of the written sentences are bad. Left so, they would teach that short evidence means a fault.
    for label in (bad, ~bad):
        total = weight[is_real & label].sum() * WRITTEN_SHARE / (1 - WRITTEN_SHARE)
        weight[~is_real & label] = total / np.sum(~is_real & label)

    held_out = np.zeros(len(both))
    for learned, tested in GroupKFold(8).split(signals, bad, source):
        weights, intercept = fit(signals[learned], bad[learned], weight[learned])
        held_out[tested] = signals[tested] @ weights + intercept
    platt = LogisticRegression(C=100).fit(held_out[:, None], bad, weight)
    slope, shift = platt.coef_[0, 0], platt.intercept_[0]
    risk = sigmoid(slope * held_out + shift)
    cut = np.quantile(risk[~bad], 1 - GOOD_FLAGGED, weights=weight[~bad], method="inverted_cdf")
    threshold = round(float(cut), 2)
    for name, part in {
        "RAGTruth": is_real,
        "  early": is_real & (place < EARLY),
        "  late": is_real & (place >= LATE),
        "written": ~is_real,
    }.items():
        caught, lost = (np.average(risk >= threshold, weights=weight * (part & kind)) for kind in (bad, ~bad))
        auroc = roc_auc_score(bad[part], risk[part], sample_weight=weight[part])
        print(f"{name}, {part.sum()} held out: AUROC {auroc:.1%}, caught {caught:.0%}, lost {lost:.0%}")

    weights, intercept = fit(signals, bad, weight)
    mix = {
        "format": MIX_FORMAT,
        "threshold": threshold,
        "intercept": round(slope * intercept + shift, 4),
        "weights": (slope * weights).round(4).tolist(),
    }
    MIX.write_text(json.dumps(mix) + "\n")


def _is_scored(sentence: Sentence, prompt: str) -> bool:
    return sentence.kind != "verbatim" and not makes_no_claim(sentence, prompt)


def _shuffled(name: str) -> int:
    return zlib.crc32(name.encode())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
