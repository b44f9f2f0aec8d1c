"""Cuts a host array into chunks for the compiled CPU pass, without copying it where possible."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.inputs.columns import Columns
from jaxlogreg.resources.cache import ALIGNMENT
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.cpu_kernel import FEW_COLUMNS, Chunk, kernel
from jaxlogreg.rows.scaling import Scaling

_BLOCK_BYTES = 16 << 10  # With its scaled copy, a block fills a first-level cache.
_BLOCK_ROWS = (16, 32)  # Fewer waste vector lanes; with more, reading and arithmetic take turns.
_NARROW_BLOCK_ROWS = 64  # For the kernel's few columns, which are all arithmetic.
_COLUMN_MAJOR_BLOCK_ROWS = 128
_MATRIX_BLOCK_ROWS = 512
CHUNK_BYTES = 32 << 20  # Long enough that dispatch is a small share of a chunk's time.
_COPIED_CHUNK_BYTES = 8 << 20  # A copy should still be in the cache when it is used.
_CHUNK_ROWS = 1 << 17  # Bounds the rounding error of a float32 sum within a chunk.


class Span(NamedTuple):
    rows: slice
    chunk: Chunk  # Its window is None if the rows have to be copied for each pass.


class Chunks:
    """Whole blocks of an array's rows as `spans`, and the few other rows as `leftover`."""

    def __init__(
        self, arrays: Block, scaling: Scaling, threads: int, for_matrices: bool, chunk_bytes: int
    ) -> None:
        """`scaling` is in the precision in which to compute. `for_matrices` is as for `kernel`."""
        features, labels, weights, _, offsets, _ = arrays
        n_rows, n_columns = features.shape
        self._features, self._dtype = features, scaling.centre.dtype
        self._scaling = scaling
        self._staging = threading.local()

        row_bytes = n_columns * self._dtype.itemsize
        unit = _MATRIX_BLOCK_ROWS if for_matrices else _COLUMN_MAJOR_BLOCK_ROWS
        chunk_bytes = chunk_bytes if _is_viewable(features) else _COPIED_CHUNK_BYTES
        self._chunk_rows = max(min(chunk_bytes // row_bytes, _CHUNK_ROWS) // unit, 1) * unit
        self._window_size = self._chunk_rows * n_columns + ALIGNMENT
        flat, skipped = self._aligned_values()
        self._is_column_major = flat is None and _lies_by_column(features)
        is_small = not (self._is_column_major or for_matrices)
        self.block_rows = _block_rows(n_columns, row_bytes) if is_small else unit
        self._for_matrices = for_matrices

        first = -(-skipped // n_columns)
        end = n_rows if flat is None else min(n_rows, (skipped + len(flat)) // n_columns)
        n_blocks = (end - first) // self.block_rows
        rounds = -(-n_blocks * self.block_rows // (self._chunk_rows * threads))
        n_spans = min(rounds * threads, n_blocks)
        cuts = first + np.arange(n_spans + 1) * n_blocks // max(n_spans, 1) * self.block_rows
        self.leftover = np.r_[0:first, cuts[-1] : n_rows]

        spans = [slice(start, stop) for start, stop in pairwise(cuts.tolist())]
        chunks = [
            Chunk(
                *self._window(flat, rows.start * n_columns - skipped),
                np.int32((rows.stop - rows.start) // self.block_rows),
                _padded(labels[rows], self._chunk_rows, labels.dtype),
                _ones(self._chunk_rows, self._dtype)
                if weights is None
                else _padded(weights[rows], self._chunk_rows, self._dtype),
                None if offsets is None else _padded(offsets[rows], self._chunk_rows, self._dtype),
            )
            for rows in spans
        ]
        self.spans = list(map(Span, spans, chunks))

    def compile(self, computation: Callable[..., Any], per_row: bool, args: Any) -> Future[Any]:
        window = self.spans[0].chunk.window
        if window is None:
            window = self._staged_window()
        chunk = self.spans[0].chunk._replace(window=window)
        return kernel(
            computation, self.block_rows, self._for_matrices, per_row, chunk, self._scaling, args
        )

    def runner(
        self, computation: Callable[..., Any], per_row: bool, args: Any
    ) -> Callable[[Sequence[Span]], list[Any]]:
        """A function that gives the computation's result for each of some spans."""
        compiled = self.compile(computation, per_row, args).result()

        def run(spans: Sequence[Span]) -> list[Any]:
            with jax.enable_x64(True):  # This setting belongs to the thread.
                results = [
                    jax.block_until_ready(compiled(self._loaded(span), self._scaling, args))
                    for span in spans
                ]
            return jax.tree.map(np.asarray, results)

        return run

    def _loaded(self, span: Span) -> Chunk:
        """The span's chunk. A copied one lasts until this thread's next call."""
        if span.chunk.window is not None:
            return span.chunk
        window, features = self._staged_window(), self._features
        length = span.rows.stop - span.rows.start
        if isinstance(features, Columns):
            np.stack([vector[span.rows] for vector in features.vectors], out=window[:, :length])
        elif self._is_column_major:  # Transposing would cost several passes.
            window[:, :length] = features[span.rows].T
        else:
            window[: length * features.shape[1]].reshape(length, -1)[:] = features[span.rows]
        return span.chunk._replace(window=window)

    def _staged_window(self) -> np.ndarray:
        if not hasattr(self._staging, "window"):
            window = _aligned_empty(self._window_size, self._dtype)
            if self._is_column_major:
                window = window[:-ALIGNMENT].reshape(-1, self._chunk_rows)
            self._staging.window = window
        return self._staging.window

    def _aligned_values(self) -> tuple[np.ndarray | None, int]:
        """All the values that aligned windows can reach, and how many come before them."""
        features, least = self._features, self._window_size + 2 * ALIGNMENT
        if features.size < least and not isinstance(features, Columns):
            flat = _aligned_empty(least, self._dtype)
            flat[: features.size].reshape(features.shape)[:] = features
            return flat, 0
        if not _is_viewable(features):
            return None, 0
        skipped = -features.ctypes.data % ALIGNMENT // features.itemsize
        flat = features.reshape(-1)[skipped:]
        return flat[: len(flat) - (len(flat) - self._window_size) % ALIGNMENT], skipped

    def _window(self, flat: np.ndarray | None, position: int) -> tuple[Any, Any]:
        """An aligned view that holds a chunk starting at `position`, and the chunk's offset."""
        if flat is None:
            return None, np.int32(0)
        start = min(position, len(flat) - self._window_size)
        start -= start % ALIGNMENT
        return flat[start : start + self._window_size], np.int32(position - start)


def _block_rows(n_columns: int, row_bytes: int) -> int:
    if n_columns <= FEW_COLUMNS:
        return _NARROW_BLOCK_ROWS
    fitting = 1 << (max(_BLOCK_BYTES // row_bytes, 1).bit_length() - 1)
    return int(np.clip(fitting, *_BLOCK_ROWS))


def _lies_by_column(features: np.ndarray | Columns) -> bool:
    return isinstance(features, Columns) or abs(features.strides[0]) < abs(features.strides[1])


def _is_viewable(features: np.ndarray | Columns) -> bool:
    if isinstance(features, Columns):
        return False
    known_to_jax = features.dtype.isnative and features.itemsize <= 8
    return features.flags.c_contiguous and features.flags.aligned and known_to_jax


def _aligned_empty(size: int, dtype: np.dtype) -> np.ndarray:
    spare = np.empty(size + ALIGNMENT, dtype)
    start = -spare.ctypes.data % ALIGNMENT // dtype.itemsize
    return spare[start : start + size]


def _padded(values: np.ndarray, size: int, dtype: np.dtype) -> np.ndarray:
    """`values` at the start of a buffer of `size`. The kernel never reads the rest."""
    shape = size, *values.shape[1:]
    buffer = _aligned_empty(math.prod(shape), dtype).reshape(shape)
    buffer[: len(values)] = values
    return buffer


@lru_cache(maxsize=4)
def _ones(size: int, dtype: np.dtype) -> Any:
    return _padded(np.ones(size), size, dtype)
