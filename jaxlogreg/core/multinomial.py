"""The model for three or more classes, as functions of the logits z. Each runs on JAX or on NumPy.

Axis 1 of z is the class, and y holds each row's class as its position along that axis.
"""

import numpy as np

from jaxlogreg.core.arrays import Array, namespace


def softmax(z: Array) -> Array:
    """exp(z_k) / sum(exp(z)), with no overflow."""
    powers = namespace(z).exp(_lowered(z))
    return powers / powers.sum(axis=1, keepdims=True)


def log_softmax(z: Array) -> Array:
    xp, lowered = namespace(z), _lowered(z)
    return lowered - xp.log(xp.exp(lowered).sum(axis=1, keepdims=True))


def cross_entropy(z: Array, y: Array) -> Array:
    """-log(softmax(z)_y)."""
    return -namespace(z).where(is_own(z, y), log_softmax(z), 0).sum(axis=1)


def residual(z: Array, y: Array) -> Array:
    """The first derivative, softmax(z) - onehot(y), in a form that does not cancel."""
    own = is_own(z, y)
    others = softmax(z) * ~own
    return others - own * others.sum(axis=1, keepdims=True)


def curvature(z: Array) -> Array:
    """The diagonal of the second derivative, p (1 - p)."""
    p = softmax(z)
    return p * (1 - p)


def curvature_times(z: Array, v: Array) -> Array:
    """(diag(p) - p p^T) v, for a direction at each position along v's last axis."""
    p = softmax(z)[..., None]
    return p * (v - (p * v).sum(axis=1, keepdims=True))


def is_own(z: Array, y: Array) -> Array:
    """onehot(y). It is built class by class, as z is, for NumPy is slow along a short axis."""
    xp = namespace(z)
    return xp.moveaxis(xp.arange(z.shape[1]).reshape(-1, *[1] * y.ndim) == y, 0, 1)


def _lowered(z: Array) -> Array:
    """The same model, with a largest logit of 0. An infinite one stands as the largest number."""
    xp = namespace(z)
    top = z.max(axis=1, keepdims=True)
    if xp is np and xp.isfinite(top).all():
        return z - top
    largest = xp.finfo(z.dtype).max
    return xp.clip(z, -largest, largest) - xp.clip(top, -largest, largest)
