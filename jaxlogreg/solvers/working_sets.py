"""An L1 penalty on wide data: solve on the columns that matter, then check all the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jaxlogreg.solvers.coordinates import Tie
from jaxlogreg.solvers.objective import Objective, Point
from jaxlogreg.solvers.outcome import Stop
from jaxlogreg.solvers.quasi_newton import Accuracy, QuasiNewton, State

_FIRST_COLUMNS = 48
ROUGH = Accuracy(np.inf, 1e-3, checked=False)  # Enough to tell which columns are next.
_NEARLY_SETTLED = 0.05  # With violators fewer than this share of the support, solve in earnest.
_SETTLED = 1e-2  # At this relative gap, a support has about its last size.
_FEW_TERMS = 250  # On so few, Newton's method is the quicker.
_SLOW_PASSES, _MOST_WEIGHTS = 200, 1500  # After that many passes it is tried on up to this many.

Solve = Callable[[Objective, np.ndarray, Accuracy], tuple[np.ndarray, Stop]]


@dataclass(frozen=True)
class Progress:
    point: Point
    solved: np.ndarray | None = None  # The terms on which `point` is accurate.
    stop: Stop | None = None

    @property
    def theta(self) -> np.ndarray:
        return self.point.theta


@dataclass(frozen=True)
class WorkingSets:
    objective: Objective
    solve: Solve
    accuracy: Accuracy
    max_passes: int

    def stop(self, state: Progress) -> Stop | None:
        """The KKT conditions hold exactly outside the working set, and closely inside it."""
        if state.solved is not None and not (self._excess(state.point)[~state.solved] > 0).any():
            return state.stop
        return Stop.PASS_LIMIT if self.objective.rows.tally.passes >= self.max_passes else None

    def advance(self, state: Progress) -> tuple[Progress, Sequence[float]]:
        objective, theta = self.objective, state.point.theta
        kept = self._by_term((theta != 0) | (objective.lasso == 0)).any(axis=1)
        n_support = np.count_nonzero(kept)
        excess = np.where(kept, -np.inf, self._excess(state.point))
        n_violators = np.count_nonzero(excess > 0)
        is_last = state.solved is not None or n_violators <= _NEARLY_SETTLED * n_support + 1
        # Those that nearly violate the conditions come too, as they may soon do so.
        kept[np.argsort(-excess)[: max(_FIRST_COLUMNS, min(n_support, n_violators))]] = True
        if state.solved is not None:  # From here on the set only grows, so it cannot cycle.
            kept |= state.solved

        numbers = kept.repeat(objective.n_logits)
        accuracy = self.accuracy if is_last else ROUGH
        part, stop = self.solve(_restricted(objective, kept), theta[numbers], accuracy)
        theta = np.zeros(len(theta))
        theta[numbers] = part
        point = objective.at(theta)
        is_stuck = point.value >= state.point.value * (1 - ROUGH.relative)
        solved = kept if is_last else np.zeros_like(kept) if is_stuck else None
        return Progress(point, solved, stop if is_last else None), [point.value]

    def _excess(self, point: Point) -> np.ndarray:
        """For each term, by what share its gradient exceeds the penalty that holds it at 0."""
        assert self.objective.lasso is not None
        return self._by_term(np.abs(point.gradient) / self.objective.lasso - 1).max(axis=1)

    def _by_term(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, self.objective.n_logits)


@dataclass(frozen=True)
class UntilSettled:
    """Steps on all of a sparse matrix, until a working set would be quicker.

    Picking sparse columns costs five passes, so the set must be nearly right from the start.
    """

    method: QuasiNewton

    def stop(self, state: State) -> Stop | None:
        """On a hand-over, `method` itself has no reason to stop."""
        if (stop := self.method.stop(state)) is not None or not self.method.accuracy.checked:
            return stop
        objective, (theta, value, *_) = state.curvature.objective, state.point
        n_terms = theta.reshape(-1, objective.n_logits).any(axis=1).sum()
        is_due = n_terms <= _FEW_TERMS or objective.rows.tally.passes > _SLOW_PASSES
        is_possible = (
            state.gap <= _SETTLED * value and n_terms * objective.n_logits <= _MOST_WEIGHTS
        )
        return Stop.NO_PROGRESS if is_due and is_possible else None

    def advance(self, state: State) -> tuple[State, Sequence[float]]:
        return self.method.advance(state)


def _restricted(objective: Objective, kept: np.ndarray) -> Objective:
    """On some of the terms, which include the bias if there is one."""
    assert objective.lasso is not None
    numbers, tie = kept.repeat(objective.n_logits), objective.tie
    return Objective(
        objective.rows.with_columns(kept[: objective.rows.n_columns]),
        objective.penalty[numbers],
        tie and Tie(int(kept.sum()), tie.combination[kept]),
        lasso=objective.lasso[numbers],
        is_working_set=True,
    )
