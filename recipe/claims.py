"""Refit the one row of the head that says whether a sentence makes a claim. No risk changes.

The drills mark every right option as a claim, also a question or a piece of advice, and so blur that row.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random

import torch
from safetensors.torch import load_file, save
from torch.nn import functional as F

from halluguard.evidence.passages import Evidence
from halluguard.models.checker.manifest import WEIGHTS, Manifest
from halluguard.models.checker.network import Network, pad
from halluguard.models.checker.pair import Mark, PairTokenizer
from halluguard.training.drafts import Draft
from halluguard.training.examples import make_examples
from recipe.preambles import preamble_drafts
from recipe.written import DRILLS, production_drafts

ROW = 3
CLAIM_WEIGHT = 2.0  # a claim that passes for talk goes unchecked, which is the worse mistake
MARGIN = 3.0  # in log odds, for the same reason: only plain talk passes without a source
PULL = 3e-3  # towards the row as it was trained


def _drafts() -> Iterator[Draft]:
    random, written, drills = Random(0), list(production_drafts()), list(production_drafts(DRILLS))
    talk = [draft for draft in (*written, *drills) if draft.has_claim is False]
    claims = [draft for draft in written if draft.has_claim] + [draft for draft in drills if draft.bad]
    for kind in (talk, claims):
        yield from random.sample(kind, 200)
        yield from (replace(d, evidence=Evidence(prompt=d.evidence.prompt)) for d in random.sample(kind, 900))
    yield from preamble_drafts()


def refit(folder: Path) -> None:
    network = Network.load(folder).freeze(dtype=torch.bfloat16)
    tokenize = PairTokenizer(Manifest.load(folder).repository)
    examples = sorted(make_examples(list(_drafts())), key=lambda e: len(e.pair.premise + e.pair.claim))
    means = []
    for start in range(0, len(examples), 32):
        ids, marks = pad([tokenize(example.pair) for example in examples[start : start + 32]])
        inside = (marks >= Mark.CLAIM)[..., None]
        means.append((network(ids, marks).hidden.float() * inside).sum(1) / inside.sum(1))
    states = F.pad(torch.cat(means), (0, 1), value=1)
    labels = torch.tensor([float(bool(example.draft.has_claim)) for example in examples])

    weights = load_file(folder / WEIGHTS)
    trained = torch.cat([weights["head.weight"][ROW], weights["head.bias"][ROW, None]]).float()
    row = trained.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([row], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        fit = F.binary_cross_entropy_with_logits(states @ row, labels, pos_weight=torch.tensor(CLAIM_WEIGHT))
        (total := fit + PULL * (row - trained).square().sum()).backward()
        return total

    optimiser.step(loss)
    weights["head.weight"][ROW], weights["head.bias"][ROW] = row.detach()[:-1], row.detach()[-1] + MARGIN
    (folder / WEIGHTS).write_bytes(save(weights))
