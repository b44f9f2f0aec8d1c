"""Sums the rows' gradients within each cluster, wherever its rows lie."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from jaxlogreg.core.arrays import Array, jit_on_device, matmul, namespace
from jaxlogreg.core.family import family
from jaxlogreg.core.logistic import Params
from jaxlogreg.data.indexing import fetch_rows, find_nonzero, get_padded_size
from jaxlogreg.resources.foreign import on_host
from jaxlogreg.resources.parts import even_slices
from jaxlogreg.resources.threads import share_out
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.source import Rows

_VALUES_AT_ONCE = 1 << 18
_MOST_BYTES = 1 << 30  # In the sums of one shard of the clusters. Each shard takes a pass.
_COPIES = 6  # Of those sums, as they are joined.
_COUNTED_FROM, _COUNTED_SHARD_COUNT = (
    1 << 20,
    64,
)  # Of more rows, a shard of the clusters is counted.


class _Sums(NamedTuple):
    keys: np.ndarray  # Ascending, and distinct.
    sums: np.ndarray


def cluster_products(rows: Rows, params: Params) -> tuple[np.ndarray, int]:
    """The sum of each cluster's gradient times its transpose, and the number of clusters."""
    width = (rows.n_columns + 1) * (rows.n_classes or 1)
    n_bytes = 8 * _COPIES * width * _rough_count(rows)
    shard_count = int(n_bytes // min(rows.room, _MOST_BYTES)) + 1
    products, count = np.zeros((width, width)), 0
    for shard in range(shard_count):
        if isinstance(rows, HeldRows) and _is_on_device(rows):  # No other part has these clusters.
            cluster_count, (_, sums) = _sum_on_device(params, shard, shard_count, rows)
        else:
            work = partial(_in_part, params, width, shard, shard_count)
            sums = _joined(rows.folded(work, _merged, passes=1)).sums
            cluster_count = len(sums)
        products, count = products + on_host(_compute_gram(sums)), count + cluster_count
    if count < 2:
        raise ValueError("Clustered standard errors need two clusters or more, and there is one.")
    return products, count


def _rough_count(rows: Rows) -> int:
    if rows.n_rows < _COUNTED_FROM:
        return rows.n_rows

    def counted(part: HeldRows) -> np.ndarray:
        is_counted = _select_shard(part.clusters, None, 0, shard_count=_COUNTED_SHARD_COUNT)
        return np.unique(fetch_rows((part.clusters,), find_nonzero(is_counted))[0])

    return _COUNTED_SHARD_COUNT * len(rows.folded(counted, np.union1d))


@jit_on_device
def _select_shard(keys: Array, weights: Array | None, shard: int, *, shard_count: int) -> Array:
    """Mark one shard's rows of nonzero weight, by Fibonacci hashing of their keys."""
    shards = (keys * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) % np.uint64(shard_count)
    return shards == shard if weights is None else (shards == shard) & (weights > 0)


@jit_on_device
def _compute_gram(matrix: Array) -> Array:
    return matmul(matrix.T, matrix)


def _is_on_device(part: HeldRows) -> bool:
    return isinstance(part.features, jax.Array) and part.sparse is None


def _sum_on_device(
    params: Params, shard: int, shard_count: int, part: HeldRows
) -> tuple[int, _Sums]:
    """Return the number of clusters, and their keys and sums with rows of padding."""
    part.tally.passes += 1
    is_selected = _select_shard(part.clusters, part.weights, shard, shard_count=shard_count)
    keys, codes, count = _factorize_keys(part.clusters, is_selected)
    count = int(on_host(count))
    sums = _sum_by_cluster(part.block_for_jax(), codes, params, size=get_padded_size(count))
    return count, _Sums(keys, sums)


@jit_on_device
def _factorize_keys(keys: jax.Array, is_selected: jax.Array) -> tuple[jax.Array, ...]:
    """Return the distinct selected keys, each row's index among them or -1, and their number."""
    selected = jnp.where(is_selected, keys, keys[is_selected.argmax()])
    distinct, codes = jnp.unique(selected, return_inverse=True, size=len(keys))
    codes = jnp.where(is_selected, codes, -1)
    return distinct, codes, codes.max() + 1


@jit_on_device
def _sum_by_cluster(block: Block, codes: jax.Array, params: Params, *, size: int) -> jax.Array:
    def sum_class(residuals: jax.Array) -> jax.Array:
        terms = block.features * residuals[:, None], residuals
        return jnp.column_stack([jax.ops.segment_sum(term, codes, size) for term in terms])

    by_class = jax.lax.map(sum_class, _compute_residuals(block, params))
    return jnp.moveaxis(by_class, 0, 2).reshape(size, -1)


def _compute_residuals(block: Block, params: Params) -> Any:
    """Return the weighted residuals, with a row for each logit."""
    z, y = block.shifted(block.logits(params)), block.labels.astype(np.float64)
    residuals = family(z, y).residual(z, y).T * (1 if block.weights is None else block.weights)
    return namespace(z).atleast_2d(residuals)


def _in_part(
    params: Params, width: int, shard: int, shard_count: int, part: HeldRows
) -> list[_Sums]:
    if _is_on_device(part):
        count, padded = _sum_on_device(params, shard, shard_count, part)
        return [_Sums(*(fetch_rows((array,), np.arange(count))[0] for array in padded))]
    keys = on_host(part.clusters)
    rows = np.flatnonzero(
        _select_shard(keys, on_host(part.weights), shard, shard_count=shard_count)
    )
    rows = rows[np.argsort(keys[rows])]
    pieces = even_slices(len(rows), len(rows) * width // _VALUES_AT_ONCE)

    def of_piece(piece: slice) -> _Sums:
        block = part.picked(rows[piece])
        features, by_class = block.dense(), []
        for own in _compute_residuals(block, params):
            distinct, adder = _adder(block.clusters, own)
            by_class.append(np.column_stack([adder @ features, adder.sum(axis=1)]))
        return _Sums(distinct, np.stack(by_class, axis=2).reshape(len(distinct), width))

    return [_joined([*chain(*share_out(lambda some: [*map(of_piece, some)], pieces))])]


def _merged(first: list[_Sums], second: list[_Sums]) -> list[_Sums]:
    """They are joined whenever they have doubled. Doing so each time would take quadratic time."""
    both = first + second
    has_doubled = sum(len(each.keys) for each in both) > 2 * len(both[0].keys)
    return [_joined(both)] if has_doubled else both


def _joined(pieces: Sequence[_Sums]) -> _Sums:
    if len(pieces) == 1:
        return pieces[0]
    keys, sums = map(np.concatenate, zip(*pieces, strict=True))
    distinct, adder = _adder(keys, np.ones(len(keys)))
    return _Sums(distinct, adder @ sums)


def _adder(keys: np.ndarray, factors: np.ndarray) -> tuple[np.ndarray, scipy.sparse.csr_array]:
    """The distinct keys, and the matrix that sums the rows of each, times their factors."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1])[: len(keys)])
    entries = factors[order], order, np.append(starts, len(keys))
    return ordered[starts], scipy.sparse.csr_array(entries, (len(starts), len(keys)))
