"""Set a trained checker's scale from held-out examples, and compare two checkers on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from halluguard.evaluation.metrics import auroc
from halluguard.evaluation.platt import fit_platt
from halluguard.evaluation.resampling import Bootstrap, Estimate
from halluguard.models.checker.manifest import Manifest
from halluguard.models.checker.runtime import Logits
from halluguard.training.examples import Example


@dataclass(frozen=True, slots=True)
class Comparison:
    """Sentence AUROC on held-out sources."""

    sentences: int
    sources: int
    trained: Estimate
    shipped: Estimate
    gain: Estimate  # paired: both checkers are scored on the same resamples

    @property
    def verdict(self) -> str:
        if self.gain.low > 0:
            return "The new checker beats the shipped one."
        if self.gain.high < 0:
            return "The new checker is worse than the shipped one. Keep the shipped one."
        return (
            "The new checker is not clearly better than the shipped one. Keep the shipped one, or add data."
        )


def tuned(manifest: Manifest, examples: Sequence[Example], logits: Sequence[Logits]) -> Manifest:
    """Make risk a probability, by Platt's map."""
    shifted = [found.risk + example.draft.shift for found, example in zip(logits, examples, strict=True)]
    slope, intercept = fit_platt(shifted, [example.draft.bad for example in examples])
    return replace(manifest, slope=slope, intercept=intercept)


def compare(examples: Sequence[Example], trained: Sequence[float], shipped: Sequence[float]) -> Comparison:
    """The examples must hold both classes."""
    bad, items = np.array([example.draft.bad for example in examples]), np.arange(len(examples))
    ours, theirs = auroc(bad, np.array(trained)), auroc(bad, np.array(shipped))
    draw = Bootstrap([example.draft.group for example in examples])
    new, old, gain = (
        draw.estimate(metric, items) for metric in (ours, theirs, lambda w: ours(w) - theirs(w))
    )
    assert new and old and gain
    return Comparison(len(examples), draw.sources, new, old, gain)
