"""A dense matrix on an accelerator that is sliced, cast and scaled inside each product.

XLA fuses those steps into a matrix product only if every vector that they broadcast is an argument
of the program. Otherwise it stores their result, which is a copy of the matrix.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
from jax import lax

from jaxlogreg.core.arrays import Array, matmul

_MIN_DEFERRED_VALUE_COUNT = 1 << 25  # Copying this many takes about 0.1 ms.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ScaledMatrix:
    """`((values[start : start + row_count] - center) * factor) ** power`, cast to `dtype`."""

    values: Array
    center: Any  # It and `factor` are both None for unscaled values.
    factor: Any
    start: Array | None  # None selects all the rows.
    row_count: int = field(metadata={"static": True})
    dtype: Any = field(metadata={"static": True})
    power: int = field(default=1, metadata={"static": True})

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, self.values.shape[1]

    @property
    def defers_grams(self) -> bool:
        """Whether a copy of it would take longer than one more call for each Gram matrix."""
        return math.prod(self.shape) >= _MIN_DEFERRED_VALUE_COUNT

    def astype(self, dtype: Any) -> Self:
        return replace(self, dtype=dtype)

    def square(self) -> Self:
        return replace(self, power=2 * self.power)

    def matvec(self, weights: Array) -> Array:
        """Return X w, for a vector or a matrix of columns."""
        if weights.ndim == 1:  # A reduction reads at memory speed on every GPU.
            return (self.materialize() * weights).sum(axis=1)
        return matmul(self.materialize(), weights)

    def rmatvec(self, vectors: Array) -> Array:
        """Return X^T v, for a vector or a matrix of columns."""
        if vectors.size > len(vectors):
            return matmul(vectors.T, self.materialize()).T
        # Without the barrier, XLA stores the scaled matrix in order to share it with `matvec`.
        values, vectors = lax.optimization_barrier((self.values, vectors))
        sums = (replace(self, values=values) * vectors.reshape(-1, 1)).sum(axis=0)
        return sums.reshape(-1, *vectors.shape[1:])

    def compute_gram(self, row_weights: Array) -> Array:
        """Return X^T diag(v) X."""
        matrix = self.materialize()
        gram = matmul((matrix * row_weights[:, None]).T, matrix)
        return (gram + gram.T) / 2

    def __mul__(self, other: Array) -> Array:
        return self.materialize() * other

    def materialize(self) -> Array:
        matrix = self.values
        if self.start is not None:
            matrix = lax.dynamic_slice_in_dim(matrix, self.start, self.row_count)
        if self.center is not None:
            matrix = (matrix.astype(self.center.dtype) - self.center) * self.factor
        return matrix.astype(self.dtype) ** self.power


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class DeferredGrams:
    """Stands in a computation's result for the stack of X^T diag(v) X, for each column v.

    A second program computes them, because only there are the row weights an argument. Each Gram
    matrix is linear in its column, so sums and differences of this pytree remain valid.
    """

    row_weights: Array  # A vector is one column.
