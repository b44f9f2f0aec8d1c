"""A sparse matrix on the host, as compressed rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
import scipy.sparse

from jaxlogreg.core.arrays import Array
from jaxlogreg.data.indexing import get_padded_size
from jaxlogreg.rows.entries import Entries

# Columns. No wider matrix has its Gram matrix formed, and only that needs repeated entries summed.
_MERGED_UP_TO = 5000
_GLANCE = 256


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class CompressedRows:
    """The arrays of SciPy's CSR format. They may be the user's, and are never changed."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    count: int = field(metadata={"static": True})

    @classmethod
    def of(cls, matrix: Any) -> "CompressedRows":
        """From a CSR matrix of float64."""
        if matrix.shape[1] <= _MERGED_UP_TO and not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        rows = cls(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])
        vars(rows)["matrix"] = matrix  # Making one takes longer than a row's product.
        return rows

    @classmethod
    def joined(cls, parts: Sequence["CompressedRows"]) -> "CompressedRows":
        """It is as wide as the widest."""
        count = max(part.count for part in parts)
        matrix = scipy.sparse.vstack([replace(part, count=count).matrix for part in parts], "csr")
        return cls(matrix.data, matrix.indices, matrix.indptr, count)

    @property
    def n_entries(self) -> int:
        return len(self.values)

    @property
    def n_bytes(self) -> int:
        return self.values.nbytes + self.columns.nbytes + self.starts.nbytes

    def __getitem__(self, rows: np.ndarray | slice) -> "CompressedRows":
        if not isinstance(rows, slice):
            some = self.matrix[rows]
            return CompressedRows(some.data, some.indices, some.indptr, self.count)
        first, end, _ = rows.indices(len(self.starts) - 1)
        starts = self.starts[first : end + 1]
        entries = slice(starts[0], starts[-1])
        return CompressedRows(
            self.values[entries], self.columns[entries], starts - starts[0], self.count
        )

    def times(self, weights: Array) -> Array:
        if not (weights[:_GLANCE].any() or weights.any()):  # As at the start of a fit.
            return np.zeros((len(self.starts) - 1, *weights.shape[1:]))
        return self.matrix @ weights

    def transposed_times(self, values: Array) -> Array:
        return self._transposed @ values

    def gram(self, values: Array) -> Array:
        weighted = replace(self, values=self.values * np.repeat(values, np.diff(self.starts)))
        return (self._transposed.tocsr() @ weighted.matrix).toarray()

    def squared(self) -> "CompressedRows":
        return replace(self, values=np.square(self.values))

    def only(self, kept: np.ndarray) -> "CompressedRows":
        return CompressedRows.of(self.matrix[:, np.flatnonzero(kept)])

    def for_jax(self, stack: np.ndarray | None = None) -> Entries:
        parts = [self] if stack is None else [self[rows] for rows in stack]
        size = get_padded_size(max(part.n_entries for part in parts))
        each = [Entries.of(p.values, p.columns, p.starts, p.count, size) for p in parts]
        return each[0] if stack is None else jax.tree.map(lambda *leaves: np.stack(leaves), *each)

    @cached_property
    def matrix(self) -> Any:
        return self._filled(scipy.sparse.csr_array((len(self.starts) - 1, self.count)))

    @cached_property
    def _transposed(self) -> Any:
        return self._filled(scipy.sparse.csc_array((self.count, len(self.starts) - 1)))

    def _filled(self, matrix: Any) -> Any:
        """SciPy's constructor would copy arrays that are views of larger ones."""
        matrix.data, matrix.indices, matrix.indptr = self.values, self.columns, self.starts
        return matrix
