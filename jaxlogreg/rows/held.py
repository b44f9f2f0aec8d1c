"""Rows that are all at hand, as arrays on the host or on one device."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import Any, Self, TypeVar

import jax
import numpy as np

from jaxlogreg.core.arrays import Array, jit_on_device
from jaxlogreg.data.indexing import find_nonzero
from jaxlogreg.resources.parts import even_slices
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.highest import Highest
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.rows.source import Extent, Rows, Tally
from jaxlogreg.rows.sparse import Sparse

T = TypeVar("T")
_TEMPORARIES = 8  # Arrays as large as the logits that a computation holds at once.


@dataclass(frozen=True, eq=False)
class HeldRows(Rows):
    """All the data, a sample of it, or one of its parts. The first fields are a `Block`'s."""

    features: Any  # An array or Columns.
    labels: Any  # Two classes may be booleans. In a fit, these arrays are where `features` is.
    weights: Any = None
    sparse: Sparse | None = None
    offsets: Any = None
    clusters: Any = None
    scaling: Scaling | None = None  # Of `features`. Sparse columns keep their zeros.
    first_row: int = 0  # Its position among all the rows, if it is a part.

    @cached_property
    def extent(self) -> Extent:
        sparse, (n_rows, n_dense) = self.sparse, self.features.shape
        n_sparse, n_entries = (sparse.count, sparse.n_entries) if sparse else (0, 0)
        n_bytes = self.features.nbytes + (sparse.n_bytes if sparse else 0)
        has = (each is not None for each in (self.weights, self.offsets, self.clusters))
        return Extent(n_rows, n_dense, n_sparse, n_entries, n_bytes, *has)

    @property
    def span(self) -> slice:
        """Where it lies among all the rows."""
        return slice(self.first_row, self.first_row + self.n_rows)

    @property
    def arrays(self) -> Block:
        """As they are held: unscaled, and in any type."""
        return Block(*(getattr(self, name) for name in Block._fields))

    def within(self, indices: np.ndarray) -> np.ndarray:
        """Those of some ascending positions among all the rows that are its own, from its start."""
        first, end = indices.searchsorted([self.span.start, self.span.stop])
        return indices[first:end] - self.first_row

    def folded(
        self, work: Callable[["HeldRows"], T], merge: Callable[[T, T], T] = add, passes: int = 0
    ) -> T:
        return work(self)

    def reweighted(self, change: Callable[["HeldRows"], "HeldRows"]) -> "HeldRows":
        return replace(change(self), tally=Tally())

    def times(self, weights: Array) -> Self:
        """With its own weights multiplied by these. Either may have a column for each fold."""
        if self.weights is None:
            return replace(self, weights=self.send_row_array(weights))
        return replace(self, weights=_multiply_weights(weights, self.weights))

    def send_row_array(self, array: T) -> T:
        """Return an array with an entry for each row, stored where the features are."""
        return array

    def select_rows(self, mask: Array) -> "HeldRows":
        """Return a copy or a view whose sums are over the rows where `mask` is true."""
        indices = find_nonzero(mask)
        return self.take(indices, np.ones(len(indices)))

    def compute_row_values(
        self, computation: Callable[..., Array], *args: Any, hot: bool = False
    ) -> Array:
        """`map`, with the result left on the device that computes it."""
        return self.map(computation, *args, hot=hot)

    def drawn(self, most: int, seed: int, score: Callable[..., Array], *args: Any) -> Highest:
        """One pass: the rows whose scores are highest, once divided by uniform random numbers."""
        return Highest.of(
            most, self.first_row, self.compute_row_values(score, *args, hot=True), seed
        )

    def work_width(self, args: Any = ()) -> int:
        """How many values a computation with these arguments holds for each row."""
        n_logits = max(map(np.size, jax.tree.leaves(args)), default=0) // self.n_columns
        return max(self.row_size + _TEMPORARIES * max(n_logits - 1, 0), 1)

    def scaled(self, scaling: Scaling) -> Self:
        dense = Scaling(*(part[: self.extent.n_dense] for part in scaling))
        return replace(self, scaling=self.scaling.then(dense) if self.scaling else dense)

    def in_double(self) -> Self:
        return self if self.dtype == np.float64 else replace(self, dtype=np.dtype(np.float64))

    def with_columns(self, kept: np.ndarray) -> Self:
        dense = np.flatnonzero(kept[: self.extent.n_dense])
        return replace(
            self,
            features=self._feature_columns(dense),
            sparse=self.sparse and self.sparse.only(kept[self.extent.n_dense :]),
            scaling=self.scaling and Scaling(*(part[dense] for part in self.scaling)),
            tally=Tally(),
        )

    def sliced(self, count: int) -> list[Self]:
        """As up to that many parts, which share its memory on the host."""
        return [*map(self._at, even_slices(self.n_rows, count))]

    def in_round_parts(self, most_rows: int) -> list[Self]:
        """All but the last have a power of two rows."""
        size = 1 << (most_rows.bit_length() - 1)
        return [self._at(slice(start, start + size)) for start in range(0, self.n_rows, size)]

    @abstractmethod
    def block_for_jax(self, stack: np.ndarray | None = None) -> Block:
        """All the rows as a pytree; or a stack of blocks, one for each row of `stack`."""

    def _feature_columns(self, columns: np.ndarray) -> Any:
        return self.features.take(columns, axis=1)

    def _at(self, rows: slice) -> Self:
        arrays = self.arrays.at(rows)._asdict()
        return replace(self, **arrays, first_row=self.first_row + rows.start)

    def _sample(self, block: Block, weights: np.ndarray, **changes: Any) -> Self:
        return replace(self, **block._asdict(), first_row=0, tally=Tally(), **changes).times(
            weights
        )


@jit_on_device
def _multiply_weights(first: Array, second: Array) -> Array:
    return (first.T * second.T).T
