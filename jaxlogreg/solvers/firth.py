"""Firth's method: the loss less half the log determinant of its Hessian, which has a minimum."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from jaxlogreg.solvers import computations
from jaxlogreg.solvers.lbfgs import LbfgsSteps
from jaxlogreg.solvers.objective import Objective, Point
from jaxlogreg.solvers.quasi_newton import State
from jaxlogreg.solvers.whitening import Explicit, unit_diagonal


class Information(NamedTuple):
    root: np.ndarray  # R, for which R R^T is the inverse of the loss's Hessian.
    log_determinant: float


@dataclass(frozen=True, eq=False, kw_only=True)
class FirthObjective(Objective):
    """For two classes. Each point costs three passes, of which two are as slow as a Hessian."""

    unit_weight: float
    is_used: np.ndarray  # A column that never varies has no part in the determinant.
    _latest: dict[bytes, Information | None] = field(default_factory=dict)

    @classmethod
    def of(cls, plain: Objective, unit_weight: float) -> "FirthObjective":
        own: dict[str, Any] = {each.name: getattr(plain, each.name) for each in fields(Objective)}
        is_used = plain.loss_hessian_diagonal(np.zeros(plain.size)) > 0
        return cls(**own, unit_weight=unit_weight, is_used=is_used)

    def at(self, theta: np.ndarray) -> Point:
        point = super().at(theta)
        if (information := self.information(theta)) is None:
            return point._replace(value=math.inf)
        root, log_determinant = information
        pull = self.rows.sum(computations.firth_pull, self.params(theta), self.params(root))
        return point._replace(
            value=point.value - log_determinant / 2 / self.unit_weight,
            gradient=point.gradient + self.pulled_back(pull, theta) / self.unit_weight,
        )

    def information(self, theta: np.ndarray) -> Information | None:
        """None so far out that the Hessian is singular."""
        if (key := theta.tobytes()) not in self._latest:
            self._latest.clear()
            self._latest[key] = self._factored(self.loss_hessian(theta))
        return self._latest[key]

    def started(self, point: Point, held: np.ndarray | None = None) -> State:
        """The state from which to minimise, with any `held` . theta kept as it is."""
        return State(point, _Scoring.at(self, point, held))

    def _factored(self, hessian: np.ndarray) -> Information | None:
        hessian = hessian[np.ix_(self.is_used, self.is_used)]
        if not (np.isfinite(hessian).all() and hessian.diagonal().min() > 1e-300):
            return None
        scale, matrix = unit_diagonal(hessian)
        lower, failed = scipy.linalg.lapack.dpotrf(matrix, lower=True)
        if failed:
            return None
        root = np.zeros((self.size, len(scale)))
        root[self.is_used] = scale[:, None] * scipy.linalg.lapack.dtrtri(lower, lower=True)[0].T
        return Information(root, 2 * float(np.log(lower.diagonal() / scale).sum()))


@dataclass(frozen=True)
class _Scoring:
    """The loss's Hessian. L-BFGS learns the determinant's, which a renewal would only forget."""

    objective: FirthObjective
    steps: LbfgsSteps
    held: np.ndarray | None
    renewal_cost = 2.0
    renewed_rate = 0.9
    lifetime = 10.0

    @classmethod
    def at(cls, objective: FirthObjective, point: Point, held: np.ndarray | None) -> "_Scoring":
        information = objective.information(point.theta)
        assert information is not None
        root = information.root
        if held is not None:
            normal = held @ root
            root = root - np.outer(root @ normal, normal / (normal @ normal))
        return cls(objective, LbfgsSteps(Explicit(root)), held)

    def remaining_share(self, rate: float) -> float:
        return 1.0

    def holds_between(self, before: np.ndarray, after: np.ndarray, slack: float) -> bool:
        return True

    def renewed(self, point: Point) -> tuple["_Scoring", Point]:
        return _Scoring.at(self.objective, point, self.held), point
