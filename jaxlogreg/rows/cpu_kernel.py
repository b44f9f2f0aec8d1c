"""The compiled CPU pass over one chunk. It reads each row from memory once.

A block is small enough to stay in the first-level cache while the computation uses it twice, for
the logits and for the gradient. A chunk's buffers have one size for a given width, and the number
of blocks is an argument, so a new row count compiles nothing.
"""

from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxlogreg.core.arrays import Array
from jaxlogreg.core.logistic import Params
from jaxlogreg.resources.devices import cpu
from jaxlogreg.resources.threads import in_background
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.loop import adding, over_blocks, writing
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.rows.xla_cpu import as_one_function, compile_marked

_OPTIMIZATION_LEVEL = 1  # The code is as fast as at 3, and is ready a fifth sooner.
_VECTORISED_COLUMNS = 32  # XLA leaves a product with fewer columns scalar, so those are padded.
FEW_COLUMNS = 8  # Up to here, padding would cost more than it gains.


class Chunk(NamedTuple):
    """Whole blocks of rows within fixed-size buffers."""

    window: Array  # Flat and row after row; or of shape (columns, rows).
    start: Array  # Where the first row starts in a flat window.
    n_blocks: Array
    labels: Array
    weights: Array
    offsets: Array | None


def kernel(
    computation: Callable[..., Any],
    block_rows: int,
    for_matrices: bool,
    per_row: bool,
    *arguments: Any,
) -> Future[Callable[..., Any]]:
    """`computation` as a function of a chunk, its scaling and a tuple of further arguments.

    It is compiled in the background, once, for arguments of the shapes and types of `arguments`.
    `for_matrices` is for a matrix of weights, on which XLA's own products are the fastest.
    """
    leaves, structure = jax.tree.flatten(arguments)
    types = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    return _compiling(computation, block_rows, for_matrices, per_row, structure, types)


@cache
def _compiling(
    computation: Callable[..., Any],
    block_rows: int,
    for_matrices: bool,
    per_row: bool,
    structure: Any,
    types: Any,
) -> Future[Callable[..., Any]]:
    marked = (lambda function: function) if for_matrices else as_one_function

    def over_chunk(chunk: Chunk, scaling: Scaling, args: tuple[Any, ...]) -> Any:
        dtype = chunk.weights.dtype

        def compute(index: Array) -> Any:
            return computation(
                _block(chunk, scaling, index * block_rows, block_rows, for_matrices), *args
            )

        if per_row:
            step = writing(compute, lambda index: index * block_rows)
            start = jnp.zeros_like(chunk.weights)
        else:
            step, start = adding(compute, dtype)
        return over_blocks(chunk.n_blocks, marked(step), start)

    shapes = structure.unflatten(jax.ShapeDtypeStruct(*each) for each in types)
    with jax.enable_x64(True), jax.default_device(cpu()):
        lowered = jax.jit(marked(over_chunk)).lower(*shapes)
    if for_matrices:
        return in_background(lowered.compile)
    return in_background(lambda: compile_marked(lowered, _OPTIMIZATION_LEVEL))


class _RowMajorBlock(Block):
    """Keeps to the one product that XLA vectorises in line: a wide matrix times a vector."""

    def logits(self, params: Params) -> Array:
        if params.weights.ndim == 2:
            models = zip(params.weights.T, params.bias, strict=True)
            return jnp.stack([self.logits(Params(*model)) for model in models], axis=1)
        return self._times(params.weights) + params.bias

    def _times(self, weights: Array) -> Array:
        if len(weights) <= FEW_COLUMNS:
            return (self.features * weights).sum(axis=1)
        padding = (0, max(_VECTORISED_COLUMNS - len(weights), 0))
        return jnp.pad(self.features, [(0, 0), padding]) @ jnp.pad(weights, padding)


class _ColumnMajorBlock(_RowMajorBlock):
    """Its features are transposed, so it offers `logits` alone. Hot computations need no more."""

    def _times(self, weights: Array) -> Array:
        return weights @ self.features


def _block(chunk: Chunk, scaling: Scaling, start: Array, rows: int, for_matrices: bool) -> Block:
    def cut(array: Array, start: Array = start, size: int = rows, axis: int = 0) -> Array:
        piece = lax.dynamic_slice_in_dim(array, start, size, axis, allow_negative_indices=False)
        return piece.astype(chunk.weights.dtype)

    offsets = None if chunk.offsets is None else cut(chunk.offsets)
    rest = cut(chunk.labels), cut(chunk.weights), None, offsets
    if chunk.window.ndim == 2:
        by_column = Scaling(scaling.centre[:, None], scaling.factor[:, None])
        features = by_column.apply(cut(chunk.window, axis=1))
        return Block(features.T, *rest) if for_matrices else _ColumnMajorBlock(features, *rest)
    columns = len(scaling.centre)
    features = cut(chunk.window, chunk.start + start * columns, rows * columns)
    features = scaling.apply(features.reshape(rows, columns))
    return Block(features, *rest) if for_matrices else _RowMajorBlock(features, *rest)
