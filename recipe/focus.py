"""Refit the head that the Focus detector uses with evidence.

python -m recipe.focus TRAIN_FOLDER WORK_FOLDER

The proxy's signals are kept in WORK_FOLDER, so a run can be resumed, and fitting again takes a minute.
"""

import pickle
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import save_file
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from halluguard.detectors.focus import HEAD, HEAD_FORMAT, Focus
from halluguard.detectors.focus.head import FAULT, Head
from halluguard.detectors.focus.signals import features, reader
from halluguard.detectors.support.briefing import PairBuilder
from halluguard.engine.drivers import run_steps
from halluguard.files import atomic
from halluguard.models.embedder import embedder
from halluguard.rows import Row, read_rows
from halluguard.text.smalltalk import makes_no_claim
from halluguard.training.drafts import Draft, drafts_from
from recipe.written import DRILLS, PRODUCTION, example_drafts, expand, production_answers

SOURCES = {"ragtruth": 187, "drills": 200, "production": 26, "examples": 160}
WRITTEN = "written"  # the model-written answers, with their short swaps, count as one more task
AXES, WIDTH = 128, 64
STEPS, BATCH, RATE, DECAY, DROPOUT = 700, 64, 2e-3, 0.3, 0.3
BAD_SHARE = 0.35  # of a batch, in every task, so that the head gains nothing by telling the tasks apart
FOLDS = 5
GOOD_FLAGGED, GOOD_REVIEWED = 0.05, 0.3  # of held-out good sentences, in the task that has most

Source = tuple[str, list[list[Draft]]]  # a task, and the drafts of each answer


class Example(NamedTuple):
    task: str
    bad: bool
    at_fault: bool  # by a decisive exact check
    plain: np.ndarray
    hidden: np.ndarray
    wrong: np.ndarray  # for each token


def ragtruth(folder: Path) -> dict[str, Source]:
    found: dict[str, Source] = {}
    for row in read_rows(folder / "ragtruth.jsonl.gz"):
        if isinstance(row, Row):
            found.setdefault(row.group, (row.task, []))[1].append(list(drafts_from([row])))
    return found


def written(folder: Path) -> dict[str, Source]:
    found: dict[str, Source] = defaultdict(lambda: (WRITTEN, []))
    for marked, evidence, trade, kind in production_answers(folder):
        block = f"{trade}{_shuffled(evidence.passages[0].text if evidence.passages else '')}"
        found[block][1].append(list(expand(marked, evidence, trade, kind)))
    return found


def examples(folder: Path, work: Path) -> Iterator[tuple[int, Example]]:
    """Each with its source's fold."""
    sets = {
        "ragtruth": ragtruth(folder),
        **{path.name: written(path) for path in (DRILLS, PRODUCTION)},
        "examples": {key: (WRITTEN, [[*own]]) for key, own in groupby(example_drafts(), lambda d: d.group)},
    }
    for name, sources in sets.items():
        for number, key in enumerate(sorted(sources, key=_shuffled)[: SOURCES[name]]):
            if not (path := work / f"{name}-{number}.pickle").exists():
                with atomic(path) as draft:
                    draft.write_bytes(pickle.dumps(list(map(tuple, _read(*sources[key])))))
            yield from ((number % FOLDS, Example(*each)) for each in pickle.loads(path.read_bytes()))


def _read(task: str, answers: list[list[Draft]]) -> Iterator[Example]:
    """Each other wording of a sentence is read where the first one stands."""
    readers = []  # while they live, the proxy keeps the evidence that they share
    for drafts in (drafts for drafts in answers if drafts and not drafts[0].evidence.blank):
        evidence = drafts[0].evidence
        builder = PairBuilder(evidence, embedder())
        readers.append(reading := reader(Focus().proxy, builder.index, evidence.prompt))
        for _, wordings in groupby(sorted(drafts, key=_place), _place):
            first, *others = wordings
            for draft in (*others, first):
                (signals,), brief = run_steps(reading.read([draft.sentence])), builder.brief(draft.sentence)
                if signals and not makes_no_claim(draft.sentence, evidence.prompt):
                    tokens, plain, hidden = features(signals, brief)
                    spans = (signals.encoded.spans[token] for token in tokens)
                    wrong = [any(a < end and start < b for a, b in draft.spans or ()) for start, end in spans]
                    at_fault = any(finding.decisive for finding in brief.findings)
                    yield Example(
                        task, draft.bad, at_fault, plain.astype("f2"), hidden.astype("f2"), np.array(wrong)
                    )
            reading.accept(first.sentence)


def standardisation(sample: Sequence[Example]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A head's centre, scale, origin and axes. The labels play no part in them."""
    plain = torch.from_numpy(np.concatenate([each.plain for each in sample])).float()
    hidden = torch.from_numpy(np.concatenate([each.hidden[:, 1] for each in sample])).float()
    variances, axes = torch.linalg.eigh(torch.corrcoef(hidden.T))
    axes = (axes / variances.sqrt())[:, -AXES:] / hidden.std(0)[:, None]
    return plain.mean(0), plain.std(0) + 0.02, hidden.mean(0), axes.contiguous()


def fit(head: Head, found: Sequence[Example], rows: Sequence[Tensor], learned: np.ndarray) -> Head:
    kinds = np.unique([f"{each.task} {each.bad}" for each in found], return_inverse=True)[1]
    chances = (
        [BAD_SHARE if each.bad else 1 - BAD_SHARE for each in found]
        * learned
        / np.bincount(kinds, learned)[kinds]
    )
    with torch.no_grad():  # few tokens are wrong, and a sentence is as bad as they are many
        head.token.bias[0], head.sentence.weight[0, -1] = -2, 1
    optimiser = torch.optim.AdamW(head.parameters(), RATE, weight_decay=DECAY)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS, pct_start=0.1)
    for batch in np.random.default_rng(0).choice(len(found), (STEPS, BATCH), p=chances / chances.sum()):
        # A sentence's tokens lose the same inputs, or they would make up for each other.
        kept = torch.dropout(torch.ones(BATCH, head.layer.in_features), DROPOUT, train=True)
        sentences, tokens = _odds(head, [rows[n] * mask for n, mask in zip(batch, kept, strict=True)])
        wrong = torch.from_numpy(np.concatenate([found[n].wrong for n in batch])).float()
        loss = cross_entropy(sentences, torch.tensor([float(found[n].bad) for n in batch]))
        optimiser.zero_grad()
        (loss + cross_entropy(tokens, wrong)).backward()
        optimiser.step()
        schedule.step()
    return head.requires_grad_(False)


def main(folder: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    folds, found = zip(*examples(folder, work), strict=True)
    fold, (task, bad, at_fault) = (
        np.array(folds),
        map(np.array, zip(*(each[:3] for each in found), strict=True)),
    )
    standards = standardisation(found[::8])
    head = Head(*standards, WIDTH)
    rows = [head.standardised(torch.from_numpy(each.plain), torch.from_numpy(each.hidden)) for each in found]

    odds = np.zeros(len(found))
    for tested in (fold == number for number in range(FOLDS)):
        fitted = fit(Head(*standards, WIDTH), found, rows, ~tested)
        odds[tested] = _odds(fitted, [rows[n] for n in np.flatnonzero(tested)])[0]
    natural = (task != WRITTEN) & ~at_fault  # a written answer has far more errors than a real one
    platt = LogisticRegression(C=100).fit(odds[natural, None], bad[natural])
    slope, shift = platt.coef_[0, 0], platt.intercept_[0]
    risk = 1 / (1 + np.exp(-slope * odds - shift - FAULT * at_fault))
    threshold, review_from = (
        round(max(np.quantile(risk[(task == name) & ~bad], 1 - share) for name in {*task} - {WRITTEN}), 2)
        for share in (GOOD_FLAGGED, GOOD_REVIEWED)
    )
    print(f"threshold {threshold}, reviewed from {review_from}")
    for name in sorted({*task}):
        own = task == name
        caught, lost = (np.mean(risk[own & kind] >= threshold) for kind in (bad, ~bad))
        auroc = roc_auc_score(bad[own], risk[own])
        print(f"{name}, held out: AUROC {auroc:.1%}, caught {caught:.0%}, lost {lost:.1%}")

    fit(head, found, rows, fold >= 0)
    head.sentence.weight *= slope
    head.sentence.bias.mul_(slope).add_(shift)
    settings = {"format": HEAD_FORMAT, "threshold": threshold, "review_from": review_from}
    save_file(head.half().state_dict(), HEAD, {name: str(value) for name, value in settings.items()})


def _odds(head: Head, sentences: list[Tensor]) -> tuple[Tensor, Tensor]:
    return head(torch.cat(sentences), torch.tensor(list(map(len, sentences))))


def _place(draft: Draft) -> int:
    return draft.sentence.start


def _shuffled(name: str) -> int:
    return zlib.crc32(name.encode())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
