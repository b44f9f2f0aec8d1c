"""Categories as integer codes, which multiply as their one-hot matrix would."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse

from jaxlogreg.core.arrays import Array, namespace


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Levels:
    """A matrix S of zeros and ones, with a column for each level of each category.

    `codes` has an int32 column for each category, holding the column of S that is 1 in that row.
    The code `count` means that none of the category's columns is.
    """

    codes: Array
    sizes: tuple[int, ...] = field(metadata={"static": True})

    @property
    def count(self) -> int:
        return sum(self.sizes)

    @property
    def n_entries(self) -> int:
        return self.codes.size

    @property
    def n_bytes(self) -> int:
        return self.codes.nbytes

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, codes=self.codes[rows])

    @classmethod
    def joined(cls, parts: Sequence["Levels"]) -> "Levels":
        return cls(np.concatenate([part.codes for part in parts]), parts[0].sizes)

    def times(self, weights: Array) -> Array:
        """S w, for a vector or a matrix of columns."""
        xp = namespace(self.codes)
        padded = xp.concatenate([weights, xp.zeros((1, *weights.shape[1:]), weights.dtype)])
        return self._matrix @ padded if xp is np else padded[self.codes].sum(axis=1)

    def transposed_times(self, values: Array) -> Array:
        """S^T v, for a vector or a matrix of columns."""
        if namespace(self.codes) is np:
            return (self._transposed @ values)[:-1]
        zeros = jnp.zeros((self.count + 1, *values.shape[1:]), values.dtype)
        return zeros.at[self.codes].add(values[:, None])[:-1]

    def gram(self, values: Array) -> Array:
        """S^T diag(v) S, by treating each pair of levels as one level."""
        xp, width = namespace(self.codes), self.count + 1
        bands = []
        for index, end in enumerate(accumulate(self.sizes)):
            size = self.sizes[index]
            own = xp.minimum(self.codes[:, index : index + 1] - (end - size), size)
            pairs = Levels(own * width + self.codes[:, index:], ((size + 1) * width,))
            bands.append(pairs.transposed_times(values).reshape(size + 1, width)[:-1, :-1])
        upper = xp.concatenate(bands)
        return upper + upper.T - xp.diag(upper.diagonal())

    def squared(self) -> Self:
        return self

    def for_jax(self, stack: np.ndarray | None = None) -> Self:
        return self if stack is None else self[stack]

    def only(self, kept: np.ndarray) -> "Levels":
        """The columns of S for which `kept` is true."""
        recoded = np.append(np.where(kept, kept.cumsum() - 1, kept.sum()), kept.sum())
        by_category = np.split(kept, np.cumsum(self.sizes)[:-1])
        sizes = tuple(int(part.sum()) for part in by_category)
        return Levels(recoded.astype(np.int32)[self.codes], sizes)

    @property
    def matrix(self) -> Any:
        return self._matrix[:, :-1]

    @cached_property
    def _matrix(self) -> Any:
        """SciPy's products are as fast as XLA's gather and scatter, and need no compiling."""
        return self._transposed.T

    @cached_property
    def _transposed(self) -> Any:
        ones, starts = _pattern(*self.codes.shape)
        shape = self.count + 1, len(self.codes)
        return scipy.sparse.csc_array((ones, self.codes.reshape(-1), starts), shape)


@lru_cache(maxsize=4)
def _pattern(n_rows: int, per_row: int) -> tuple[np.ndarray, np.ndarray]:
    return np.ones(n_rows * per_row), np.arange(n_rows + 1, dtype=np.int32) * per_row
