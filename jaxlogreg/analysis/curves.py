"""A ranking's curves, at few enough points to draw."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.analysis.ranking import Ranked, Ranking

_POINTS = 300


class Counts(NamedTuple):
    """The weight of each class at or above each threshold."""

    thresholds: np.ndarray
    hits: np.ndarray
    false_alarms: np.ndarray

    @classmethod
    def of(cls, ranking: Ranking) -> "Counts":
        """At thresholds that ascend from 0 to past 1, and are close wherever the rows are."""
        sides = ranking.positives, ranking.negatives
        spread = np.concatenate([_quantiles(side, _POINTS) for side in sides])
        thresholds = np.union1d(spread, [*np.linspace(0, 1, _POINTS + 1), np.inf])
        return cls(thresholds, *(side.above(thresholds) for side in sides))


class Calibration(NamedTuple):
    """For groups of rows with about equal weight."""

    predicted: np.ndarray
    observed: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, ranking: Ranking, n_groups: int = 10) -> "Calibration":
        both = ranking.positives.joined(ranking.negatives)
        edges = np.unique(_quantiles(both, n_groups + 1)[:-1])

        def by_group(side: Ranked, values: np.ndarray) -> np.ndarray:
            weighted = values if side.weights is None else values * side.weights
            return np.bincount(edges.searchsorted(side.scores, "right") - 1, weighted, len(edges))

        weights = by_group(both, np.ones(len(both.scores)))
        hits = by_group(ranking.positives, np.ones(len(ranking.positives.scores)))
        return cls(by_group(both, both.scores) / weights, hits / weights, weights)


def _quantiles(side: Ranked, count: int) -> np.ndarray:
    if len(side.scores) == 0:
        return side.scores
    shares = np.linspace(0, 1, count)
    if side.weights is None:
        return side.scores[np.minimum(shares * len(side.scores), len(side.scores) - 1).astype(int)]
    ends = side.weights.cumsum()
    return side.scores[ends.searchsorted(shares * ends[-1])]
