"""The model, row by row, as functions of the logit z. Each runs on JAX or on NumPy.

No formula here has a derivative rule of its own: autodiff sees only arithmetic.
"""

from collections.abc import Callable

import numpy as np

from jaxlogreg.core.arrays import Array, namespace

Log1p = Callable[[Array], Array] | None  # A replacement for the namespace's log1p.


def _decay(z: Array) -> Array:
    """exp(-|z|), which cannot overflow."""
    xp = namespace(z)
    # At z = 0 autodiff must take the same branch as the callers do, which `abs` may not.
    return xp.exp(-np.abs(z) if xp is np else z * (1 - 2 * (z >= 0).astype(z.dtype)))


def sigmoid(z: Array) -> Array:
    """1 / (1 + exp(-z)), accurate in both tails."""
    decay = _decay(z)
    return ((z >= 0) + (z < 0) * decay) / (1 + decay)


def cross_entropy(z: Array, y: Array, log1p: Log1p = None) -> Array:
    """-y log(sigmoid(z)) - (1 - y) log(1 - sigmoid(z)), with no epsilon."""
    xp = namespace(z)
    slope = (z >= 0).astype(z.dtype) - y  # Far from z = 0, the loss is the line slope * z.
    certain_and_right = xp.isinf(z) & (slope == 0)
    return slope * xp.where(certain_and_right, 0, z) + (log1p or xp.log1p)(_decay(z))


def residual(z: Array, y: Array) -> Array:
    """The first derivative, sigmoid(z) - y, in a form that does not cancel when it is small."""
    decay, likelier_class = _decay(z), (z >= 0).astype(z.dtype)
    return likelier_class - y + (1 - 2 * likelier_class) * decay / (1 + decay)


def curvature(z: Array) -> Array:
    """The second derivative, sigmoid(z) * sigmoid(-z)."""
    decay = _decay(z)
    return decay / (1 + decay) ** 2


def curvature_times(z: Array, v: Array) -> Array:
    """For a direction at each position along v's last axis."""
    return curvature(z)[..., None] * v
