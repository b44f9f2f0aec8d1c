"""Solves one problem at several strengths of its penalty, for each of several folds."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core.arrays import Array, cast_array, jit_on_device, namespace
from jaxlogreg.data.indexing import select_columns
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.rows.source import Rows
from jaxlogreg.solvers import few_pass, sampling
from jaxlogreg.solvers.curvature_forms import is_dense
from jaxlogreg.solvers.driver import drive
from jaxlogreg.solvers.few_pass import Run
from jaxlogreg.solvers.full_curvature import FullCurvature
from jaxlogreg.solvers.lockstep import Fits, InLockstep, Lockstep
from jaxlogreg.solvers.objective import Objective, Point
from jaxlogreg.solvers.outcome import Solution, Stop
from jaxlogreg.solvers.problem import Problem
from jaxlogreg.solvers.quasi_newton import Accuracy, Curvature, QuasiNewton, State
from jaxlogreg.solvers.sampled_curvature import SampledCurvature

_ANCHOR = Accuracy(1.0, checked=False)  # It is only a start, from which each fold lies further.
_ROWS_PER_TERM, _SAMPLE_SHARE = 200, 8  # A step then leaves a hundredth of the gap.
_ON_SAMPLE = QuasiNewton(Accuracy(0.02), max_passes=100)
_FORM_COPIES = 3  # Of each fit's Hessian.
_log = logging.getLogger(__name__)


class Folds(NamedTuple):
    """`masks` gives, for each row of a part and each fold, how many times the row is fitted."""

    size: int
    masks: Callable[[HeldRows], Array]

    def only(self, some: slice) -> "Folds":
        indices = np.arange(self.size)[some]
        if len(indices) == self.size:
            return self
        return Folds(len(indices), lambda part: select_columns(self.masks(part), indices))


@jit_on_device
def _create_full_mask(labels: Array) -> Array:
    return namespace(labels).ones((len(labels), 1))


_ALL_ROWS = Folds(1, lambda part: _create_full_mask(part.labels))


def solve_path(
    problem: Problem,
    alphas: Sequence[float],
    folds: Folds | None,
    tol: float | None,
    max_passes: int,
    seed: int,
) -> list[list[Solution]]:
    """For each fold, a solution for each alpha."""
    folds = folds or _ALL_ROWS
    descending = sorted(set(alphas), reverse=True)
    penalised = [alpha for alpha in descending if alpha > 0]
    found: list[dict[float, Solution]] = [{} for _ in range(folds.size)]
    if penalised and (path := _Path.of(problem, penalised, folds, tol, max_passes, seed)):
        found = path.solved()
    for fold, solutions in enumerate(found):  # Any others go one by one.
        last = None
        for alpha in descending:
            if alpha not in solutions:
                rows = problem.rows.weighted(partial(_mask, folds, fold))
                alone = replace(problem.on(rows), alpha=alpha)
                solutions[alpha] = few_pass.solve(alone, last, tol, max_passes, seed)
            last = solutions[alpha].params
    return [[solutions[alpha] for alpha in alphas] for solutions in found]


def _mask(folds: Folds, fold: int, part: HeldRows) -> Array:
    return cast_array(select_columns(folds.masks(part), fold), dtype=np.float64)


@dataclass(frozen=True)
class _FoldCurvature(SampledCurvature):
    """From a sample that all the fits share. One that needs more gets its own full Hessian."""

    @property
    def renewal_cost(self) -> float:
        return 3 * self.sample.renewal_cost + 3

    def remaining_share(self, rate: float) -> float:
        return super().remaining_share(max(rate, self.renewed_rate))

    def renewed(self, point: Point) -> tuple[Curvature, Point]:
        return FullCurvature.at(self.objective, point.theta), point


@dataclass(frozen=True)
class _Path:
    problem: Problem
    alphas: Sequence[float]  # Descending.
    scaling: Scaling
    rows: Rows  # Scaled, with the rows' own weights.
    together: Rows  # With a column of weights for each fold.
    n_folds: int
    method: QuasiNewton
    rng: np.random.Generator
    lockstep: Lockstep

    @classmethod
    def of(
        cls,
        problem: Problem,
        alphas: Sequence[float],
        folds: Folds,
        tol: float | None,
        max_passes: int,
        seed: int,
    ) -> "_Path | None":
        """None for wide data, whose fits have too little in common to share passes."""
        rng = np.random.default_rng(seed)
        problem, accuracy = few_pass.with_accuracy(replace(problem, alpha=alphas[0]), tol)
        scaling = few_pass.units_for(problem, rng)
        objective = problem.objective(scaling)
        if not is_dense(objective) or few_pass.uses_working_sets(objective):
            return None
        rows, method = objective.rows, QuasiNewton(accuracy, max_passes)
        if 8 * _FORM_COPIES * objective.size**2 * len(alphas) * folds.size > rows.room:
            return None
        together = rows.weighted(folds.masks)
        return cls(problem, alphas, scaling, rows, together, folds.size, method, rng, Lockstep())

    def solved(self) -> list[dict[float, Solution]]:
        folds = self.lockstep.folds(self.together, self.n_folds)
        middle = self._objective(self.alphas[len(self.alphas) // 2], self.rows)
        null = few_pass.as_theta(middle, self.scaling, self.problem.null_model())
        if few_pass.uses_sample(middle):
            fits = self._all_at_once(folds, middle, null)
        else:
            middle.checked_at(null)
            fits = self._alpha_by_alpha(folds, null)
        found: list[dict[float, Solution]] = [{} for _ in folds]
        for (alpha, solutions), (end, history) in zip(
            product(self.alphas, found), fits, strict=True
        ):
            run = Run(end.theta, end.stop or Stop.PASS_LIMIT, history)
            objective = end.curvature.objective
            solutions[alpha] = few_pass.solution(self.problem, objective, self.scaling, run)
        return found

    def _alpha_by_alpha(self, folds: Sequence[Callable[[], Rows]], null: np.ndarray) -> Fits:
        fits, thetas = [], [null] * len(folds)
        for alpha in self.alphas:
            objectives = [self._objective(alpha, view()) for view in folds]
            jobs = [partial(_start, *pair) for pair in zip(objectives, thetas, strict=True)]
            fits += self._driven(self.method, self.lockstep.together(jobs))
            thetas = [end.theta for end, _ in fits[-len(folds) :]]
        return fits

    def _all_at_once(
        self, folds: Sequence[Callable[[], Rows]], middle: Objective, null: np.ndarray
    ) -> Fits:
        """Each fit is first solved on a sample, tilted to have its gradient at one common point."""
        anchor = few_pass.minimise(
            middle, null, None, _ANCHOR, self.method.max_passes, self.rng
        ).theta
        draw = self._influential(middle, anchor)
        samples = self.lockstep.folds(self.together.take(*draw), self.n_folds)
        pairs = [
            (self._objective(alpha, whole()), self._objective(alpha, sample()))
            for alpha, (whole, sample) in product(self.alphas, zip(folds, samples, strict=True))
        ]

        def on_sample(whole: Objective, sample: Objective) -> State:
            return _start(sample.tilted(whole.at(anchor)), anchor)

        def on_all(whole: Objective, sample: Objective, start: State, solved: State) -> State:
            assert isinstance(solved.curvature, FullCurvature)
            # An L1 sample was tethered, and that curvature would hide a gap in flat directions.
            own = (
                solved.curvature if whole.lasso is None else FullCurvature.at(sample, solved.theta)
            )
            curvature = _FoldCurvature(whole, own, self.rng)
            if curvature.lacks_precision:
                curvature = replace(curvature, objective=whole.on(whole.rows.in_double()))
            # A tilt can leave a sample with no minimum, if a column is rare and the penalty slight.
            if solved.stop is not Stop.CONVERGED:
                return State(curvature.objective.at(anchor), curvature)
            gain = start.point.value - solved.point.value + solved.plan.gap
            # A larger gain comes from the penalty, and says little of how well the sample serves.
            gap = gain if gain <= whole.size else math.inf
            return State(curvature.objective.checked_at(solved.theta), curvature, gap=gap)

        starts = self.lockstep.together([partial(on_sample, *pair) for pair in pairs])
        solved = [state for state, _ in self._driven(_ON_SAMPLE, starts)]
        jobs = [
            partial(on_all, *pair, *states)
            for pair, *states in zip(pairs, starts, solved, strict=True)
        ]
        return self._driven(self.method, self.lockstep.together(jobs))

    def _influential(self, objective: Objective, theta: np.ndarray) -> sampling.Draw:
        """A sample that holds every row whose absence from a fold would matter."""
        size = sampling.best_size(self.rows, objective.size)
        blind = objective.on(self.rows.take(*sampling.blind(self.rows, size, self.rng)))
        curvature = SampledCurvature(objective, FullCurvature.at(blind, theta), self.rng)
        size = max(size, min(_ROWS_PER_TERM * objective.size, self.rows.n_rows // _SAMPLE_SHARE))
        return curvature.influential_draw(objective, objective.at(theta), size)

    def _objective(self, alpha: float, rows: Rows) -> Objective:
        return replace(self.problem, alpha=alpha).objective(self.scaling, rows=rows)

    def _driven(self, method: QuasiNewton, starts: Sequence[State]) -> Fits:
        def progress(fits: Fits, _: Any) -> None:
            n_running = sum(end.stop is None for end, _ in fits)
            _log.info("Fitting: %d of %d models to go", n_running, len(fits))

        first = [(start, [start.point.value]) for start in starts]
        return drive(InLockstep(self.lockstep, method), first, progress)[0]


def _start(objective: Objective, theta: np.ndarray) -> State:
    return few_pass.direct_start(objective, objective.at(theta))
