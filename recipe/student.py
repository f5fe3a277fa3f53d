"""Distil the shipped checker into its student.

python -m recipe.student TRAIN_FOLDER OUT_FOLDER

It takes about 90 minutes on two cores. To use the result, copy it to a `student` folder within the checker's.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

from halluguard.models.checker.loading import load_checker
from halluguard.models.checker.manifest import SHIPPED, Manifest
from halluguard.models.checker.preparing import keep_blueprint
from halluguard.training.data import hold_out
from halluguard.training.drafts import Draft
from halluguard.training.examples import Example, make_examples
from halluguard.training.run import claim_folder, train_checker
from halluguard.training.settings import Settings
from recipe.mixture import labelled, mixture
from recipe.preambles import preamble_drafts
from recipe.train import SECOND_SHIFT, is_written
from recipe.written import DRILLS, production_drafts

BASE = Manifest("cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a", rank=32)
SETTINGS = Settings(epochs=2, learning_rate=1e-3, batch_tokens=3000, checkpoint_steps=300)
HELD_OUT = 0.08
MISSED = 0.005  # of the held-out sentences that the checker flags, the share that its student may clear


def drafts(folder: Path) -> list[Draft]:
    """Real answers as they come, and the checker's own mixture, whose subtle errors teach it when to ask."""
    real = [*labelled(folder, "ragtruth"), *labelled(folder, "ragtruth_more", 900)]
    mixed = [d for d in mixture(folder, 2, SECOND_SHIFT) if not (d.thorough or d.origin == "ragtruth")]
    drills = [replace(draft, shift=SECOND_SHIFT) for draft in production_drafts(DRILLS)]
    return [*real, *mixed, *Random(0).sample(drills, 4000), *preamble_drafts()]


def taught(examples: Sequence[Example]) -> list[Example]:
    """With the checker's judgement. The written answers keep their labels, which are exact."""
    asked = [example.pair for example in examples if not is_written(example.draft)]
    found = dict(zip(asked, load_checker(SHIPPED)(asked), strict=True))
    return [replace(example, taught=found.get(example.pair)) for example in examples]


def with_band(student: Path, held_out: Sequence[Example]) -> Manifest:
    """Its threshold is the risk under which it clears a sentence. It never reaches the one for review."""
    pairs, checker = [example.pair for example in held_out], load_checker(SHIPPED)
    bar, review = checker.manifest.threshold, checker.manifest.review_threshold
    flagged = [pair for pair, found in zip(pairs, checker(pairs), strict=True) if found.risk >= bar]
    band = np.quantile([found.risk for found in load_checker(student)(flagged)], MISSED)
    return replace(Manifest.load(student), threshold=round(min(float(band), review), 3))


def main(folder: Path, out: Path) -> None:
    claim_folder(out)
    learned, held_out = map(make_examples, hold_out(drafts(folder), HELD_OUT))
    train_checker(taught(learned), held_out[::3], BASE, SETTINGS, out)
    keep_blueprint(out)
    with_band(out, held_out).save(out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
