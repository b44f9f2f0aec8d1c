"""Lets one formula run on JAX, or on NumPy where compiling it would cost more than it saves."""

from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Array: TypeAlias = jax.Array | np.ndarray


def namespace(array: object) -> ModuleType:
    """`jax.numpy` for a JAX array or tracer, and `numpy` for anything else."""
    return jnp if isinstance(array, jax.Array) else np


def jit_on_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for calls that pass a JAX array, and call it directly otherwise.

    A compiled call has float64 enabled, and sends its other positional arguments to that array's
    device. Keyword arguments are static.
    """

    def call(static: tuple[tuple[str, Any], ...], *args: Any) -> Any:
        return function(*args, **dict(static))

    call.__name__ = function.__name__  # For profiles and for JAX's log.
    compiled = jax.jit(call, static_argnums=0)

    @wraps(function)
    def dispatch(*args: Any, **static: Any) -> Any:
        arrays = [leaf for leaf in jax.tree.leaves(args) if isinstance(leaf, jax.Array)]
        if not arrays or isinstance(arrays[0], jax.core.Tracer):
            return function(*args, **static)
        with jax.enable_x64(True):
            return compiled(tuple(static.items()), *jax.device_put(args, arrays[0].sharding))

    return dispatch


@jit_on_device
def cast_array(array: Array, *, dtype: Any) -> Array:
    return array.astype(dtype)


def matmul(left: Array, right: Array) -> Array:
    """`left @ right` at full precision. By default a GPU rounds float32 factors to 10 bits."""
    if namespace(left) is np:
        return left @ right
    # A CPU never does that, and asking it for the highest precision makes it three times slower.
    highest = partial(jnp.matmul, precision="highest")
    return jax.lax.platform_dependent(left, right, cpu=jnp.matmul, default=highest)
