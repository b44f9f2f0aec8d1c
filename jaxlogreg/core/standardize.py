"""Columns with mean 0 and deviation 1."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxlogreg.core.arrays import Array, namespace
from jaxlogreg.core.finite import refuse_non_finite

_SIDE_BY_SIDE = 64


def standardize(X: ArrayLike) -> tuple[Array, Array, Array]:
    """Returns `Z = (X - mean) / scale`, the means, and the population deviations as `scale`.

    A constant column gives zeros and a scale of 1. A JAX array or tracer is computed in JAX, and
    anything else in NumPy. `Z` keeps float32 or float64.

    >>> Z, mean, scale = standardize([[1.0, 7.0], [5.0, 7.0]])
    >>> Z.tolist(), mean.tolist(), scale.tolist()
    ([[-1.0, 0.0], [1.0, 0.0]], [3.0, 7.0], [2.0, 1.0])
    """
    X = (
        X.detach() if hasattr(X, "detach") else X
    )  # PyTorch gives NumPy no tensor that it is tracking.
    xp = namespace(X)
    values = xp.asarray(X)
    if values.ndim == 0 or len(values) == 0:
        raise ValueError("X has no rows.")
    if values.dtype not in (np.float32, np.float64):
        values = values.astype(float)

    # Measuring from the first row is exact for a constant column, and keeps the digits of one
    # that lies far from zero. Dividing by the reach keeps squares from overflowing or vanishing.
    with np.errstate(invalid="ignore"):
        Z = values - values[0]
    reach = xp.maximum(_down(xp.max, Z), -_down(xp.min, Z))
    if xp is np and not np.isfinite(reach).all():
        refuse_non_finite(values)
    varies = reach > 0
    reach = xp.where(varies, reach, 1)
    Z /= reach
    offset = _down(partial(xp.sum, dtype=float), Z) / len(Z)
    Z -= offset.astype(Z.dtype)
    squares = np.einsum("i...,i...->...", Z, Z, dtype=float) if xp is np else (Z * Z).sum(axis=0)
    deviation = xp.sqrt(xp.where(varies, squares / len(Z), 1))
    Z /= deviation.astype(Z.dtype)
    return Z, values[0] + offset * reach, deviation * reach


def _down(reduce: Callable[..., Any], Z: Array) -> Any:
    """Over the rows. NumPy is slow on short ones, so it gets several side by side."""
    if not (isinstance(Z, np.ndarray) and Z.flags.c_contiguous and len(Z) > _SIDE_BY_SIDE):
        return reduce(Z, axis=0)
    rest = len(Z) % _SIDE_BY_SIDE
    partly = reduce(Z[rest:].reshape(-1, _SIDE_BY_SIDE, *Z.shape[1:]), axis=0)
    return reduce(np.concatenate([Z[:rest], partly]), axis=0)
