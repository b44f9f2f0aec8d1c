"""A matrix whose columns are separate vectors, as a table's are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

_TRANSPOSED_ROWS = 512


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Columns:
    """It acts as a float64 array would, while each vector keeps its own type and place."""

    vectors: Sequence[np.ndarray]

    @classmethod
    def of(cls, vectors: Sequence[np.ndarray], n_rows: int) -> Any:
        return cls(vectors) if vectors else np.empty((n_rows, 0))

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.vectors)

    @property
    def size(self) -> int:
        return len(self) * len(self.vectors)

    @property
    def nbytes(self) -> int:
        return sum(vector.nbytes for vector in self.vectors)

    def __len__(self) -> int:
        return len(self.vectors[0])

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        """A copy, as an array."""
        return np.moveaxis(np.array([vector[rows] for vector in self.vectors], self.dtype), 0, -1)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return self[:]

    def take(self, columns: np.ndarray, axis: int) -> Any:
        assert axis == 1
        return Columns.of([self.vectors[index] for index in columns], len(self))


def by_column(matrix: np.ndarray) -> np.ndarray:
    """Its transpose, with each column in one piece. Blocks that fit the cache are far faster."""
    if matrix.flags.f_contiguous:
        return matrix.T
    columns = np.empty(matrix.shape[::-1], matrix.dtype)
    for start in range(0, len(matrix), _TRANSPOSED_ROWS):
        columns[:, start : start + _TRANSPOSED_ROWS] = matrix[start : start + _TRANSPOSED_ROWS].T
    return columns
