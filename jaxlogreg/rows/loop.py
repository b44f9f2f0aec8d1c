"""The compiled loop over blocks on the CPU."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxlogreg.core.arrays import Array

Step = Callable[[Array, Any], Any]


def adding(compute: Callable[[Array], Any], dtype: Any) -> tuple[Step, Any]:
    """A loop's step and start that sum `compute(index)`, accumulating in `dtype`."""
    compute = jax.jit(compute)  # Traced once, for both the shapes and the loop.
    shapes = jax.eval_shape(compute, np.int32(0))

    def add(index: Array, total: Any) -> Any:
        return jax.tree.map(lambda old, new: old + new.astype(dtype), total, compute(index))

    return add, jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, dtype), shapes)


def writing(compute: Callable[[Array], Array], first_row: Callable[[Array], Array]) -> Step:
    """A loop's step that writes `compute(index)` into a vector, from `first_row(index)` on."""

    def write(index: Array, values: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(values, compute(index), first_row(index), 0)

    return write


def over_blocks(n_blocks: Array | int, step: Step, start: Any) -> Any:
    def advance(carry: tuple[Any, Any]) -> tuple[Any, Any]:
        return carry[0] + 1, step(*carry)

    return lax.while_loop(lambda carry: carry[0] < n_blocks, advance, (np.int32(0), start))[1]
