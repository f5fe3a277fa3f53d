"""Retrain the shipped checker, from the checker of 0.2.0 or any other.

python -m recipe.train TRAIN_FOLDER START_FOLDER OUT_FOLDER

The first epoch is kept in OUT_FOLDER/first. The second reads another sample of the mixture, with the drills.
"""

import sys
from dataclasses import replace
from math import log
from pathlib import Path
from random import Random

from halluguard.models.checker.manifest import MANIFEST
from halluguard.training.data import hold_out
from halluguard.training.drafts import Draft
from halluguard.training.examples import make_examples
from halluguard.training.run import claim_folder, train_checker
from halluguard.training.settings import Settings
from recipe.mixture import agent_replies, mixture
from recipe.written import DRILLS, production_drafts

HELD_OUT = 0.06  # of the sources and trades
FIRST_SHIFT, SECOND_SHIFT = (
    log(2.5),
    log(1.5),
)  # written answers have more wrong options than real ones errors


def second_epoch(folder: Path) -> list[Draft]:
    drills = [replace(draft, shift=SECOND_SHIFT) for draft in production_drafts(DRILLS)]
    replies = list(agent_replies(folder, random := Random(2)))
    return [*mixture(folder, 1, SECOND_SHIFT), *random.sample(replies, min(len(replies), 700)), *drills]


def epoch(drafts: list[Draft], start: Path, out: Path) -> None:
    claim_folder(out)
    learned, held_out = map(make_examples, hold_out(drafts, HELD_OUT))
    train_checker(learned, held_out, start, Settings(learning_rate=4e-4), out)


def main(folder: Path, start: Path, out: Path) -> None:
    if not (out / "first" / MANIFEST).exists():
        epoch(mixture(folder, 0, FIRST_SHIFT), start, out / "first")
    epoch(second_epoch(folder), out / "first", out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
