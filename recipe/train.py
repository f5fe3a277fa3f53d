"""Retrain the shipped checker.

python -m recipe.train TRAIN_FOLDER OUT_FOLDER
"""

import sys
from pathlib import Path

from halluguard.models.checker.manifest import Manifest
from halluguard.training.data import hold_out
from halluguard.training.examples import make_examples
from halluguard.training.run import RANK, claim_folder, train_checker
from halluguard.training.settings import Settings
from recipe.mixture import labelled, mixture

BASE = Manifest(
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli", "6f5cf0a2b59cabb106aca4c287eed12e357e90eb", RANK
)
HELD_OUT = 0.05


def main(folder: Path, out: Path) -> None:
    claim_folder(out)
    learned, held_out = hold_out(mixture(labelled(folder)), HELD_OUT)
    distinct = {(draft.group, draft.sentence): draft for draft in held_out}.values()
    train_checker(make_examples(learned), make_examples(list(distinct)), BASE, Settings(), out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
