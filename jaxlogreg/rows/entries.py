"""A sparse matrix for JAX, as a list of its entries."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.core.arrays import Array

_GRAM_COLUMNS = 8  # At once. Each needs a temporary as large as the entries.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Entries:
    """Entries are in the order of their rows. Padding has the value 0."""

    values: Array
    rows: Array
    columns: Array
    n_rows: int = field(metadata={"static": True})
    count: int = field(metadata={"static": True})

    @classmethod
    def of(
        cls, values: np.ndarray, columns: np.ndarray, starts: np.ndarray, count: int, size: int
    ) -> "Entries":
        """From compressed rows, padded to `size` entries."""
        n_rows, padding = len(starts) - 1, (0, size - len(values))
        rows = np.repeat(np.arange(n_rows, dtype=np.int32), np.diff(starts))
        rows = np.pad(rows, padding, constant_values=n_rows - 1)
        return cls(np.pad(values, padding), rows, np.pad(columns, padding), n_rows, count)

    def times(self, weights: Array) -> Array:
        terms = (weights[self.columns].T * self.values.astype(weights.dtype)).T
        return jax.ops.segment_sum(terms, self.rows, self.n_rows, indices_are_sorted=True)

    def transposed_times(self, values: Array) -> Array:
        terms = (values[self.rows].T * self.values.astype(values.dtype)).T
        return jax.ops.segment_sum(terms, self.columns, self.count)

    def gram(self, values: Array) -> Array:
        def column(axis: Array) -> Array:
            return self.transposed_times(values * self.times(axis))

        return jax.lax.map(
            column, jnp.eye(self.count, dtype=values.dtype), batch_size=_GRAM_COLUMNS
        )

    def squared(self) -> "Entries":
        return replace(self, values=self.values * self.values)
