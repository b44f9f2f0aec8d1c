"""Each plot is a function that returns a Matplotlib figure."""

from jaxlogreg.plots.boundary import decision_boundary
from jaxlogreg.plots.fitted import coefficients, convergence
from jaxlogreg.plots.scored import calibration, confusion, precision_recall, roc

__all__ = [
    "calibration",
    "coefficients",
    "confusion",
    "convergence",
    "decision_boundary",
    "precision_recall",
    "roc",
]
