"""Indexes arrays with one entry for each row. Those on a device stay there."""

import operator
from typing import Any, TypeVar

import jax
import numpy as np

from jaxlogreg.core.arrays import Array, jit_on_device, namespace
from jaxlogreg.resources.foreign import on_host

T = TypeVar("T")
_MIN_VECTOR_SIZE = 4096  # Shorter lookups share one compiled program.

compare_at_least = jit_on_device(operator.ge)
compare_equal = jit_on_device(operator.eq)


def get_padded_size(size: int) -> int:
    """Round up to one of four sizes in each doubling, so that few sizes are compiled."""
    step = 1 << max(size.bit_length() - 3, 6)
    return max(-(-size // step), 1) * step


def gather_rows(arrays: tuple[Any, ...], indices: np.ndarray) -> list[Any]:
    """Return each array's rows at `indices`, where that array is stored. None stays None."""
    on_device = [array if isinstance(array, jax.Array) else None for array in arrays]
    return [
        rows if array is None or rows is not None else array[indices]
        for array, rows in zip(arrays, _gather(on_device, indices), strict=True)
    ]


def fetch_rows(arrays: tuple[Any, ...], indices: np.ndarray) -> list[Any]:
    """Return each array's rows at `indices`, on the host."""
    if not any(isinstance(array, jax.Array) for array in arrays):
        return gather_rows(arrays, indices)
    are_vectors = all(array is None or array.ndim == 1 for array in arrays)
    padded = jax.device_get(gather_rows(arrays, _pad(indices, _MIN_VECTOR_SIZE * are_vectors)))
    return [None if rows is None else rows[: len(indices)] for rows in padded]


def search_sorted(values: Array, points: np.ndarray) -> np.ndarray:
    """Return the index of the first of the ascending `values` that exceeds each point."""
    if isinstance(values, np.ndarray):
        return values.searchsorted(points, "right")
    return jax.device_get(_search_sorted(values, _pad(points, _MIN_VECTOR_SIZE)))[
        : len(points)
    ].astype(np.int64)


def find_nonzero(mask: Array, ranks: np.ndarray | None = None) -> np.ndarray:
    """Return the indices at which `mask` is true, or only those with the given `ranks`."""
    if isinstance(mask, np.ndarray):
        return np.flatnonzero(mask) if ranks is None else np.flatnonzero(mask)[ranks]
    counts = _count_prefixes(mask)
    return search_sorted(counts, np.arange(fetch_last(counts)) if ranks is None else ranks)


def count_nonzero(values: Array) -> int:
    return int(on_host(_count_nonzero(values)))


def fetch_last(values: Array) -> Any:
    return fetch_rows((values,), np.array([len(values) - 1]))[0][0]


@jit_on_device
def select_columns(matrix: Array, columns: np.ndarray | int) -> Array:
    return matrix[:, columns]


def _pad(values: np.ndarray, min_size: int) -> np.ndarray:
    return np.pad(values, (0, get_padded_size(max(len(values), min_size)) - len(values)))


@jit_on_device
def _gather(arrays: T, indices: Array) -> T:
    return jax.tree.map(lambda array: array[indices], arrays)


@jit_on_device
def _search_sorted(values: Array, points: Array) -> Array:
    # A loop would make the GPU launch a kernel for each level of the search.
    return namespace(values).searchsorted(values, points, "right", method="scan_unrolled")


@jit_on_device
def _count_nonzero(values: Array) -> Any:
    return namespace(values).count_nonzero(values)


@jit_on_device
def _count_prefixes(mask: Array) -> Array:
    return mask.cumsum(dtype=np.int32 if len(mask) < 2**31 else np.int64)
