"""The penalty on the weights."""

from jaxlogreg.core.arrays import Array, namespace


def l2_penalty(weights: Array, strength: Array | float) -> Array:
    """sum(strength * w^2) / 2, with one strength or one for each weight."""
    return (strength * weights * weights).sum() / 2  # In this order, 0 * huge * huge stays 0.


def l1_penalty(weights: Array, strength: Array | float) -> Array:
    """sum(strength * |w|)."""
    return namespace(weights).abs(strength * weights).sum()
