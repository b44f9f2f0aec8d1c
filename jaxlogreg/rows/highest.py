"""The rows with the highest values of something, found without holding a value for each row."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.core.arrays import Array, jit_on_device
from jaxlogreg.data.indexing import get_padded_size
from jaxlogreg.inputs.chance import uniforms
from jaxlogreg.resources.threads import share_out

_AT_ONCE = 1 << 16  # Their keys stay in the cache.
_LARGEST = float(np.finfo(np.float32).max)  # Stands for a value that has overflowed.


class Highest(NamedTuple):
    """Up to `most` rows with a key above 0, in their own order."""

    most: int
    indices: np.ndarray
    keys: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, most: int, first_row: int, values: Array, seed: int | None = None) -> "Highest":
        """The keys are the values, which with a `seed` are divided by uniform random numbers."""
        if isinstance(values, jax.Array):
            return _select_on_device(most, first_row, values, seed)

        def among(starts: Sequence[int]) -> Highest:
            """Merges wait for `most` candidates. One for each piece would take quadratic time."""
            found = cls(most, np.empty(0, int), np.empty(0), np.empty(0))
            bar, waiting, n_waiting = 0.0, [], 0
            for start in starts:
                keys = some = np.fmin(values[start : start + _AT_ONCE], _LARGEST)
                if seed is not None:
                    keys = some / (1 - uniforms(seed, first_row + start, len(some)))
                rows = np.flatnonzero(keys > bar)
                waiting.append(cls(most, first_row + start + rows, keys[rows], some[rows]))
                if (n_waiting := n_waiting + len(rows)) >= most:
                    found = found.merged(*waiting)
                    bar, waiting, n_waiting = found.bar, [], 0
            return found.merged(*waiting)

        return cls.merged(*share_out(among, range(0, len(values), _AT_ONCE)))

    @property
    def bar(self) -> float:
        """What a further row's key has to exceed."""
        return float(self.keys.min()) if len(self.keys) == self.most else 0.0

    def merged(self, *later: "Highest") -> "Highest":
        _, *arrays = zip(self, *later, strict=True)
        indices, keys, values = map(np.concatenate, arrays)
        if len(keys) <= self.most:
            return Highest(self.most, indices, keys, values)
        kept = np.sort(np.argpartition(keys, -self.most)[-self.most :])
        return Highest(self.most, indices[kept], keys[kept], values[kept])


def _select_on_device(most: int, first_row: int, values: jax.Array, seed: int | None) -> Highest:
    """`Highest.of`, with other random numbers. Only the rows that are kept come to the host."""
    seeds = None if seed is None else np.array([seed, first_row])
    count = min(get_padded_size(most), len(values))
    rows, keys, own = jax.device_get(_find_top_keys(values, seeds, count=count))
    kept = np.flatnonzero(keys[:most] > 0)
    kept = kept[np.argsort(rows[kept])]
    return Highest(most, first_row + rows[kept].astype(int), keys[kept], own[kept])


@jit_on_device
def _find_top_keys(values: jax.Array, seeds: Any, *, count: int) -> tuple[jax.Array, ...]:
    keys = values = jnp.fmin(values, _LARGEST).astype(jnp.float64)
    if seeds is not None:
        key = jax.random.fold_in(jax.random.key(seeds[0]), seeds[1])
        keys = values / (1 - jax.random.uniform(key, values.shape))
    keys, rows = jax.lax.top_k(keys, count)
    return rows, keys, values[rows]
