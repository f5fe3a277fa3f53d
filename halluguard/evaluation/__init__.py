"""Measuring and calibrating a detector on labelled answers."""

from halluguard.evaluation.figures import Evaluation, Figures, evaluate
from halluguard.evaluation.fitting import Budget, Fit, calibrate
from halluguard.evaluation.resampling import Estimate
from halluguard.evaluation.reviews import Reviews

__all__ = ["Budget", "Estimate", "Evaluation", "Figures", "Fit", "Reviews", "calibrate", "evaluate"]
