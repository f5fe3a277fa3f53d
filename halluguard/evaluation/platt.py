"""Platt's map, from a score's log-odds to a probability."""

import numpy as np
from numpy.typing import ArrayLike

_PENALTY = np.diag([1.0, 1e-9])  # on the slope, so that it stays finite where the classes do not overlap
_STEPS = 50


def fit_platt(log_odds: ArrayLike, bad: ArrayLike) -> tuple[float, float]:
    """The slope and the intercept, by Newton's method. A map that reverses the ranking is left out."""
    inputs, weights = np.vander(np.ravel(log_odds), 2), np.zeros(2)
    for _ in range(_STEPS):
        chances = (1 + np.tanh(inputs @ weights / 2)) / 2
        gradient = inputs.T @ (chances - np.ravel(bad)) + _PENALTY @ weights
        curvature = (inputs.T * chances * (1 - chances)) @ inputs + _PENALTY
        weights = weights - np.linalg.solve(curvature, gradient)
    slope, intercept = weights.round(6).tolist()
    return (slope, intercept) if slope > 0 else (1.0, 0.0)
