"""A logarithm for compiled passes. In float64, XLA's CPU code calls libm for each value in turn."""

import jax

from jaxlogreg.core.arrays import Array

_TERMS = 17  # Each is at most a ninth of the one before, so the next is below float64's rounding.


@jax.custom_jvp
def log1p(u: Array) -> Array:
    """log(1 + u) for u between 0 and 1, as 2 artanh(u / (2 + u)), which vectorises."""
    t = u / (2 + u)
    total = 0 * t
    for k in reversed(range(_TERMS)):
        total = total * (t * t) + 2 / (2 * k + 1)
    return total * t


log1p.defjvps(lambda tangent, _, u: tangent / (1 + u))
