"""Measuring and calibrating a detector on labelled answers."""

from halluguard.evaluation.figures import Evaluation, Figures, evaluate
from halluguard.evaluation.fitting import Budget, Fit, calibrate
from halluguard.evaluation.resampling import Estimate

__all__ = ["Budget", "Estimate", "Evaluation", "Figures", "Fit", "calibrate", "evaluate"]
