"""The Hessian of all of an objective's rows: for a sample, or for data that is small or wide."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from jaxlogreg.solvers.curvature_forms import Form, form_at
from jaxlogreg.solvers.driver import drive
from jaxlogreg.solvers.objective import NotFinite, Objective, Point
from jaxlogreg.solvers.quasi_newton import Accuracy, Curvature, QuasiNewton, State
from jaxlogreg.solvers.steps import Steps

_SINGLE_CURVATURE = 1e-4  # A float32 Gram matrix resolves eigenvalues down to here.
_INNER_PASSES = 300


@dataclass(frozen=True)
class FullCurvature:
    objective: Objective
    form: Form

    @classmethod
    def at(
        cls,
        objective: Objective,
        theta: np.ndarray,
        previous: Form | None = None,
        denoise: bool = False,
    ) -> "FullCurvature":
        """Moves the objective to float64, if float32 cannot resolve its Hessian."""
        if objective.rows.dtype == np.float32:
            with suppress(NotFinite):  # Squares may overflow.
                single = form_at(objective, theta, previous, denoise)
                if single.whitener.least_curvature > _SINGLE_CURVATURE:
                    return cls(objective, single)
        objective = objective.on(objective.rows.in_double())
        return cls(objective, form_at(objective, theta, previous, denoise))

    @property
    def steps(self) -> Steps:
        return self.form.steps

    @property
    def renewal_cost(self) -> float:
        return self.form.renewal_cost

    @property
    def renewed_rate(self) -> float:
        return self.form.trust.renewed_rate

    @property
    def lifetime(self) -> float:
        return self.form.lifetime

    def remaining_share(self, rate: float) -> float:
        return self.form.trust.doubt or 2 * rate / (1 - rate)

    def holds_between(self, before: np.ndarray, after: np.ndarray, slack: float) -> bool:
        """Extreme rows spoil a quadratic model in two ways.

        Even a short step may carry one across the decision boundary. And one's curvature can make
        any gradient look small, then vanish a step later, which shows in the Hessian's diagonal.
        """
        objective, drift = self.objective, self.form.trust.drift
        if not objective.bend(before, after) <= slack:
            return False
        then = self.form.diagonal + objective.penalty
        now = objective.loss_hessian_diagonal(after) + objective.penalty
        holds = (now <= drift * then) & (then <= drift * now)
        if objective.lasso is not None:  # Whether a weight stays at 0 is up to the gradient alone.
            holds |= (after == 0) & (before == 0)
        return bool(holds.all())

    def renewed(self, point: Point) -> tuple["FullCurvature", Point]:
        return FullCurvature.at(self.objective, point.theta, self.form), point


def minimised(curvature: Curvature, start: Point, accuracy: Accuracy) -> State:
    """Solve a sample's objective, or get as near as a bounded number of its passes allows."""
    limit = curvature.objective.rows.tally.passes + _INNER_PASSES
    state, _, _ = drive(QuasiNewton(accuracy, limit), State(start, curvature))
    return state
