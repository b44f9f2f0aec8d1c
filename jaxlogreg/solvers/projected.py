"""Steps under an L1 penalty, for any number of terms: L-BFGS on those that are free to move.

They are the support, and the zeros whose gradient outweighs the penalty. No step changes a sign.
"""

from dataclasses import dataclass, replace

import numpy as np

from jaxlogreg.solvers.lbfgs import FIRST_SIZE, MEMORY, Pair, inverse_times
from jaxlogreg.solvers.objective import Objective, Point
from jaxlogreg.solvers.steps import Step

_HALVINGS = 60


@dataclass(frozen=True)
class ProjectedSteps:
    """The estimate of the Hessian starts from a multiple of diag(rest) + root root^T."""

    objective: Objective
    rest: np.ndarray
    root: np.ndarray
    pairs: tuple[tuple[np.ndarray, np.ndarray], ...] = ()
    last: Point | None = None

    def planned(self, point: Point) -> Step:
        theta, gradient, pairs = point.theta, point.gradient, self.pairs
        lasso = self.objective.lasso
        assert lasso is not None
        if self.last is not None:
            pairs = (*pairs, (theta - self.last.theta, gradient - self.last.gradient))[-MEMORY:]
        learnt = replace(self, pairs=pairs, last=point)

        free = np.flatnonzero((theta != 0) | (np.abs(gradient) > lasso))
        position, strengths = theta[free], lasso[free]
        signs = np.sign(np.where(position != 0, position, -gradient[free])) * (strengths > 0)
        slopes = gradient[free] + strengths * signs  # While no sign changes, the penalty is linear.
        newton = learnt._solved(free, -slopes)
        # Those that both the step and their own slope would take past 0 go there, and stay.
        ends = ((position + newton) * signs < 0) & ((slopes * signs > 0) | (position == 0))
        if ends.any():
            newton[ends], newton[~ends] = (
                -position[ends],
                learnt._solved(free[~ends], -slopes[~ends]),
            )
        for _ in range(_HALVINGS):
            move = np.where((position + newton) * signs < 0, -position, newton)
            if move @ slopes <= 0:
                break
            newton = np.where(ends, newton, newton / 2)

        change = np.zeros(len(theta))
        change[free] = move
        if self.objective.n_logits > 1:
            change = _balanced(self.objective, theta + change) - theta
        return Step(change, max(-float(move @ slopes) / 2, 0), lambda _: learnt)

    def _solved(self, free: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """By the estimate of the Hessian among the `free` terms alone."""
        if len(free) == 0:
            return vector
        rest, root = self.rest[free], self.root[free]
        pull = root / rest
        scaled = pull / (1 + root @ pull)

        def first(vector: np.ndarray) -> np.ndarray:
            return vector / rest - scaled * (pull @ vector)

        restricted = (Pair.of(step[free], change[free]) for step, change in self.pairs)
        pairs, size = [pair for pair in restricted if pair.bend > 0], FIRST_SIZE
        if pairs:
            size = pairs[-1].bend / (pairs[-1].change @ first(pairs[-1].change))
        return inverse_times(pairs, vector, lambda each: size * first(each))


def _balanced(objective: Objective, theta: np.ndarray) -> np.ndarray:
    """With the least penalty that moving all of a term's classes together can give.

    The loss is flat that way, so steps would only creep. The best shift is the median of the
    penalty's kinks and of the minima of its pieces.
    """
    assert objective.lasso is not None
    weights, n_classes = objective.by_term(theta), objective.n_logits
    l1, l2 = (objective.by_term(each)[:, :1] for each in (objective.lasso, objective.penalty))
    minima = weights.mean(axis=1, keepdims=True) + l1 / l2 * np.linspace(-1, 1, n_classes + 1)
    ordered = np.sort(np.hstack([weights, np.where(np.isnan(minima), 0, minima)]), axis=1)
    return (weights - ordered[:, [n_classes]] * (l1 > 0)).ravel()
