"""Steps under an L1 penalty: each minimises a quadratic model plus the penalty itself.

That is done by Newton's method on the support, which leaves exact zeros elsewhere.
"""

from dataclasses import dataclass, replace

import numpy as np

from jaxlogreg.solvers.objective import Point
from jaxlogreg.solvers.quadratic import Quadratic
from jaxlogreg.solvers.steps import Step

_FAR = 1e-4  # A relative gap at which a fit is sure to take further steps.
_ROUNDS = 200
_ROUGH_ROUNDS, _ROUGH_GAIN = 3, 0.02  # When that far, a round that adds this share is the last.
_NEGLIGIBLE = 1e-4  # Otherwise, one that adds this share.
_LEAST_ENTERING = 16  # Letting in every violator would mostly let in those that leave again.


@dataclass(frozen=True)
class ProximalSteps:
    """The model starts as a sample's Hessian, and each full gradient corrects it."""

    strengths: np.ndarray
    hessian: Quadratic
    last: Point | None = None

    def planned(self, point: Point) -> Step:
        hessian = self.hessian
        if self.last is not None:
            changes = point.theta - self.last.theta, point.gradient - self.last.gradient
            hessian = hessian.corrected(*changes)
        large = _FAR * abs(point.value)
        step, decrease = _minimiser(hessian, point.theta, point.gradient, self.strengths, large)
        return Step(step, decrease, lambda _: replace(self, hessian=hessian, last=point))


def _minimiser(
    hessian: Quadratic, theta: np.ndarray, gradient: np.ndarray, strengths: np.ndarray, large: float
) -> tuple[np.ndarray, float]:
    """The step that minimises g.s + s.H s / 2 + strengths.|theta + s|, and by how much it does.

    The decrease is 0 exactly when the KKT conditions hold at `theta`. One that is `large` shows
    that they are far from holding, and a rough step will then do.
    """
    step, smooth, decrease = np.zeros(len(theta)), gradient, 0.0
    for rounds in range(_ROUNDS):
        position = theta + step
        signs, free = _orthant(position, smooth, strengths, hessian.diagonal)
        slopes = smooth + strengths * signs  # Within the orthant, the penalty is linear.
        move, change, gain, is_whole = _move(
            hessian, position, slopes, signs * (strengths > 0), free
        )
        if not gain > 0:
            break
        # Subtracting keeps a zero exact.
        step = np.where((position + move == 0) & (move != 0), -theta, step + move)
        smooth, decrease = smooth + change, decrease + gain
        is_settled = not (np.abs(smooth) > strengths)[theta + step == 0].any()
        if is_whole and (is_settled or gain < _NEGLIGIBLE * decrease):
            break
        if rounds >= _ROUGH_ROUNDS and decrease > large and gain < _ROUGH_GAIN * decrease:
            break
    return step, decrease


def _orthant(
    position: np.ndarray, smooth: np.ndarray, strengths: np.ndarray, diagonal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The signs to keep to, and which coordinates may move: the support and the worst violators."""
    free = (position != 0) | (strengths == 0)
    excess = np.where(free, 0, np.abs(smooth) - strengths) / np.sqrt(diagonal)
    count = min(np.count_nonzero(excess > 0), max(_LEAST_ENTERING, np.count_nonzero(free)))
    free[np.argsort(-excess)[:count]] = True
    return np.sign(np.where(position != 0, position, -smooth)), free


def _move(
    hessian: Quadratic,
    position: np.ndarray,
    slopes: np.ndarray,
    signs: np.ndarray,
    free: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, float, bool]:
    """A move within the orthant, H times it, its gain, and whether it is a whole Newton step."""

    def measured(move: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        change = hessian.times(move)
        return move, change, -float(move @ (slopes + change / 2))

    # A coordinate that would enter with the wrong sign stays out.
    newton = hessian.solve(free, -slopes)
    while (wrong := (position == 0) & (newton * signs < 0)).any():
        free = free & ~wrong
        newton = hessian.solve(free, -slopes)
    crossing = (position + newton) * signs < 0
    if not crossing.any():
        return *measured(newton), True

    # The first crossing is always safe to stop at. Going further drops many coordinates at once.
    reaches = np.where(crossing, -position / np.where(crossing, newton, 1), np.inf)
    ordered = np.sort(reaches[crossing])
    ranks = np.unique(np.geomspace(1, len(ordered), 8).round().astype(int)) - 1
    moves = (np.where(reaches <= t, -position, t * newton) for t in [*ordered[ranks], 1.0])
    return *max(map(measured, moves), key=lambda each: each[2]), False
