"""One-hot fields, whose columns sum to 1 in every row.

Moving weight from all of one field to another, or to the bias, changes no logit. Only the penalty
bends those directions, and a diagonal preconditioner would take hundreds of steps to find them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from jaxlogreg.solvers import computations
from jaxlogreg.solvers.objective import Objective
from jaxlogreg.solvers.whitening import Whitener

_TRIAL_ROWS = 64
_FINENESS = 1e9  # Coarser than the rounding error of a running sum, and finer than chance.
_MOST_FIELDS = 2000  # They need a square matrix.


def idle_directions(objective: Objective) -> Any:
    """A sparse matrix with such a direction in each column, for one class's terms; or None."""
    rows, tie = objective.rows, objective.tie
    if not rows.is_sparse or not objective.penalty.any():
        return None
    if tie is not None and tie.index != rows.n_columns:
        return None
    n_sparse = rows.extent.n_sparse
    trial = rows.picked(np.linspace(0, rows.n_rows - 1, _TRIAL_ROWS).astype(int)).sparse
    counts = trial.transposed_times(np.ones(_TRIAL_ROWS))
    if counts[counts % 1 == 0].sum() < _TRIAL_ROWS:  # As for TF-IDF. This saves a pass.
        return None
    sums, total = rows.sum(computations.jittered_sums)
    shares = sums[-n_sparse:] / total
    bounds = _bounds(shares)
    if not 2 + (tie is not None) <= len(bounds) <= _MOST_FIELDS:
        return None
    columns, shape = np.arange(bounds[0], bounds[-1]), (n_sparse, len(bounds) - 1)
    members = (shares[columns] != 0).astype(float)  # An empty column keeps its weight of exactly 0.
    fields = scipy.sparse.csc_array((members, columns, bounds - bounds[0]), shape)
    if (trial.times(fields @ np.ones(shape[1])) != shape[1]).any():
        return None
    dense = scipy.sparse.csc_array((rows.extent.n_dense, shape[1]))
    if tie is None:
        return scipy.sparse.vstack([dense, fields, -np.ones((1, shape[1]))], "csc")
    terms = scipy.sparse.vstack([dense, fields], "csc")
    return terms[:, 1:] - terms[:, :-1]


def _bounds(shares: np.ndarray) -> np.ndarray:
    """Where each of a run of fields starts, and where the last ends.

    Under random row weights, the running sum of column means grows by 1 across a field.
    """
    sums = np.append(0, np.cumsum(shares))
    sums, positions = np.unique(sums, return_index=True)  # Empty columns add nothing.
    fractions = np.round(sums % 1 * _FINENESS) % _FINENESS
    values, counts = np.unique(fractions, return_counts=True)
    return np.sort(positions[fractions == values[counts.argmax()]])


@dataclass(frozen=True)
class Deflated:
    """Keeps a whitener out of the idle directions, which get exact coordinates of their own."""

    inner: Whitener
    penalty: np.ndarray
    basis: Any
    root: np.ndarray  # R, for which R R^T is the inverse of the penalty's Hessian on the basis.

    @classmethod
    def of(cls, inner: Whitener, penalty: np.ndarray, basis: Any) -> "Deflated":
        hessian = (basis.T @ scipy.sparse.diags_array(penalty) @ basis).toarray()
        return cls(inner, penalty, basis, np.linalg.inv(np.linalg.cholesky(hessian)).T)

    @property
    def least_curvature(self) -> float:
        return self.inner.least_curvature

    def times(self, vectors: np.ndarray) -> np.ndarray:
        step, own = self.inner.times(vectors[: len(self.penalty)]), vectors[len(self.penalty) :]
        return step + self.basis @ (self.root @ (own - self._along((self.penalty * step.T).T)))

    def transposed_times(self, vector: np.ndarray) -> np.ndarray:
        own = self._along(vector)
        rest = vector - self.penalty * (self.basis @ (self.root @ own))
        return np.append(self.inner.transposed_times(rest), own)

    def _along(self, vectors: np.ndarray) -> np.ndarray:
        return self.root.T @ (self.basis.T @ vectors)
