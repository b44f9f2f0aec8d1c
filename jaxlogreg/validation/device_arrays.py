"""Validates labels, weights and offsets on an accelerator, without copying them to the host.

Each function returns None for input that it does not accept. The host's validation then runs, and
names the cause.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.core.arrays import Array, jit_on_device
from jaxlogreg.inputs.labels import (
    MOST_CLASSES,
    Labels,
    are_shares,
    check_classes,
    labels_for,
    share_classes,
)
from jaxlogreg.resources.foreign import shared


def move_to_device(values: Any, device: jax.Device) -> jax.Array | None:
    """Return an array of real numbers on `device`, if `values` is one on any device."""
    if not isinstance(values := shared(values), jax.Array):
        return None
    if not jnp.isdtype(values.dtype, ("bool", "integral", "real floating")):
        return None
    with jax.enable_x64(True):
        return jax.device_put(values, device)


def try_convert_weights(values: Any, row_count: int) -> jax.Array | None:
    if not isinstance(values, jax.Array) or values.shape != (row_count,):
        return None
    weights, bounds = _convert_to_float64(values)
    low, high = jax.device_get(bounds)
    return weights if low >= 0 and 0 < high < np.inf else None


def try_convert_offsets(values: Any, shape: tuple[int, ...]) -> jax.Array | None:
    if not isinstance(values, jax.Array) or values.shape != shape:
        return None
    offsets, bounds = _convert_to_float64(values)
    return offsets if np.isfinite(jax.device_get(bounds)).all() else None


def encode_labels(
    values: jax.Array, weights: Array | None, positive: Any, sorts_classes: bool
) -> Labels | None:
    """The equivalent of `read_labels`. With `weights`, the labels may be proportions."""
    values = _replace_unweighted_labels(values, weights) if weights is not None else values
    bounds, is_binary = jax.device_get(_summarize_labels(values))
    if not np.isfinite(bounds).all() or bounds[0] == bounds[1]:
        return None
    if weights is not None and are_shares(values):
        return Labels(share_classes(positive), _convert_to_float64(values)[0])
    distinct = bounds if is_binary else np.unique(jax.device_get(_find_distinct(values)))
    check_classes(distinct.tolist(), len(values))
    labels = labels_for(distinct, positive)
    labels = labels.sorted() if sorts_classes else labels
    return Labels(labels.classes, _look_up_codes(values, distinct, labels.values))


@jit_on_device
def _convert_to_float64(values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Also returns the minimum and the maximum, which are NaN if any value is."""
    values = values.astype(np.float64)
    return values, jnp.stack([values.min(), values.max()])


@jit_on_device
def _replace_unweighted_labels(values: jax.Array, weights: jax.Array) -> jax.Array:
    """Rows of weight 0 must add no class, so they get the label of the heaviest row."""
    return jnp.where(weights > 0, values.reshape(-1), values.reshape(-1)[weights.argmax()])


@jit_on_device
def _summarize_labels(values: jax.Array) -> tuple[jax.Array, ...]:
    low, high = values.min(), values.max()
    return jnp.stack([low, high]), ((values == low) | (values == high)).all()


@jit_on_device
def _find_distinct(values: jax.Array) -> jax.Array:
    """Return enough distinct values to show that there are too many, padded with the lowest."""
    return jnp.unique(values, size=min(MOST_CLASSES + 1, len(values)))


@jit_on_device
def _look_up_codes(values: jax.Array, distinct: jax.Array, codes: jax.Array) -> jax.Array:
    values = values.reshape(-1)
    if len(distinct) == 2:
        return jnp.where(values == distinct[0], codes[0], codes[1])
    return codes[jnp.searchsorted(distinct, values, method="scan_unrolled")]
