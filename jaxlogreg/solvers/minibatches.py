"""Shuffles rows into minibatches, through a buffer if they are not all at hand."""

from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np

from jaxlogreg.rows.block import Block
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.source import Rows

# Rows that are shuffled together. Fixed, so that streamed runs agree whatever their budgets.
_BUFFER_BYTES = 16 << 20
_RUNS = 512  # Of neighbouring rows, from all over the data, which may be sorted.


def stacks(rows: Rows, shape: tuple[int, int], seed: int, skipped: int) -> Iterator[Block]:
    """Endless stacks of minibatches, after the first `skipped` stacks."""
    size = shape[0] * shape[1]
    if isinstance(rows, HeldRows):
        for indices in shuffled(rows.n_rows, rows.n_rows, size, seed, skipped * size):
            yield rows.block_for_jax(indices.reshape(shape))
    buffer = int(_BUFFER_BYTES / rows.row_bytes)
    window = max(buffer // size, 1) * size
    for indices in shuffled(rows.n_rows, buffer, window, seed, skipped * size):
        distinct, positions = np.unique(indices, return_inverse=True)
        some = rows.take(distinct, np.ones(len(distinct)))
        yield from map(some.block_for_jax, positions.reshape(-1, *shape))


def shuffled(n_rows: int, buffer: int, size: int, seed: int, skipped: int) -> Iterator[np.ndarray]:
    """Runs of `size` indices from one epoch after another, so that no row is lost."""
    first, skipped = divmod(skipped, n_rows)
    epochs = (_epoch(n_rows, buffer, np.random.default_rng([seed, each])) for each in count(first))
    return _cut((indices for epoch in epochs for indices in epoch), size, skipped)


def _epoch(n_rows: int, buffer: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if n_rows <= buffer:
        yield rng.permutation(n_rows)
        return
    # The data is cut into stretches, and each buffer has a run of rows from each stretch.
    n_buffers = -(-n_rows // max(buffer, _RUNS))
    turns, phases = rng.permutation(n_buffers), rng.integers(n_buffers, size=_RUNS)
    length = n_rows / (_RUNS * n_buffers)
    for turn in turns:
        runs = np.arange(_RUNS) * n_buffers + (turn + phases) % n_buffers
        starts, ends = (np.round(each * length).astype(int) for each in (runs, runs + 1))
        yield rng.permutation(np.concatenate([*map(np.arange, starts, ends)]))


def _cut(arrays: Iterable[np.ndarray], size: int, skipped: int) -> Iterator[np.ndarray]:
    pending: list[np.ndarray] = []
    length = 0
    for array in arrays:
        array, skipped = array[skipped:], max(skipped - len(array), 0)
        while length + len(array) >= size:
            yield np.concatenate([*pending, array[: size - length]])
            array, pending, length = array[size - length :], [], 0
        pending.append(array)
        length += len(array)
