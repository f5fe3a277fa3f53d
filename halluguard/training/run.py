"""A whole training run, from drafts to a folder that `Guard` loads."""

import hashlib
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import transformers

from halluguard.errors import InputError
from halluguard.models.checker.loading import load_checker
from halluguard.models.checker.manifest import MANIFEST, SHIPPED, Manifest
from halluguard.models.checker.network import Network
from halluguard.models.checker.pair import PairTokenizer
from halluguard.models.hub import Repository
from halluguard.training.examples import Example
from halluguard.training.plots import plot_training
from halluguard.training.settings import Settings
from halluguard.training.trainer import fit
from halluguard.training.tuning import Comparison, compare, tuned

RANK = 24  # on a base-size model, 8 MB in half precision


def claim_folder(out: Path) -> None:
    """Find out before training, and not after it, whether the result can be written."""
    if (out / MANIFEST).exists():
        raise InputError(f"{out} already holds a checker. Name another folder, or delete this one.")
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK):
        raise InputError(f"Cannot write in {out}. Name a writable folder.")


def fresh_manifest(base: str, rank: int | None) -> Manifest:
    """For a checker on a pretrained model, pinned to the revision that the hub has now."""
    if Path(base).is_dir():
        return Manifest(str(Path(base).resolve()), None, rank)
    return Manifest(base, Path(Repository(base).file("config.json")).parent.name, rank)


def train_checker(
    examples: Sequence[Example],
    held_out: Sequence[Example],
    start: Manifest | Path,
    settings: Settings,
    out: Path,
) -> None:
    """Train a new network, or a saved checker further. The same call resumes an interrupted run."""
    transformers.set_seed(settings.seed)
    manifest = Manifest.load(start) if isinstance(start, Path) else start
    network = Network.load(start) if isinstance(start, Path) else Network(manifest)
    # Named for the run, so that other data or settings never pick up these checkpoints.
    run = repr((start, settings, [(e.pair, e.targets(), e.views) for e in examples]))
    checkpoints = out / f"checkpoints-{hashlib.sha256(run.encode()).hexdigest()[:12]}"
    log = fit(network, examples, PairTokenizer(manifest.repository), settings, checkpoints)

    # The manifest comes last, so a folder that has one is complete.
    draft = checkpoints / "checker"
    draft.mkdir(exist_ok=True)
    (draft / "log.json").write_text(json.dumps(log), encoding="utf-8")
    plot_training(log, draft / "training.png")
    network.save(draft)
    manifest = replace(manifest, threshold=0.5)
    manifest.save(draft)
    tuned(manifest, held_out, load_checker(draft).logits([e.pair for e in held_out])).save(draft)
    for file in sorted(draft.iterdir(), key=lambda file: file.name == MANIFEST):
        file.replace(out / file.name)
    shutil.rmtree(checkpoints)


def compare_with_shipped(checker: Path, held_out: Sequence[Example]) -> Comparison:
    pairs = [example.pair for example in held_out]
    trained, shipped = (
        [found.risk for found in load_checker(folder)(pairs)] for folder in (checker, SHIPPED)
    )
    return compare(held_out, trained, shipped)
