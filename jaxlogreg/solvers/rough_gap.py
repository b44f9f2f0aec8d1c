"""The height above the minimum, where the estimate of the Hessian is too rough to tell it."""

from dataclasses import dataclass, replace

import numpy as np

from jaxlogreg.solvers.objective import Moments, Objective, Point
from jaxlogreg.solvers.steps import Step, Steps

_WINDOW_SHARE = 6  # A window is this share of the steps so far, and at least two.
_SLOWEST = 0.8  # The most that one window's fall is taken to be of the one before.
_LASSO_BEND = 0.03  # Of the parabola that touches |w| at w. Between twin columns it is that flat.
_YOUNG_DOUBT = 30  # Stands in for the falls, until there have been enough of them.


@dataclass(frozen=True)
class Extrapolating:
    """Steps whose gap is read from how the value has fallen, and bounded through the penalty."""

    inner: Steps
    objective: Objective
    moments: Moments
    values: tuple[float, ...] = ()

    def planned(self, point: Point) -> Step:
        step, values = self.inner.planned(point), (*self.values, point.value)
        window, gap = max(len(values) // _WINDOW_SHARE, 2), _YOUNG_DOUBT * step.gap
        if len(values) > 2 * window:
            earlier, later = -np.diff(values[-1 - 2 * window :: window])
            ratio = min(later / earlier, _SLOWEST) if earlier > 0 else _SLOWEST
            # Near rounding level the falls are noise, and the inner estimate bounds them.
            gap = float(np.clip(later * ratio / (1 - ratio), step.gap, _YOUNG_DOUBT**2 * step.gap))
        return Step(
            step.change,
            gap,
            lambda length: replace(self, inner=step.taken(length), values=values),
            is_sized=True,
            ceiling=self._ceiling(point),
            is_proven=self.objective.lasso is None and self.objective.n_logits == 1,
        )

    def _ceiling(self, point: Point) -> float | None:
        """The gap if nothing but the penalty bent the objective. For L2 it is the duality gap."""
        objective, (diagonal, sums, totals) = self.objective, self.moments
        theta, slopes, bends, from_bias = point.theta, point.gradient, objective.penalty, 0.0
        if objective.tie is None:  # First the bias takes its own Newton step.
            bias_slopes = slopes[-len(totals) :]
            slopes = slopes - (sums * (bias_slopes / totals)).ravel()
            from_bias = bias_slopes @ (bias_slopes / totals)
        if objective.lasso is not None:
            pull = np.where(theta != 0, -np.sign(theta) * objective.lasso, slopes)
            slopes = slopes - pull.clip(-objective.lasso, objective.lasso)
            bends = bends + np.fmin(_LASSO_BEND * objective.lasso / np.abs(theta), diagonal.ravel())
        weights = slice(-len(totals) if objective.tie is None else None)
        terms = np.where(slopes == 0, 0, slopes**2 / bends)[weights]
        # The bias's curvature may be stale, so the result is then doubled.
        ceiling = terms.sum() + from_bias if objective.tie is None else terms.sum() / 2
        return float(ceiling) if np.isfinite(ceiling) else None
