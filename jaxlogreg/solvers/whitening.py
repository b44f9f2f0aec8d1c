"""Preconditioners: matrices W for which W^T H W is close to the identity."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy.linalg

from jaxlogreg.resources.threads import for_each
from jaxlogreg.solvers.objective import NotFinite, Objective

_CHOLESKY_PIVOT = 1e-11  # A smaller squared pivot may be rounding error.
_CLASS_RIDGE = 1e-10
_NO_CURVATURE = 1e-21  # With less, a direction's gradient is all rounding error.
_FLAT_CURVATURE = 1e-8  # Given to a direction that has none: it keeps rounding noise out of a step.


class Whitener(Protocol):
    @property
    def least_curvature(self) -> float:
        """Roughly the smallest eigenvalue of the Hessian, once that is scaled to unit diagonal."""

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """W v, for a vector or a matrix of columns."""

    def transposed_times(self, vector: np.ndarray) -> np.ndarray:
        """W^T v."""


def dense_whitener(objective: Objective, theta: np.ndarray, loss_hessian: np.ndarray) -> Whitener:
    """Overwrites `loss_hessian`."""
    if objective.n_logits > 1:  # Any curvature will do where all the classes move as one.
        terms = np.arange(objective.size).reshape(-1, objective.n_logits)
        common = loss_hessian.diagonal()[terms].mean(axis=1) / objective.n_logits
        loss_hessian[terms[:, :, None], terms[:, None]] += common[:, None, None]
    scale, matrix = unit_diagonal(loss_hessian, objective.penalty)
    lower, failed = scipy.linalg.lapack.dpotrf(matrix.T, lower=True, clean=False)
    if not failed and (pivot := lower.diagonal().min() ** 2) > _CHOLESKY_PIVOT:
        return _Cholesky(scale, lower, pivot)
    values, vectors = np.linalg.eigh(matrix)
    least = max(values[0], 0.0)
    if (lost := values <= eigenvalue_noise(values)).any():
        # Forming a Gram matrix squares the conditioning. A product with the rows does not.
        directions = scale[:, None] * vectors[:, lost]
        block = directions.T @ objective.loss_hessian_product(theta, directions)
        curvatures, rotation = np.linalg.eigh(block)
        penalties = objective.penalty @ (directions @ rotation) ** 2
        vectors[:, lost] = vectors[:, lost] @ rotation
        values[lost] = np.where(curvatures > _NO_CURVATURE, curvatures + penalties, _FLAT_CURVATURE)
    return _Spectral(scale, vectors, values**-0.5 - 1, least)


def low_rank_whitener(
    objective: Objective, theta: np.ndarray, diagonal: np.ndarray, rank: int, n_rows: int
) -> Whitener:
    """The Hessian as its leading part F F^T (Nystrom's method), plus a diagonal for the rest.

    `n_rows` bounds its rank: a row counts once for each class but one.
    """
    penalty = objective.penalty
    # With fewer rows than terms, most directions have only the penalty's curvature. Steps stay
    # out of them as long as the diagonal is a multiple of the penalty.
    follows_penalty = (penalty > 0) & (n_rows < objective.size)
    is_exact = rank > n_rows
    measure = np.where(follows_penalty & (not is_exact), penalty, diagonal + penalty)
    scale = _inverse_root(measure)[:, None]
    probes = scale * np.random.default_rng(0).standard_normal((objective.size, rank))
    products = objective.loss_hessian_product(theta, probes)
    values, vectors = np.linalg.eigh(probes.T @ products)
    kept = values > 100 * np.finfo(objective.rows.dtype).eps * values.max()
    factor = products @ (vectors[:, kept] / np.sqrt(values[kept]))

    rest = np.maximum(diagonal - (factor**2).sum(axis=1), 0) * (not is_exact)
    multiple = (rest[follows_penalty] / penalty[follows_penalty]).sum() / max(n_rows - rank, 1)
    rest = np.where(follows_penalty, multiple * penalty, rest + _FLAT_CURVATURE * diagonal)
    rest_scale = _inverse_root(rest + penalty)
    basis, singular, _ = np.linalg.svd(factor * rest_scale[:, None], full_matrices=False)
    return _Spectral(rest_scale, basis, (1 + singular**2) ** -0.5 - 1, least_curvature=1.0)


def centring_whitener(rest: np.ndarray, root: np.ndarray) -> Whitener:
    """For diag(rest) + r r^T: columns that are uncorrelated but, being sparse, not centred."""
    scale = _inverse_root(rest)
    length = max(float(np.linalg.norm(scale * root)), _NO_CURVATURE)
    stretch = np.array([(1 + length**2) ** -0.5 - 1])
    return _Spectral(scale, (scale * root / length)[:, None], stretch, 1.0)


def class_whitener(grams: np.ndarray, diagonals: np.ndarray) -> Whitener:
    """From each class's Gram matrix, or one for them all, and each class's whole diagonal."""

    def factored(pair: tuple[np.ndarray, np.ndarray]) -> _Cholesky:
        gram, diagonal = pair
        scale, ridge = _inverse_root(np.maximum(diagonal, gram.diagonal())), _CLASS_RIDGE
        gram *= scale
        gram *= scale[:, None]
        while True:
            np.fill_diagonal(gram, 1 + ridge)
            lower, failed = scipy.linalg.lapack.dpotrf(gram.T, lower=True, clean=False)
            if not failed:
                return _Cholesky(scale, lower, lower.diagonal().min() ** 2)
            ridge *= 100

    if len(grams) == 1:
        return ByClass([factored((grams[0], diagonals.mean(axis=1)))] * diagonals.shape[1])
    return ByClass(for_each(factored, list(zip(grams, diagonals.T, strict=True))))


def unit_diagonal(
    matrix: np.ndarray, penalty: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """`s` and `s (matrix + penalty) s`, which has ones on its diagonal. Overwrites `matrix`."""
    scale = _inverse_root(matrix.diagonal() + penalty)
    matrix *= scale
    matrix *= scale[:, None]
    np.fill_diagonal(matrix, 1.0)
    return scale, matrix


def eigenvalue_noise(values: np.ndarray) -> float:
    """The size below which an eigenvalue of a float64 Gram matrix cannot be told from zero."""
    return 20 * float(np.finfo(np.float64).eps * values.max())


def _inverse_root(diagonal: np.ndarray) -> np.ndarray:
    if not np.isfinite(diagonal).all():
        raise NotFinite
    return np.where(diagonal > np.finfo(np.float64).tiny, diagonal, _FLAT_CURVATURE) ** -0.5


@dataclass(frozen=True)
class Explicit:
    matrix: np.ndarray
    least_curvature: float = 1.0

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return self.matrix @ vectors

    def transposed_times(self, vector: np.ndarray) -> np.ndarray:
        return vector @ self.matrix


@dataclass(frozen=True)
class _Cholesky:
    """W = diag(scale) L^-T."""

    scale: np.ndarray
    lower: np.ndarray
    least_curvature: float

    def times(self, vectors: np.ndarray) -> np.ndarray:
        solved, _ = scipy.linalg.lapack.dtrtrs(self.lower, vectors, lower=True, trans=True)
        return (solved.T * self.scale).T

    def transposed_times(self, vector: np.ndarray) -> np.ndarray:
        return scipy.linalg.lapack.dtrtrs(self.lower, self.scale * vector, lower=True)[0]


@dataclass(frozen=True)
class _Spectral:
    """W = diag(scale) (I + V diag(stretch) V^T), where V has orthonormal columns."""

    scale: np.ndarray
    basis: np.ndarray
    stretch: np.ndarray
    least_curvature: float

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return (self._stretched(vectors.T) * self.scale).T

    def transposed_times(self, vector: np.ndarray) -> np.ndarray:
        return self._stretched(self.scale * vector)

    def _stretched(self, rows: np.ndarray) -> np.ndarray:
        return rows + np.dot((rows @ self.basis) * self.stretch, self.basis.T)


@dataclass(frozen=True)
class ByClass:
    """A whitener for each class's weights."""

    parts: Sequence[Whitener]

    @property
    def least_curvature(self) -> float:
        return min(part.least_curvature for part in self.parts)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return self._each([part.times for part in self.parts], vectors)

    def transposed_times(self, vector: np.ndarray) -> np.ndarray:
        return self._each([part.transposed_times for part in self.parts], vector)

    def _each(
        self, methods: Sequence[Callable[..., np.ndarray]], vectors: np.ndarray
    ) -> np.ndarray:
        results = [method(vectors[index :: len(methods)]) for index, method in enumerate(methods)]
        return np.stack(results, axis=1).reshape(-1, *vectors.shape[1:])


@dataclass(frozen=True)
class Centred:
    """Keeps each term's weights summing to 0 over the classes, as they do at the optimum."""

    inner: Whitener
    n_classes: int

    @property
    def least_curvature(self) -> float:
        return self.inner.least_curvature

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return self._centred(self.inner.times(vectors))

    def transposed_times(self, vector: np.ndarray) -> np.ndarray:
        return self.inner.transposed_times(self._centred(vector))

    def _centred(self, vectors: np.ndarray) -> np.ndarray:
        by_term = vectors.reshape(-1, self.n_classes, *vectors.shape[1:])
        return (by_term - by_term.mean(axis=1, keepdims=True)).reshape(vectors.shape)


@dataclass(frozen=True)
class Deferred:
    """A whitener that is made only if it is used."""

    make: Callable[[], Whitener]

    @cached_property
    def _made(self) -> Whitener:
        return self.make()

    @property
    def least_curvature(self) -> float:
        return self._made.least_curvature

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return self._made.times(vectors)

    def transposed_times(self, vector: np.ndarray) -> np.ndarray:
        return self._made.transposed_times(vector)
