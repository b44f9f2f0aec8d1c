"""The units in which a solver sees the columns."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.core.arrays import Array
from jaxlogreg.core.logistic import Params

_TYPICAL_ROWS = 63  # Enough for a rough median, and quick to sort.
# The golden ratio spreads the picks evenly, and locks on to no period in the rows.
_PICKS = np.arange(_TYPICAL_ROWS) * (np.sqrt(5) - 1) / 2 % 1


class Scaling(NamedTuple):
    """Maps a row x to `(x - centre) * factor`.

    Centring keeps the digits of a column that lies far from zero, and the factor keeps its squares
    in range. Neither needs to be accurate, because the preconditioner does the rest.
    """

    centre: np.ndarray
    factor: np.ndarray

    @classmethod
    def identity(cls, n_columns: int) -> "Scaling":
        return cls(np.zeros(n_columns), np.ones(n_columns))

    @classmethod
    def fitted(cls, features: np.ndarray, least_spread: float = 0.0) -> "Scaling":
        """Medians, because one outlier would drag a mean away from all the other rows."""
        few = features[(_PICKS * len(features)).astype(int)].astype(np.float64)
        centre = np.sort(few, axis=0)[_TYPICAL_ROWS // 2]
        spread = _median_of_nonzero(few - centre)
        if (flat := spread == 0).any():
            spread[flat] = _median_of_nonzero(features[:, flat] - centre[flat])
        spread = np.where(spread > 0, spread, np.where(centre != 0, np.abs(centre), 1))
        _, exponent = np.frexp(np.maximum(spread, least_spread))
        limit = np.finfo(features.dtype).maxexp - 2
        # A power of two multiplies without rounding.
        return cls(centre, np.ldexp(1.0, np.clip(1 - exponent, -limit, limit)))

    def apply(self, features: Array) -> Array:
        scaled = features - self.centre
        scaled *= self.factor
        return scaled

    def then(self, other: "Scaling") -> "Scaling":
        return Scaling(self.centre + other.centre / self.factor, self.factor * other.factor)

    def to_original(self, params: Params) -> Params:
        """Parameters for scaled rows, as parameters for the rows as given."""
        weights = (params.weights.T * self.factor).T
        return Params(
            weights, None if params.bias is None else params.bias - (weights.T @ self.centre).T
        )

    def from_original(self, params: Params) -> Params:
        bias = None if params.bias is None else params.bias + self.centre @ params.weights
        return Params((params.weights.T / self.factor).T, bias)


def _median_of_nonzero(deviations: np.ndarray) -> np.ndarray:
    """For each column, the median size of the values that are not 0; or 0 if all are."""
    ordered = np.sort(np.abs(deviations), axis=0)
    middle = len(ordered) - 1 - np.count_nonzero(ordered, axis=0) // 2
    return ordered[middle, np.arange(ordered.shape[1])]
