"""Retrain the shipped checker, from the checker of 0.2.0 or any other.

python -m recipe.train TRAIN_FOLDER START_FOLDER OUT_FOLDER
"""

import sys
from pathlib import Path

from halluguard.training.data import hold_out
from halluguard.training.examples import make_examples
from halluguard.training.run import claim_folder, train_checker
from halluguard.training.settings import Settings
from recipe.mixture import mixture

HELD_OUT = 0.06  # of the sources and trades


def main(folder: Path, start: Path, out: Path) -> None:
    claim_folder(out)
    learned, held_out = hold_out(mixture(folder), HELD_OUT)
    train_checker(make_examples(learned), make_examples(held_out), start, Settings(learning_rate=4e-4), out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
