"""The binary pass over dense rows on an accelerator: its inputs, its row terms and its XLA form."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from jaxlogreg.core import formulas
from jaxlogreg.core.arrays import Array
from jaxlogreg.core.logistic import Params

F = TypeVar("F", bound=Callable[..., Any])
_GROUP_ROW_COUNT = 4096  # Rows in one partial sum. XLA fuses reductions over equal groups.


class BinaryData(NamedTuple):
    """Rows in any dtypes. The logits are `(features - center) * factor @ w + b + offsets`."""

    features: Any
    labels: Any
    sample_weight: Any = None
    offsets: Any = None
    center: Any = None
    factor: Any = None

    @property
    def row_arrays(self) -> tuple[Any, Any, Any]:
        return self.labels, self.sample_weight, self.offsets


class BinarySums(NamedTuple):
    """Weighted sums over the rows, or partial sums with one leading axis."""

    weight_gradient: Any
    loss: Any
    bias_gradient: Any
    logit_fourth_moment: Any  # Of the logits without bias and offsets.


def mark_as_binary_pass(computation: F) -> F:
    """Declare that `computation(block, params)` gives the loss, its gradient and the moment."""
    vars(computation)["is_binary_pass"] = True
    return computation


def is_binary_pass(computation: Callable[..., Any]) -> bool:
    return getattr(computation, "is_binary_pass", False)


def compute_row_terms(
    products: Array,
    bias: Array,
    labels: Array,
    sample_weight: Array | None,
    offsets: Array | None,
    log1p: formulas.Log1p = None,
) -> list[Array]:
    """Return each row's weighted loss, residual and fourth power, in the order of `BinarySums`."""
    logits = products + bias if offsets is None else products + bias + offsets
    # Mosaic GPU cannot lower reverse mode. For an elementwise function, forward mode is equivalent.
    losses, residuals = jax.jvp(
        lambda z: formulas.cross_entropy(z, labels, log1p), (logits,), (jnp.ones_like(logits),)
    )
    squares = products * products
    terms = [losses, residuals, squares * squares]
    if sample_weight is None:
        return terms
    return [jnp.where(sample_weight == 0, 0, term * sample_weight) for term in terms]  # 0 * inf


def compute_partial_sums(data: BinaryData, params: Params) -> BinarySums:
    """Sum each group of rows with XLA, in two reads of the features."""
    row_count = len(data.labels)
    remainder_count = row_count % _GROUP_ROW_COUNT
    boundary = row_count - remainder_count
    ranges = (0, boundary, _GROUP_ROW_COUNT), (boundary, row_count, remainder_count)
    sums = [_sum_groups(data, params, *span) for span in ranges if span[0] < span[1]]
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *sums)


def _sum_groups(data: BinaryData, params: Params, start: int, stop: int, size: int) -> BinarySums:
    def load_groups(array: Array | None) -> Any:
        if array is None:
            return None
        return array[start:stop].reshape(-1, size, *array.shape[1:]).astype(params.weights.dtype)

    def load_features(features: Array, center: Array | None) -> Array:
        return load_groups(features) if center is None else load_groups(features) - center

    products = (load_features(data.features, data.center) * params.weights).sum(axis=2)
    products = lax.optimization_barrier(products)  # One kernel then computes all the terms.
    terms = compute_row_terms(products, params.bias, *map(load_groups, data.row_arrays))
    # Without the barrier, XLA stores the centered features in order to use them twice.
    residuals, totals, *matrix = lax.optimization_barrier(
        (terms[1], [term.sum(axis=1) for term in terms], data.features, data.center)
    )
    return BinarySums((load_features(*matrix) * residuals[..., None]).sum(axis=1), *totals)
