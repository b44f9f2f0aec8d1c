"""A block of rows: all that a computation knows about the data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core.arrays import Array, matmul, namespace
from jaxlogreg.core.logistic import Params
from jaxlogreg.data.matrices.scaled import ScaledMatrix
from jaxlogreg.inputs.columns import Columns
from jaxlogreg.rows.sparse import SparseBlock

_WORTH_SKIPPING = 0.15  # With this share of rows at weight 0, gathering the others is quicker.


class Block(NamedTuple):
    """Rows, with their labels and weights. Padding has weight 0.

    Its matrix X is the dense `features`, followed by the columns of `sparse`. A label is a share of
    the positive class, or else the position of one of several classes. Weights for X, and values
    for its rows, may have any further axes.
    """

    features: Any
    labels: Any
    weights: Any = None  # A computation always gets some.
    sparse: Any = None  # A SparseBlock. On NumPy it is a Sparse, whose rows can be picked.
    offsets: Any = None
    clusters: Any = None  # A 64-bit key for each row.

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    @property
    def n_bytes(self) -> int:
        return sum(leaf.nbytes for leaf in jax.tree.leaves(self))

    def at(self, rows: np.ndarray | slice, features: Any = None) -> "Block":
        """Some of the rows, whose `features` may be at hand already."""
        if features is None and isinstance(self.features, Columns):
            features = Columns([vector[rows] for vector in self.features.vectors])
        rest = (None if each is None else each[rows] for each in self[1:])
        return Block(self.features[rows] if features is None else features, *rest)

    def logits(self, params: Params) -> Array:
        """X w + b."""
        weights, width = _as_matrix(params.weights), self.features.shape[1]
        if isinstance(self.features, ScaledMatrix):
            z = self.features.matvec(weights[:width])
        elif weights.ndim == 1:
            z = matmul(self.features, weights[:width])
        else:  # Each column of the result is then contiguous.
            z = matmul(weights[:width].T, self.features.T).T
        if self.sparse is not None:
            z += self.sparse.times(weights[width:])
        z = _with_axes(z, params.weights)
        return z if params.bias is None else z + params.bias

    def shifted(self, logits: Array) -> Array:
        return logits if self.offsets is None else logits + self.offsets

    def transposed_product(self, values: Array) -> Params:
        """The transpose of `logits`: X^T v and the sum of v."""
        return Params(_column_sums(self.features, self.sparse, values), values.sum(axis=0))

    def gram(self, values: Array) -> Array:
        """X^T diag(v) X, for a vector v >= 0."""
        xp, features, sparse = namespace(values), self.features, self.sparse
        if xp is np and np.count_nonzero(values) < (1 - _WORTH_SKIPPING) * len(values):
            rows = np.flatnonzero(values)
            features, sparse, values = features[rows], sparse and sparse[rows], values[rows]
        # BLAS halves the work when both factors are the same array.
        root = features * xp.sqrt(values)[:, None]
        dense = matmul(root.T, root)
        if sparse is None:
            return dense
        cross = sparse.transposed_times(features * values[:, None])
        return xp.block([[dense, cross.T], [cross, sparse.gram(values)]])

    def gram_diagonal(self, values: Array) -> Array:
        return self.squared().transposed_product(values).weights

    def dense(self) -> np.ndarray:
        """X itself, on the host."""
        if self.sparse is None:
            return np.asarray(self.features)
        return np.hstack([self.features, self.sparse.matrix.toarray()])

    def squared(self) -> "Block":
        """With each entry of X squared."""
        dense, sparse = self.features, self.sparse and self.sparse.squared()
        squares = dense.square() if isinstance(dense, ScaledMatrix) else dense * dense
        return self._replace(features=squares, sparse=sparse)


def joined(blocks: Sequence[Block]) -> Block:
    """The rows of blocks on the host, one after another."""
    if len(blocks) == 1:
        return blocks[0]
    dense = (block._replace(sparse=None) for block in blocks)
    first, sparse = blocks[0].sparse, [block.sparse for block in blocks]
    block = jax.tree.map(lambda *arrays: np.concatenate(arrays), *dense)
    return block._replace(sparse=first and first.joined(sparse))


def _column_sums(dense: Any, sparse: SparseBlock | None, values: Array) -> Array:
    matrix = _as_matrix(values)
    sums = dense.rmatvec(matrix) if isinstance(dense, ScaledMatrix) else matmul(matrix.T, dense).T
    if sparse is not None:
        rest = sparse.transposed_times(matrix)
        sums = namespace(values).concatenate([sums, rest]) if len(sums) else rest
    return _with_axes(sums, values)


def _as_matrix(array: Array) -> Array:
    return array if array.ndim <= 2 else array.T.reshape(-1, len(array)).T


def _with_axes(matrix: Array, like: Array) -> Array:
    """Undoes `_as_matrix(like)`."""
    return matrix if like.ndim <= 2 else matrix.T.reshape(*like.shape[:0:-1], len(matrix)).T
