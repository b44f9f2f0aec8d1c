"""The binary pass as a Pallas Mosaic GPU kernel, which reads the features once.

Each row is distributed over `lane_count` threads. A thread keeps its weights, centers and gradient
sums in registers, and loads the features directly from global memory. The last tile along either
axis overlaps the one before it, so no load is masked and the features are not padded.
"""

import operator
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu

from jaxlogreg.core.arrays import Array
from jaxlogreg.core.logistic import Params
from jaxlogreg.data.kernels.binary import BinaryData, BinarySums, compute_row_terms
from jaxlogreg.data.kernels.interpreter import call_isolated
from jaxlogreg.data.kernels.tiling import WARP_SIZE, Tiling, select_tiling

_INTERPRETED_PROGRAM_COUNT = 3  # The interpreter simulates each program in turn.


def compute_partial_sums(data: BinaryData, params: Params, interpret: bool) -> BinarySums:
    """Return one partial sum for each of the kernel's programs."""
    column_count, dtype = data.features.shape[1], params.weights.dtype
    tiling = select_tiling(column_count, data.features.dtype, dtype)
    data = _pad_to_one_tile(data, tiling.tile_shape[0], dtype)
    max_program_count = _INTERPRETED_PROGRAM_COUNT if interpret else tiling.program_count
    program_count = min(max_program_count, -(-len(data.labels) // tiling.step_row_count))
    tiling = tiling._replace(program_count=program_count)
    # Mosaic GPU packs booleans into bits, and XLA stores them as bytes.
    data = jax.tree.map(lambda leaf: leaf.astype(np.int8) if leaf.dtype == bool else leaf, data)
    inputs, structure = jax.tree.flatten((data, Params(params.weights, params.bias.reshape(1))))

    def run_program(*refs: Any) -> None:
        data_refs, param_refs = jax.tree.unflatten(structure, refs[:-2])
        _run_program(data_refs, param_refs, refs[-2], refs[-1], tiling)

    kernel = plgpu.kernel(
        run_program,
        out_type=[jax.ShapeDtypeStruct((program_count, size), dtype) for size in (column_count, 3)],
        grid=(program_count,),
        grid_names=("program",),
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
        interpret=plgpu.InterpretGPUParams() if interpret else None,
    )
    gradients, totals = call_isolated(kernel, *inputs) if interpret else kernel(*inputs)
    return BinarySums(gradients, *totals.T)


def _pad_to_one_tile(data: BinaryData, tile_row_count: int, dtype: np.dtype) -> BinaryData:
    """Repeat the last row at weight 0, if there are fewer rows than one tile has."""
    if (row_count := len(data.labels)) >= tile_row_count:
        return data
    indices = np.arange(tile_row_count)
    features, labels, sample_weight, offsets = jax.tree.map(
        lambda array: array[np.minimum(indices, row_count - 1)], (data.features, *data.row_arrays)
    )
    is_real = jnp.asarray(indices < row_count, dtype)
    sample_weight = is_real if sample_weight is None else is_real * sample_weight
    return BinaryData(features, labels, sample_weight, offsets, data.center)


def _run_program(
    data: BinaryData, params: Params, gradient_ref: Any, totals_ref: Any, tiling: Tiling
) -> None:
    """The kernel's body. `data` and `params` hold references to global memory."""
    (row_count, column_count), dtype = data.features.shape, params.weights.dtype
    tile_row_count, tile_column_count = shape = tiling.tile_shape
    layout = _create_layout(tiling)
    row_layout, column_layout = layout.reduce(1), layout.reduce(0)
    program = lax.axis_index("program")

    def load(ref: Any, index: Any, layout: Any) -> Any:
        if ref is None:
            return None
        values = plgpu.load(ref.at[index], layout=layout, optimized=False)
        return (values.astype(np.float32) if values.dtype.itemsize < 4 else values).astype(dtype)

    def broadcast(vector: Array, axis: int) -> Array:
        return plgpu.layout_cast(lax.broadcast_in_dim(vector, shape, (axis,)), layout)

    def drop_overlap(vector: Array, overlap_count: Any, layout: Any) -> Array:
        indices = plgpu.layout_cast(lax.iota(np.int32, len(vector)), layout)
        return jnp.where(indices >= overlap_count, vector, 0)

    column_slices, weights, centers = [], [], []
    for start in range(0, column_count, tile_column_count):
        overlap_count = max(start + tile_column_count - column_count, 0)
        column_slices.append(columns := pl.ds(start - overlap_count, tile_column_count))
        vector = load(params.weights, columns, column_layout)
        vector = drop_overlap(vector, overlap_count, column_layout) if overlap_count else vector
        weights.append(broadcast(vector, 1))
        if data.center is not None:
            centers.append(broadcast(load(data.center, columns, column_layout), 1))
    bias = params.bias[0]

    def load_rows(start: Array) -> tuple[list[Array], list[Any], Array]:
        clamped_start = jnp.minimum(start, row_count - tile_row_count)
        rows = pl.ds(clamped_start, tile_row_count)
        tiles = [load(data.features, (rows, columns), layout) for columns in column_slices]
        return (
            tiles,
            [load(ref, rows, row_layout) for ref in data.row_arrays],
            start - clamped_start,
        )

    def accumulate(iteration: Array, carry: Any) -> Any:
        gradients, totals = carry
        start = (iteration * tiling.program_count + program) * tiling.step_row_count
        loaded = [load_rows(start + index * tile_row_count) for index in range(tiling.unroll)]
        for tiles, (labels, sample_weight, offsets), overlap_count in loaded:
            tiles = [*map(operator.sub, tiles, centers)] if centers else tiles
            products = reduce(operator.add, map(operator.mul, tiles, weights)).sum(axis=1)
            terms = compute_row_terms(
                products, bias, labels, sample_weight, offsets, _compute_log1p
            )
            terms = [drop_overlap(term, overlap_count, row_layout) for term in terms]
            residuals = broadcast(terms[1], 0)
            gradients = [old + tile * residuals for old, tile in zip(gradients, tiles, strict=True)]
            totals = [*map(operator.add, totals, terms)]
        return gradients, totals

    step_count = -(-row_count // tiling.step_row_count)
    iteration_count = lax.div(
        step_count + tiling.program_count - 1 - program, np.int32(tiling.program_count)
    )
    tile_zeros = plgpu.layout_cast(jnp.zeros(shape, dtype), layout)
    row_zeros = plgpu.layout_cast(jnp.zeros(tile_row_count, dtype), row_layout)
    gradients, totals = lax.fori_loop(
        np.int32(0), iteration_count, accumulate, ([tile_zeros] * len(weights), [row_zeros] * 3)
    )
    for columns, gradient in zip(column_slices, gradients, strict=True):
        _store_sum(gradient_ref.at[program, columns], gradient)
    for index, total in enumerate(totals):
        _store_sum(totals_ref.at[program, pl.ds(index, 1)], total)


def _create_layout(tiling: Tiling) -> Any:
    """Return the register layout in which each thread holds one vector of a tile."""
    warp_lane_count = min(tiling.lane_count, WARP_SIZE)
    warp_shape = WARP_SIZE // warp_lane_count, warp_lane_count * tiling.vector_size
    layout = mgpu.TiledLayout(
        plgpu.Tiling((tiling.tile_shape, warp_shape, (tiling.vector_size,))),
        warp_dims=(-5, -4),
        lane_dims=(-3, -2),
        vector_dim=-1,
        _check_canonical=False,
    ).canonicalize()
    return plgpu.Layout.TILED(layout.tiling, layout.warp_dims, layout.lane_dims, layout.vector_dim)


def _compute_log1p(value: Array) -> Array:
    """Mosaic GPU has no log1p. The second term restores what rounding `1 + value` discards."""
    total = 1 + value
    return jnp.log(total) + (value - (total - 1))


def _store_sum(ref: Any, values: jax.Array) -> None:
    """Store the sum of `values` over their first axis."""
    if ref.size == 1:  # A vector of one element does not lower.
        ref[0] = values.sum() if values.ndim == 1 else values.sum(axis=1).sum()
    elif hasattr(plgpu, "store"):  # JAX 0.12 and later.
        plgpu.store(ref, values.sum(axis=0), optimized=False)
    else:
        ref[...] = values.sum(axis=0)
