"""A model's logits for new rows, or what follows from them row by row.

They are in float64: in float32, a large column would cancel against the intercept.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import jax
import numpy as np

from jaxlogreg.core.arrays import Array
from jaxlogreg.core.finite import refuse_non_finite
from jaxlogreg.core.logistic import Params, with_bias
from jaxlogreg.resources.foreign import on_host
from jaxlogreg.resources.parts import even_slices
from jaxlogreg.resources.threads import share_out
from jaxlogreg.rows.accelerator import AcceleratorRows
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.compressed import CompressedRows
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.placement import rows_of

Link = Callable[[Array], Array] | None  # Such as the sigmoid.
_DIRECT_BYTES = 1 << 20  # Fewer are done before the threads would have started.
_LINK_VALUE_COUNT = 1 << 15  # Their temporaries stay in the cache.


def block_outputs(
    params: Params, block: Block, columns: Sequence[str] | None = None, link: Link = None
) -> np.ndarray:
    """From X w + b and any offsets, where the data is."""
    features, n_sparse_bytes = block.features, block.sparse.n_bytes if block.sparse else 0
    if not isinstance(features, jax.Array) and features.nbytes + n_sparse_bytes <= _DIRECT_BYTES:
        with np.errstate(all="ignore"):
            dense = np.asarray(features, np.float64)
            logits = np.asarray(block._replace(features=dense).logits(params))
            if np.isfinite(logits).all():
                return np.asarray(_linked(link, block.shifted(logits)))
    found = rows_of(block).each(lambda part: part_outputs(params, part, columns, link))
    return found[0] if len(found) == 1 else np.concatenate(found)


def part_outputs(
    params: Params, part: HeldRows, columns: Sequence[str] | None = None, link: Link = None
) -> np.ndarray:
    with jax.enable_x64(True), np.errstate(all="ignore"):
        rows = part.in_double()
        if isinstance(rows, AcceleratorRows):
            return _compute_device_outputs(params, rows, columns, link)
        if np.isfinite((values := rows.map(_computation(link), params)).sum()):
            return values
        refuse_non_finite_rows(part, columns)
        return np.asarray(_linked(link, rows.map(_computation(None), params)))  # They overflowed.


def _compute_device_outputs(
    params: Params, rows: AcceleratorRows, columns: Sequence[str] | None, link: Link
) -> np.ndarray:
    """The device computes only X w. The host's threads do the rest as they copy its result."""
    bias, offsets = with_bias(params).bias, on_host(rows.offsets)
    row_shape = _linked(link, np.zeros((1, *params.weights.shape[1:]))).shape[1:]
    outputs = np.empty((rows.n_rows, *row_shape), order="F")

    def fill_outputs(products: np.ndarray, start: int, pieces: Sequence[slice]) -> bool:
        are_finite = True
        for piece in pieces:
            span = slice(start + piece.start, start + piece.stop)
            logits = np.add(products[piece], bias, order="F")  # NumPy is slow along a short axis.
            logits += 0 if offsets is None else offsets[span]
            outputs[span] = _linked(link, logits)
            are_finite &= bool(np.isfinite(logits).all())
        return are_finite

    source, are_finite = replace(rows, weights=None, offsets=None), True
    for start, block in source.iterate_row_values(_computation(None), Params(params.weights)):
        products = on_host(block)[: rows.n_rows - start]
        pieces = even_slices(len(products), products.size // _LINK_VALUE_COUNT)
        are_finite &= all(share_out(partial(fill_outputs, products, start), pieces))
    if not are_finite:
        refuse_non_finite_rows(rows, columns)
    return outputs


def refuse_non_finite_rows(part: HeldRows, columns: Sequence[str] | None) -> None:
    X = part.sparse.matrix if isinstance(part.sparse, CompressedRows) else part.features
    refuse_non_finite(X, columns, part.first_row)


@cache
def _computation(link: Link) -> Callable[[Block, Params], Array]:
    """The link is applied while a block's logits are in the cache. It must not hide an infinity."""

    def outputs(block: Block, params: Params) -> Array:
        z = block.shifted(block.logits(params))
        return z if link is None else link(z) + 0 * z.sum()

    return outputs


def _linked(link: Link, logits: Array) -> Array:
    return logits if link is None else link(logits)
