"""Rows in the host's memory, summed on the CPU's threads.

Hot computations on large dense data run compiled. The others run on NumPy, where BLAS and SciPy
are as fast as XLA and nothing waits for a compiler.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import jax
import numpy as np
import scipy.sparse

from jaxlogreg.core.arrays import Array
from jaxlogreg.resources.devices import cpu
from jaxlogreg.resources.parts import even_slices
from jaxlogreg.resources.threads import own_threads, share_out
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.chunks import CHUNK_BYTES, Chunks, Span
from jaxlogreg.rows.compressed import CompressedRows
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.scaling import Scaling

T = TypeVar("T")
Results = Iterable[tuple[slice | np.ndarray, Any]]  # Some rows, and the computation's result.

_BLOCK_VALUES = 1 << 18  # NumPy's temporaries for a block of this size stay in the cache.
_LEAST_ROWS, _MOST_ROWS = 1024, 16384  # Fewer starve BLAS; more push vectors out of the cache.
_ENTRIES_PER_COLUMN, _SPARSE_ENTRIES = 100, 1 << 19  # At least, in a block with sparse columns.
_NARROW_COLUMNS = 40
_MATRIX_COLUMNS = 400
_ROW_COST = 30  # A row's exponential and logarithm cost about as much as this many columns.
_COMPILE_FROM = 3 << 20  # Below this many values, a whole fit on NumPy takes milliseconds.
_DISPATCH_FROM = 1 << 20  # Below this many, NumPy has finished before the threads have started.


@dataclass(frozen=True, eq=False)
class HostRows(HeldRows):
    kernel_is_shared: bool = False  # A sample or a part of large data reuses its compiled kernel.
    streamed_bytes: int | None = None  # The usual size of a part, if this is loaded for each pass.

    @classmethod
    def of(cls, block: Block, **fields: Any) -> Self:
        """Float32 is computed in float32, and all else in float64."""
        dtype = np.dtype(np.float32 if block.features.dtype == np.float32 else np.float64)
        return cls(*block, dtype=dtype, device=cpu(), **fields)

    def sum(self, computation: Callable[..., T], *args: Any, hot: bool = False) -> T:
        if (whole := self._only_block) is not None:
            self.tally.passes += 1
            return computation(whole, *args)

        def add_up(results: Results) -> T:
            return total(result for _, result in results)

        shares = self._pass(computation, args, add_up, hot, per_row=False)
        return shares[0] if len(shares) == 1 else total(shares)

    def map(self, computation: Callable[..., Array], *args: Any, hot: bool = False) -> np.ndarray:
        empty = computation(self.block(slice(0)), *self.cast(args))
        values = np.empty((self.n_rows, *empty.shape[1:]), self.dtype, order="F")

        def store(results: Results) -> None:
            for rows, result in results:  # A chunk's result runs on past its rows.
                values[rows] = result[: len(self.labels[rows])]

        self._pass(computation, args, store, hot and not self._has_matrices, per_row=True)
        return values

    def prepare(self, computation: Callable[..., Any], *args: Any) -> None:
        if self._compiles and self._chunks.spans:
            self._chunks.compile(computation, False, self.cast(args))

    def take(self, indices: np.ndarray, weights: np.ndarray) -> HeldRows:
        shared = self._compiles
        return self._sample(self.picked(indices), weights, scaling=None, kernel_is_shared=shared)

    def scaled(self, scaling: Scaling) -> Self:
        rows = super().scaled(scaling)
        if self._is_large or self.streamed_bytes:
            return rows
        # Small data is scaled once, and in float64 so that no rounding error is built in.
        rows = rows.in_double()
        features = np.array(rows.features, np.float64, order="F" if self._is_narrow else "K")
        assert rows.scaling is not None
        features -= rows.scaling.centre
        features *= rows.scaling.factor
        return replace(rows, features=features, scaling=None)

    def picked(self, indices: np.ndarray) -> Block:
        return self.arrays.at(indices, self._picked_features(indices))

    def block(self, indices: np.ndarray | slice = slice(None)) -> Block:
        """Rows as one block."""
        return self._dense_block(indices)._replace(sparse=self.sparse and self.sparse[indices])

    def block_for_jax(self, stack: np.ndarray | None = None) -> Block:
        dense = self._dense_block(slice(None) if stack is None else stack)
        return dense._replace(sparse=self.sparse and self.sparse.for_jax(stack))

    def whole_is_cheap(self) -> bool:
        return not self._is_large

    @property
    def _is_large(self) -> bool:
        work = self.n_rows * (self.row_size + _ROW_COST)
        return work >= (_DISPATCH_FROM if self.kernel_is_shared else _COMPILE_FROM)

    @property
    def _is_narrow(self) -> bool:
        """NumPy is slow along a short axis, so such rows are best held column by column."""
        return self.sparse is None and self.n_columns <= _NARROW_COLUMNS

    @property
    def _compiles(self) -> bool:
        """SciPy is as fast on sparse columns, and BLAS on a large matrix of weights."""
        suits_xla = not self._has_matrices or self.n_columns <= _MATRIX_COLUMNS
        return self._is_large and self.sparse is None and suits_xla and self.device is not None

    @property
    def _has_matrices(self) -> bool:
        """Whether a row has several logits: one for each class, or for each of several models."""
        return self.n_classes is not None or (self.weights is not None and self.weights.ndim == 2)

    @cached_property
    def _chunks(self) -> Chunks:
        scaling = self.cast(self.scaling or Scaling.identity(self.n_columns))
        # An array that is smaller than a chunk has to be copied.
        chunk_bytes = self.streamed_bytes // 3 if self.streamed_bytes else CHUNK_BYTES
        with own_threads() as threads:
            return Chunks(self.arrays, scaling, threads, self._has_matrices, chunk_bytes)

    @cached_property
    def _only_block(self) -> Block | None:
        """For so few rows that the bookkeeping of a pass would take as long as its arithmetic."""
        n_logits = self.n_classes or 1
        is_small = (
            self.n_rows * (self.row_size + n_logits) <= 2 * _BLOCK_VALUES
            and self.n_rows <= _MOST_ROWS
        )
        is_plain = self.dtype == np.float64 and (self.weights is None or self.weights.ndim == 1)
        return self.block() if is_small and is_plain else None

    @cached_property
    def _blocks(self) -> dict[tuple[int, int], Block]:
        return {}

    def _kept_block(self, rows: slice | np.ndarray) -> Block:
        """Made once, if it is only a view of X, since that takes a good part of a short pass."""
        is_array = isinstance(self.features, np.ndarray)
        is_view = is_array and self.scaling is None and self.features.dtype == self.dtype
        if not (isinstance(rows, slice) and (is_view or self.features.size == 0)) or self._compiles:
            return self.block(rows)
        if (key := (rows.start, rows.stop)) not in self._blocks:
            self._blocks[key] = self.block(rows)
        return self._blocks[key]

    def _slices(self, n_rows: int, args: Any = ()) -> list[slice]:
        width = self.work_width(args)
        most = min(max(_BLOCK_VALUES // width, _LEAST_ROWS), _MOST_ROWS)
        if self.sparse is not None:  # Each block's sums are as long as the matrix is wide.
            wide = _ENTRIES_PER_COLUMN * self.sparse.count // max(self.row_size, 1)
            most = max(most, min(max(wide, _SPARSE_ENTRIES // width), -(-n_rows // 2)))
        return even_slices(n_rows, 1 if n_rows <= most else 2 * -(-n_rows // (2 * most)))

    def _picked_features(self, indices: np.ndarray) -> np.ndarray:
        features = np.empty((len(indices), self.features.shape[1]), self.dtype)

        def fill(parts: Sequence[slice]) -> None:
            for part in parts:
                features[part] = self._features(indices[part])

        share_out(fill, self._slices(len(indices)))
        return features

    def _features(self, indices: np.ndarray | slice) -> Any:
        whole = self.features
        is_by_row = isinstance(whole, np.ndarray) and whole.flags.c_contiguous
        # `take` copies each row at once, which indexing does not.
        picked = (
            whole.take(indices, 0)
            if is_by_row and not isinstance(indices, slice)
            else whole[indices]
        )
        features = picked.astype(self.dtype, copy=False)
        return self.cast(self.scaling).apply(features) if self.scaling else features

    def _dense_block(self, indices: np.ndarray | slice) -> Block:
        labels = self.labels[indices].astype(self.dtype)
        weights = np.ones_like(labels) if self.weights is None else self.weights[indices]
        weights = weights.astype(self.dtype, copy=False)
        offsets = None if self.offsets is None else self.offsets[indices].astype(self.dtype)
        return Block(self._features(indices), labels, weights, None, offsets)

    def _pass(
        self,
        computation: Callable[..., Any],
        args: Any,
        collect: Callable[[Results], T],
        hot: bool,
        per_row: bool,
    ) -> list[T]:
        """What `collect` makes of each thread's share of the rows."""
        self.tally.passes += 1
        args = self.cast(args)

        def on_numpy(parts: Sequence[slice | np.ndarray]) -> T:
            return collect((rows, computation(self._kept_block(rows), *args)) for rows in parts)

        if not (hot and self._compiles and self._chunks.spans):
            return share_out(on_numpy, self._slices(self.n_rows, args))
        run = self._chunks.runner(computation, per_row, args)

        def compiled(spans: Sequence[Span]) -> T:
            return collect(zip((span.rows for span in spans), run(spans), strict=True))

        leftover = [on_numpy([self._chunks.leftover])] if len(self._chunks.leftover) else []
        return share_out(compiled, self._chunks.spans) + leftover


def as_block(
    X: Any, labels: np.ndarray, weights: Any = None, offsets: Any = None, clusters: Any = None
) -> Block:
    """`X` is as from `as_features`."""
    block = Block(X, labels, weights, None, offsets, clusters)
    if not scipy.sparse.issparse(X):
        return block
    return block._replace(features=np.empty((X.shape[0], 0)), sparse=CompressedRows.of(X))


def total(trees: Iterable[T]) -> T:
    """The leaf-by-leaf sum in float64, holding one term at a time."""
    remaining = iter(trees)
    leaves, structure = jax.tree.flatten(next(remaining))
    totals = [np.asarray(leaf).astype(np.float64, copy=not leaf.flags.writeable) for leaf in leaves]
    for tree in remaining:
        for total, leaf in zip(totals, jax.tree.leaves(tree), strict=True):
            total += leaf
    return jax.tree.unflatten(structure, totals)
