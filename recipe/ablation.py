"""Compare plain cross-entropy, plain augmentation and CCHD on written answers, tested on other trades.

python -m recipe.ablation OUT_FOLDER
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import transformers

from halluguard.evaluation.metrics import auroc
from halluguard.evaluation.resampling import Bootstrap, Estimate
from halluguard.models.checker.loading import Checker
from halluguard.models.checker.manifest import Manifest
from halluguard.models.checker.network import Network
from halluguard.models.checker.pair import PairTokenizer
from halluguard.models.checker.torch_runtime import TorchRuntime
from halluguard.models.devices import best_device
from halluguard.training.data import hold_out
from halluguard.training.drafts import Draft
from halluguard.training.examples import Example, make_examples
from halluguard.training.plots import plot_training
from halluguard.training.run import RANK
from halluguard.training.settings import Method, Settings
from halluguard.training.trainer import fit
from halluguard.training.views import with_given_views
from recipe.written import production_drafts

BASE = Manifest("cross-encoder/nli-deberta-v3-xsmall", "a150876415327c80daeff35ca6f68f5ed8cf5c24", RANK)
PARAPHRASES = Path(__file__).with_name("paraphrases.tsv")
HELD_OUT = 0.25  # of the trades
GOOD_LOST = 0.05


def paraphrased() -> list[Draft]:
    """The written sentences that have a paraphrase, with it as their view unless it changes a fact."""
    views = dict(line.split("\t") for line in PARAPHRASES.read_text(encoding="utf-8").splitlines())
    drafts = {d.sentence.text: d for d in production_drafts() if d.sentence.text in views}
    return with_given_views([replace(draft, views=(views[text],)) for text, draft in drafts.items()])


def main(out: Path) -> None:
    examples, tests = map(make_examples, hold_out(paraphrased(), HELD_OUT))
    for name, part in (("training", examples), ("held-out", tests)):
        print(f"{len(part)} {name} pairs, {sum(bool(e.views) for e in part)} with a view")
    print("| Method | AUROC | Bad caught | Verdicts flipped | Mean change in risk |", flush=True)
    for method in Method:
        transformers.set_seed(0)
        network, settings = Network(BASE), Settings(method, learning_rate=5e-4, batch_tokens=1500)
        log = fit(network, examples, PairTokenizer(BASE.repository), settings, out / method)
        plot_training(log, out / f"{method}.png")
        figures = measure(Checker(BASE, TorchRuntime(network, best_device())), tests)
        cells = (
            f"{e.value * 100:.1f} ({e.low * 100:.1f} to {e.high * 100:.1f})" if e else "" for e in figures
        )
        print("|", " | ".join([method, *cells]), "|", flush=True)


def measure(checker: Checker, tests: Sequence[Example]) -> list[Estimate | None]:
    """Each method is judged at the threshold where it loses the same share of good sentences."""
    bad, items = np.array([test.draft.bad for test in tests]), np.arange(len(tests))
    viewed = np.flatnonzero([bool(test.views) for test in tests])
    risk = np.array([found.risk for found in checker([test.pair for test in tests])])
    other = np.array([found.risk for found in checker([tests[index].views[0] for index in viewed.tolist()])])
    threshold, change = np.quantile(risk[~bad], 1 - GOOD_LOST), abs(risk[viewed] - other)
    draw = Bootstrap([test.draft.group for test in tests])
    return [
        draw.estimate(auroc(bad, risk), items),
        draw.share(risk[bad] > threshold, items[bad]),
        draw.share((risk[viewed] > threshold) != (other > threshold), viewed),
        draw.estimate(lambda weights: np.average(change, weights=weights), viewed),
    ]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
