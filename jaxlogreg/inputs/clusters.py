"""A 64-bit key for each row's cluster, which is the same in every batch and every process."""

from typing import Any

import jax
import numpy as np

from jaxlogreg.core.arrays import Array, jit_on_device, namespace
from jaxlogreg.inputs.labels import first_missing
from jaxlogreg.resources.foreign import on_host


def cluster_keys(given: Any, n_rows: int) -> Any:
    """The keys of a JAX array of finite numbers stay on its device."""
    if given is None:
        return None
    if isinstance(given, jax.Array) and given.shape == (n_rows,):
        keys, are_finite = _convert_numbers(given)
        if on_host(are_finite):
            return keys
    if isinstance(given, str):
        raise ValueError("cluster must be a label for each row, or with target= a column.")
    labels = np.asarray(on_host(given), object if isinstance(given, list) else None)
    if labels.shape != (n_rows,):
        raise ValueError(f"cluster has shape {labels.shape}, but the rows call for {(n_rows,)}.")
    if (row := first_missing(labels)) is not None:
        raise ValueError(f"cluster has no label in row {row}, counting from 0.")
    labels = np.array(labels.tolist()) if labels.dtype.kind in "OT" else labels
    if labels.dtype.kind in "biuMmf":
        return _convert_numbers(labels)[0]
    import polars as pl  # Numbers do without.

    return pl.Series(labels.astype(str)).hash().to_numpy()


@jit_on_device
def _convert_numbers(labels: Array) -> tuple[Array, Any]:
    """Return the keys, and whether all the labels are finite."""
    if labels.dtype.kind in "biuMm":
        return labels.astype(np.int64).view(np.uint64), True
    xp, floats = namespace(labels), labels.astype(np.float64)
    is_whole = (floats % 1 == 0) & (xp.abs(floats) < 2.0**63)  # 2.0 in one batch is 2 in another.
    wholes = xp.where(is_whole, floats, 0).astype(np.int64)
    keys = xp.where(is_whole, wholes, floats.view(np.int64)).view(np.uint64)
    return keys, xp.isfinite(floats).all()
