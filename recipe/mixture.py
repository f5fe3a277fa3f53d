"""What the shipped checker learns from, and in what amounts."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from halluguard.evaluation.distractors import Distractors
from halluguard.text.smalltalk import makes_no_claim
from halluguard.training.data import read_training_rows
from halluguard.training.drafts import Draft, drafts_from
from halluguard.training.synthetic import edited, from_document
from recipe.written import written_drafts

# The most sentences of each class to take. BEGIN counts small talk as wrong, ExpertQA's labels are noisy and
# HaluEval's give themselves away by style, so those sets lend only their documents or nothing.
QUOTAS = {"summedits": 1400, "wice": 250, "fm2": 1300, "cg2c": 1000, "factcheck_gpt": 800}
DOCUMENTS = ("ragtruth", "summedits", "fm2")
OVERSAMPLING = 3  # of RAGTruth's bad sentences, which are 8% of it


def labelled(folder: Path) -> dict[str, list[Draft]]:
    """The distinct sentences of each data set that would reach the checker."""
    sets = {"written": list(written_drafts())}
    for name in ("ragtruth", *QUOTAS):
        rows = read_training_rows([next(folder.glob(f"{name}.jsonl*"), folder / f"{name}.jsonl")])
        drafts = {(d.sentence.text, d.evidence.passages[0].text): d for d in drafts_from(rows)}.values()
        sets[name] = [d for d in drafts if not makes_no_claim(d.sentence, d.evidence.prompt)]
    return sets


def mixture(sets: dict[str, list[Draft]], seed: int = 0) -> list[Draft]:
    """All the drafts of one epoch."""
    random = Random(seed)
    drafts = list(sets["written"])
    for name, quota in QUOTAS.items():
        drafts += balanced(sets[name], quota)
    for draft in sets["ragtruth"]:
        drafts += [replace(draft, shift=math.log(OVERSAMPLING))] * (OVERSAMPLING if draft.bad else 1)

    sources = {draft.group: draft.evidence for name in DOCUMENTS for draft in sets[name]}
    invented = [d for group, evidence in sources.items() for d in from_document(evidence, group, random)]
    good = [d for d in drafts + invented if not d.bad and d.has_claim and not d.origin.startswith("written")]
    synthetic = at_most([*invented, *edited(random.sample(good, 6000), random)], 300, random)
    return _distracted(drafts + synthetic, random)


def balanced(drafts: Sequence[Draft], quota: int) -> list[Draft]:
    """Up to `quota` of each class, chosen by a hash, so that a change elsewhere hardly moves the choice."""
    shuffled = sorted(
        drafts, key=lambda d: zlib.crc32(f"{d.sentence.text}{d.evidence.passages[0].text}".encode())
    )
    return [d for bad in (False, True) for d in [d for d in shuffled if d.bad is bad][:quota]]


def at_most(drafts: Iterable[Draft], quota: int, random: Random) -> list[Draft]:
    """Keep any one kind of edit from dominating."""
    kinds = defaultdict(list)
    for draft in drafts:
        kinds[draft.origin].append(draft)
    return [draft for kind in kinds.values() for draft in random.sample(kind, min(quota, len(kind)))]


def _distracted(drafts: Sequence[Draft], random: Random) -> list[Draft]:
    """Give one source in five some passages of other sources that share its answers' words."""
    pool = Distractors((d.group, passage) for d in drafts for passage in d.evidence.passages)
    answers = defaultdict(list)
    for draft in drafts:
        answers[draft.group].append(draft.sentence.text)
    extra = {
        group: pool.nearest(" ".join(texts[:12]), group, 3)
        for group, texts in answers.items()
        if random.random() < 0.2
    }
    return [
        replace(d, evidence=replace(d.evidence, passages=d.evidence.passages + extra[d.group]))
        if d.group in extra
        else d
        for d in drafts
    ]
