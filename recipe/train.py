"""Retrain the shipped checker, from the checker of 0.2.0 or any other.

python -m recipe.train TRAIN_FOLDER START_FOLDER OUT_FOLDER

It has four legs: a sample of the mixture, a third of another sample, most of the rest with the drills, and a
short, gentle one with agents' preambles. Those that OUT_FOLDER holds are not run again.
"""

import sys
from dataclasses import replace
from itertools import filterfalse
from math import log
from pathlib import Path
from random import Random
from statistics import geometric_mean

from safetensors.numpy import load_file, save

from halluguard.models.checker.manifest import MANIFEST, WEIGHTS, Manifest
from halluguard.training.data import hold_out
from halluguard.training.drafts import Draft
from halluguard.training.examples import make_examples
from halluguard.training.run import claim_folder, train_checker
from halluguard.training.settings import Settings
from recipe.claims import refit
from recipe.mixture import agent_replies, mixture
from recipe.preambles import preamble_drafts
from recipe.written import DRILLS, production_drafts

HELD_OUT = 0.06  # of the sources and trades
REHEARSED = 2000  # sentences, beside the preambles
# Written answers have more wrong options than real ones have errors.
FIRST_SHIFT, SECOND_SHIFT = log(2.5), log(1.5)


def is_written(draft: Draft) -> bool:
    return draft.origin.startswith("production")


def leg(learned: list[Draft], held_out: list[Draft], start: Path, out: Path, rate: float = 4e-4) -> Path:
    if not (out / MANIFEST).exists():
        claim_folder(out)
        examples, tests = make_examples(learned), make_examples(held_out)
        train_checker(examples, tests, start, Settings(learning_rate=rate), out)
    return out


def main(folder: Path, start: Path, out: Path) -> None:
    claim_folder(out)
    if not (out / "first" / MANIFEST).exists():
        leg(*hold_out(mixture(folder, 0, FIRST_SHIFT), HELD_OUT), start, out / "first")
    replies = list(agent_replies(folder, random := Random(2)))
    drafts = [*mixture(folder, 1, SECOND_SHIFT), *random.sample(replies, min(len(replies), 700))]
    learned, held_out = hold_out(drafts, HELD_OUT)
    rest, third = hold_out(learned, 1 / 3)
    second = leg(third, held_out[::6], out / "first", out / "second")
    _, half = hold_out(rest, 1 / 2)  # the written answers have all been read once
    rest = [*filter(is_written, half), *filterfalse(is_written, rest)]
    drills = [replace(draft, shift=SECOND_SHIFT) for draft in production_drafts(DRILLS)]
    drills, drill_tests = hold_out(drills, HELD_OUT / 2)
    last = leg(rest + drills, held_out + drill_tests, second, out / "third")
    rehearsed = random.sample(rest + drills, REHEARSED)
    tests = (held_out + drill_tests)[::3]
    _average(last, leg([*rehearsed, *preamble_drafts()], tests, last, out / "fourth", rate=1e-4), out)
    refit(out)


def _average(one: Path, other: Path, out: Path) -> None:
    """Half of the short leg's change teaches the preambles. All of it would cost some of the drills."""
    first, second = (load_file(folder / WEIGHTS) for folder in (one, other))
    halfway = {name: (first[name].astype("float32") + second[name]) / 2 for name in first}
    (out / WEIGHTS).write_bytes(save({name: weight.astype("float16") for name, weight in halfway.items()}))
    manifests = [Manifest.load(folder) for folder in (one, other)]
    replace(manifests[0], slope=geometric_mean(each.slope for each in manifests), intercept=0.0).save(out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
