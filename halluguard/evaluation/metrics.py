"""Metrics as functions of item weights.

A bootstrap calls each a thousand times, so the sorting is done once. The tests compare them with
scikit-learn's.
"""

import math

import numpy as np

from halluguard.evaluation.resampling import Metric, ratio


def auroc(bad: np.ndarray, risk: np.ndarray) -> Metric:
    """The chance that a bad item has a higher risk than a good one, ties counting half."""
    _, rank = np.unique(risk, return_inverse=True)

    def metric(weights: np.ndarray) -> float:
        bads, goods = np.bincount(rank, weights * bad), np.bincount(rank, weights * ~bad)
        return ratio(bads @ (goods.cumsum() - goods / 2), bads.sum() * goods.sum())

    return metric


def brier_skill(bad: np.ndarray, risk: np.ndarray) -> Metric:
    """1 for perfect probabilities, 0 for always giving the base rate, and below 0 for worse."""
    errors = (risk - bad) ** 2

    def metric(weights: np.ndarray) -> float:
        bads, total = weights @ bad, weights.sum()
        return 1 - ratio(weights @ errors * total, bads * (total - bads))

    return metric


def f1(bad: np.ndarray, flagged: np.ndarray) -> Metric:
    """F1 of the bad class. Undefined where the data has no bad item."""
    if not bad.any():
        return lambda _: math.nan
    return lambda weights: ratio(2 * (weights @ (bad & flagged)), weights @ bad + weights @ flagged)


def balanced_accuracy(bad: np.ndarray, flagged: np.ndarray) -> Metric:
    """The mean of the two classes' recall, which is the AUROC of a yes-or-no risk."""
    return auroc(bad, flagged)
