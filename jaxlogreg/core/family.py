"""Chooses between the formulas for two classes and those for more."""

from types import ModuleType

from jaxlogreg.core import formulas, multinomial
from jaxlogreg.core.arrays import Array


def family(z: Array, y: Array) -> ModuleType:
    """The module with `cross_entropy`, `residual`, `curvature` and `curvature_times` for z."""
    return multinomial if z.ndim > y.ndim else formulas


def probabilities(z: Array) -> Array:
    """Of the positive class, for a vector of logits; and of each class, for a matrix."""
    return multinomial.softmax(z) if z.ndim == 2 else formulas.sigmoid(z)
