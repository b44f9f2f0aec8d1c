"""Checks that what a user gives as X is a matrix of numbers, without copying it."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from jaxlogreg.files import names_files
from jaxlogreg.inputs.columns import Columns
from jaxlogreg.resources.foreign import shared

MOST_COLUMNS = 1 << 27  # A vector of that many weights is 1 GB.
_LARGE_FRAME = 20_000  # Values. With fewer, copying is quicker than going over the columns.


def as_features(X: Any) -> Any:
    """An array, `Columns`, or a CSR matrix of float64. An array on a device stays there.

    NaN is not looked for: the first pass finds it for free.
    """
    if names_files(X):
        raise ValueError(
            "X must be an array or a data frame. Only fit(path, target=...) reads files."
        )
    if scipy.sparse.issparse(X):
        return _compressed(X)
    if isinstance(X := _of_frame(shared(X)), Columns):
        return X
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    try:
        features = X if isinstance(X, jax.Array) else np.asarray(X)
        if features.dtype.kind in "OSUT":
            features = features.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"X must be a rectangle of numbers: {error}") from error
    _check(features)
    return features


def _compressed(X: Any) -> Any:
    _check(X)
    if X.format in ("csr", "csc"):  # SciPy's products trust the indices.
        n_lines, length = X.shape if X.format == "csr" else X.shape[::-1]
        starts, indices = X.indptr, X.indices[: X.indptr[-1]]
        is_whole = len(starts) == n_lines + 1 and starts[-1] <= len(X.indices) == len(X.data)
        if not (is_whole and starts[0] == 0 and (starts[1:] >= starts[:-1]).all()):
            raise ValueError("The sparse matrix is damaged: its pointers do not fit its indices.")
        if len(indices) and not 0 <= indices.min() <= indices.max() < length:
            raise ValueError(
                f"The sparse matrix is damaged: its indices must be 0 to {length - 1}."
            )
    is_ready = X.format == "csr" and X.dtype == np.float64 and X.nnz == len(X.data)
    return X if is_ready else scipy.sparse.csr_array(X, dtype=np.float64)


def _of_frame(frame: Any) -> Any:
    """Its own columns, if they are plain numbers. As one array they are copied, or even objects."""
    if isinstance(frame, np.ndarray | jax.Array) or not hasattr(frame, "columns"):
        return frame
    if len(frame) * len(frame.columns) < _LARGE_FRAME:
        return frame
    series = (each for _, each in frame.items()) if hasattr(frame, "items") else None
    vectors = [np.asarray(each) for each in series or getattr(frame, "iter_columns", tuple)()]
    if not vectors or any(each.dtype.kind not in "biuf" or each.ndim != 1 for each in vectors):
        return frame
    owners = {id(each.base) for each in vectors}
    is_one_array = (
        len(owners) == 1 and series is not None and getattr(vectors[0].base, "ndim", 0) == 2
    )
    return frame if is_one_array else Columns(vectors)


def _check(features: Any) -> None:
    if features.dtype.kind not in "biu" and not jnp.issubdtype(features.dtype, jnp.floating):
        raise ValueError(f"X must hold real numbers, not {features.dtype}.")
    if features.shape[:1] == (0,):
        raise ValueError("There are no rows.")
    if features.ndim != 2:
        raise ValueError(
            f"X must have rows and columns, but has shape {features.shape}. "
            "For one column use X.reshape(-1, 1), and for one row X.reshape(1, -1)."
        )
    if features.shape[1] == 0:
        raise ValueError("There are no feature columns.")
    if features.shape[1] > MOST_COLUMNS:
        raise ValueError(f"X has {features.shape[1]:,} columns. The limit is {MOST_COLUMNS:,}.")


def check_lengths(features: Any, y: Any) -> None:
    if features.shape[0] != len(y):
        raise ValueError(f"X has {features.shape[0]:,} rows, but y has {len(y):,}.")


def column_names(X: Any) -> tuple[str, ...] | None:
    """A data frame's column names, as text."""
    return tuple(map(str, X.columns)) if hasattr(X, "columns") else None


def unnamed_term(index: int) -> str:
    return f"x{index}"


def term_names(columns: Sequence[str] | None, n_columns: int, first: int = 0) -> Sequence[str]:
    return columns or [*map(unnamed_term, range(first, first + n_columns))]


def refuse_repeats(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"More than one column is named {repeated[0]!r}.")
