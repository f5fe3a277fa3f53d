"""Platt's map, from a score's log-odds to a probability."""

import numpy as np
from numpy.typing import ArrayLike


def fit_platt(log_odds: ArrayLike, bad: ArrayLike) -> tuple[float, float]:
    """The slope and the intercept. A map that would turn the ranking round is left out."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    model = LogisticRegression().fit(np.reshape(log_odds, (-1, 1)), bad)
    slope, intercept = round(model.coef_.item(), 6), round(model.intercept_.item(), 6)
    return (slope, intercept) if slope > 0 else (1.0, 0.0)
