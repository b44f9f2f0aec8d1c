"""Validates a fit's labels, weights and offsets where they are stored."""

from typing import Any

import jax
import numpy as np

from jaxlogreg.data.indexing import count_nonzero
from jaxlogreg.inputs.features import check_lengths
from jaxlogreg.inputs.labels import Labels, as_vector, read_labels
from jaxlogreg.inputs.weights import row_offsets, row_weights
from jaxlogreg.options import FitOptions
from jaxlogreg.resources import devices
from jaxlogreg.resources.foreign import on_host
from jaxlogreg.validation import device_arrays


def validate_row_arrays(
    features: Any, y: Any, options: FitOptions, sorts_classes: bool
) -> tuple[Labels, Any, Any]:
    """Return the labels, weights and offsets. Beside features on a GPU, device arrays stay so."""
    row_count, labels = features.shape[0], None
    y, given_weights, given_offsets = (
        colocate_array(array, features) for array in (y, options.sample_weight, options.offset)
    )
    is_on_device = isinstance(y, jax.Array) and y.shape in ((row_count,), (row_count, 1))
    if not is_on_device:
        check_lengths(features, y := as_vector(y))

    weights: Any = device_arrays.try_convert_weights(given_weights, row_count)
    if weights is None:
        weights = row_weights(given_weights, row_count)
    if is_on_device:
        with jax.enable_x64(True):
            weights = jax.device_put(weights, y.sharding)
        labels = device_arrays.encode_labels(y, weights, options.positive, sorts_classes)
    if labels is None:
        labels = _encode_host_labels(y, weights, options.positive)
        labels = labels.sorted() if sorts_classes else labels

    shape = (row_count, labels.n_classes) if labels.n_classes else (row_count,)
    offsets: Any = device_arrays.try_convert_offsets(given_offsets, shape)
    if offsets is None:
        offsets = row_offsets(given_offsets, row_count, labels.n_classes)
    return labels, weights, offsets


def colocate_array(values: Any, features: Any) -> Any:
    """Move a device array to the features' first accelerator, or to the host if they are there."""
    device = _get_accelerator(features)
    moved = None if device is None else device_arrays.move_to_device(values, device)
    return on_host(values) if moved is None else moved


def _get_accelerator(features: Any) -> jax.Device | None:
    """Return the first device of an array that is not on the host."""
    if not (isinstance(features, jax.Array) and features.is_fully_addressable):
        return None
    device = features.addressable_shards[0].device
    return None if devices.is_host(device) else device


def _encode_host_labels(y: Any, weights: Any, positive: Any) -> Labels:
    y = as_vector(y)
    if weights is not None and count_nonzero(weights) < len(y):  # Such rows must add no class.
        weights = on_host(weights)
        y = y[np.where(weights > 0, np.arange(len(y)), weights.argmax())]
    return read_labels(y, positive, may_be_shares=weights is not None)
