"""Retrain the shipped checker, from the checker of 0.2.0 or any other.

python -m recipe.train TRAIN_FOLDER START_FOLDER OUT_FOLDER

One epoch over the mixture comes first, and is kept in OUT_FOLDER/first. A short second one adds the drills.
"""

import sys
import zlib
from pathlib import Path

from halluguard.models.checker.manifest import MANIFEST
from halluguard.training.data import hold_out
from halluguard.training.examples import make_examples
from halluguard.training.run import claim_folder, train_checker
from halluguard.training.settings import Settings
from recipe.mixture import mixture
from recipe.written import DRILLS, production_drafts

HELD_OUT = 0.06  # of the sources and trades
REHEARSED = 11  # one source in so many is read again beside the drills, or they would undo the first epoch


def main(folder: Path, start: Path, out: Path) -> None:
    claim_folder(out)
    learned, held_out = hold_out(mixture(folder), HELD_OUT)
    tests, first = make_examples(held_out), out / "first"
    if not (first / MANIFEST).exists():
        claim_folder(first)
        train_checker(make_examples(learned), tests, start, Settings(learning_rate=4e-4), first)
    again = make_examples([draft for draft in learned if zlib.crc32(draft.group.encode()) % REHEARSED == 0])
    drills = make_examples(list(production_drafts(DRILLS)))
    train_checker(again + drills, tests[::2], first, Settings(learning_rate=2.5e-4, batch_tokens=1500), out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
