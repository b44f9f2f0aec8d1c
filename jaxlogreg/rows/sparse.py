"""What is asked of the columns that are not held densely."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from jaxlogreg.core.arrays import Array


class SparseBlock(Protocol):
    """A matrix S that is mostly zeros. It is never centred or scaled, so they stay zeros."""

    def times(self, weights: Array) -> Array:
        """S w, for a vector or a matrix of columns."""

    def transposed_times(self, values: Array) -> Array:
        """S^T v, for a vector or a matrix of columns."""

    def gram(self, values: Array) -> Array:
        """S^T diag(v) S."""

    def squared(self) -> "SparseBlock":
        """Entry by entry."""


class Sparse(SparseBlock, Protocol):
    """Such a matrix on the host."""

    @property
    def count(self) -> int:
        """Of its columns."""

    @property
    def n_entries(self) -> int: ...

    @property
    def n_bytes(self) -> int: ...

    @property
    def matrix(self) -> Any:
        """As SciPy's CSR array."""

    def __getitem__(self, rows: np.ndarray | slice) -> "Sparse": ...

    @classmethod
    def joined(cls, parts: Sequence[Any]) -> "Sparse":
        """The rows of several of this kind."""

    def only(self, kept: np.ndarray) -> "Sparse":
        """The columns for which `kept` is true."""

    def for_jax(self, stack: np.ndarray | None = None) -> SparseBlock:
        """As a pytree of arrays; or a stack of such, one for each row of indices in `stack`."""
