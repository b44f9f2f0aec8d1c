"""A column's mean and deviation, in a form that adds up over batches."""

import math
from typing import NamedTuple

import numpy as np

_SAFE_RANGE = 1e-100, 1e100  # Within it, squares neither overflow nor vanish.


class Moments(NamedTuple):
    """The mean, the deviation and the range are of the values that are present."""

    n_missing: int
    missing_weight: float
    n_present: int = 0
    weight: float = 0.0
    mean: float = 0.0
    deviation: float = 0.0
    low: float = math.inf
    high: float = -math.inf

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None) -> "Moments":
        """NaN is a missing value."""
        if len(values) == 0:
            return cls(0, 0.0)
        if math.isnan(low := float(values.min())):
            is_missing = np.isnan(values)
            present = cls.of(values[~is_missing], None if weights is None else weights[~is_missing])
            n_missing = int(np.count_nonzero(is_missing))
            weight = n_missing if weights is None else weights @ is_missing
            return present._replace(n_missing=n_missing, missing_weight=float(weight))
        high, origin, unit = float(values.max()), float(values[len(values) // 2]), 1.0
        offsets = np.subtract(values, origin, dtype=np.float64)  # Then little cancels.
        if low < high and not _SAFE_RANGE[0] < high - low < _SAFE_RANGE[1]:
            offsets /= (unit := high - low)
        weight = len(values) if weights is None else float(weights.sum())
        weighted = offsets if weights is None else offsets * weights
        shift = float(weighted.sum()) / weight
        deviation = math.sqrt(max(float(weighted @ offsets) / weight - shift**2, 0)) * unit
        return cls(0, 0.0, len(values), weight, origin + shift * unit, deviation, low, high)

    def merged(self, other: "Moments") -> "Moments":
        share = other.weight / (self.weight + other.weight) if other.weight else 0.0
        own, theirs, step = math.sqrt(1 - share), math.sqrt(share), other.mean - self.mean
        return Moments(
            self.n_missing + other.n_missing,
            self.missing_weight + other.missing_weight,
            self.n_present + other.n_present,
            self.weight + other.weight,
            self.mean + share * step,
            math.hypot(own * self.deviation, theirs * other.deviation, own * theirs * step),
            min(self.low, other.low),
            max(self.high, other.high),
        )
