"""Runs any computation over the blocks of rows on an accelerator, with XLA.

The host queues one compiled call for each block, and does not wait between them. Inside a compiled
loop, the scaling would not be an argument of the program, and XLA would copy each block.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlogreg.core.arrays import Array, jit_on_device
from jaxlogreg.data.indexing import select_columns
from jaxlogreg.data.matrices.scaled import DeferredGrams, ScaledMatrix
from jaxlogreg.rows.block import Block


class _GramStack(NamedTuple):
    """Stacking on the device would compile a program with an argument for each matrix."""

    grams: list[Array]


def sum_blocks(computation: Callable[..., Any], data: Block, args: Any, block_size: int) -> Any:
    """Return the sum on the host, in float64. `data.features` is a `ScaledMatrix`."""

    def resolve_grams(matrix: ScaledMatrix, leaf: Any) -> Any:
        if not isinstance(leaf, DeferredGrams):
            return leaf
        weights = leaf.row_weights
        indices = range(weights.size // len(weights))
        columns = [weights] if weights.ndim == 1 else map(partial(select_columns, weights), indices)
        return _GramStack([_compute_gram(matrix, column) for column in columns])

    results = (
        jax.tree.map(partial(resolve_grams, matrix), result, is_leaf=_is_deferred)
        for matrix, result in _run_blocks(computation, data, args, block_size)
    )
    total = jax.device_get(reduce(partial(jax.tree.map, _add), results))
    return jax.tree.map(
        lambda node: np.array(node.grams if isinstance(node, _GramStack) else node, np.float64),
        total,
        is_leaf=lambda node: isinstance(node, _GramStack),
    )


def map_blocks(
    computation: Callable[..., Any], data: Block, args: Any, block_size: int
) -> Iterator[tuple[int, Array]]:
    """Yield each block's first row, and the computation's values for its rows on the device."""
    results = (result for _, result in _run_blocks(computation, data, args, block_size, False))
    return zip(_list_starts(data.n_rows, block_size), results, strict=True)


@jit_on_device
def concatenate_blocks(blocks: Any, *, starts: tuple[int, ...], row_count: int) -> Array:
    """Join the results of `map_blocks`, without their overlap and any padding."""
    sizes = np.diff([*starts, starts[-1] + len(blocks[-1])])
    pieces = [block[:size] for block, size in zip(blocks, sizes, strict=True)]
    return jnp.concatenate(pieces)[:row_count]


@jit_on_device
def cast_row_arrays(block: Block, *, dtype: np.dtype) -> Block:
    """Return `block` with weights, and with all but its class indices in `dtype`."""
    labels = block.labels if block.labels.dtype.kind == "i" else block.labels.astype(dtype)
    weights = (
        jnp.ones(labels.shape, dtype) if block.weights is None else block.weights.astype(dtype)
    )
    offsets = None if block.offsets is None else block.offsets.astype(dtype)
    return block._replace(labels=labels, weights=weights, offsets=offsets)


def _list_starts(row_count: int, size: int) -> list[int]:
    """The last block overlaps the one before it, in order to have the same size."""
    return [min(start, row_count - size) for start in range(0, row_count, size)]


def _run_blocks(
    computation: Callable[..., Any], data: Block, args: Any, size: int, masks_overlap: bool = True
) -> Iterator[tuple[ScaledMatrix, Any]]:
    """Yield each block's features and result."""
    if size == data.n_rows:
        yield data.features, _run_block(computation, data, None, args)
        return
    starts = np.array(_list_starts(data.n_rows, size))
    masked_counts = (np.arange(len(starts)) * size - starts) * masks_overlap
    scalars = [*zip(starts, masked_counts, strict=True)]
    for start, masked_count in jax.device_put(scalars, data.labels.sharding):
        matrix = replace(data.features, start=start, row_count=size)
        yield matrix, _run_block(computation, data._replace(features=matrix), masked_count, args)


@partial(jax.jit, static_argnums=0)
def _run_block(
    computation: Callable[..., Any], data: Block, masked_count: Array | None, args: Any
) -> Any:
    """Run on the rows that `data.features` selects, with weight 0 for the first `masked_count`."""
    matrix, block = data.features, data._replace(features=None)
    if matrix.start is not None:
        block = jax.tree.map(
            lambda array: lax.dynamic_slice_in_dim(array, matrix.start, matrix.row_count), block
        )
    block = cast_row_arrays(block, dtype=matrix.dtype)
    if masked_count is not None:
        is_counted = jnp.arange(matrix.row_count) >= masked_count
        block = block._replace(weights=(block.weights.T * is_counted).T)
    return computation(block._replace(features=matrix), *args)


@jax.jit
def _compute_gram(matrix: ScaledMatrix, row_weights: Array) -> Array:
    return matrix.astype(row_weights.dtype).compute_gram(row_weights).astype(np.float64)


@jax.jit
def _add(total: Array, term: Array) -> Array:
    return total.astype(np.float64) + term


def _is_deferred(node: Any) -> bool:
    return isinstance(node, DeferredGrams)
