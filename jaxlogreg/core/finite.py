"""Names the first NaN or infinity in an array."""

import math
from collections.abc import Sequence
from typing import Any

from jaxlogreg.core.arrays import Array, namespace

_SCAN_VALUES = 1 << 22  # Bounds the search's memory.


def refuse_non_finite(X: Any, columns: Sequence[str] | None = None, first_row: int = 0) -> None:
    """Raise a ValueError that gives the row and column, if `X` holds NaN or infinity."""
    if found := _first_in_csr(X) if hasattr(X, "indptr") else _first_in_array(X):
        row, column, value = found
        name = f"{column}" if columns is None else f"{column} ({columns[column]!r})"
        raise ValueError(
            f"X has {'NaN' if math.isnan(value) else 'infinity'} in row {first_row + row}, "
            f"column {name}, counting from 0. Fill the value or remove the row."
        )


def _first_in_array(X: Array) -> tuple[int, int, float] | None:
    width = math.prod(X.shape[1:])
    step = max(1, _SCAN_VALUES // max(width, 1))
    for start in range(0, len(X), step):
        finite = namespace(X).isfinite(X[start : start + step])
        if not finite.all():
            row, column = divmod(int(finite.argmin()), width)
            return start + row, column, float(X[start + row].reshape(-1)[column])
    return None


def _first_in_csr(X: Any) -> tuple[int, int, float] | None:
    if (found := _first_in_array(X.data)) is None:
        return None
    entry, _, value = found
    return int(X.indptr.searchsorted(entry, "right")) - 1, int(X.indices[entry]), value
