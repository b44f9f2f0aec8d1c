"""The default solver: the optimum, with no rate to choose and no need to scale the columns."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core.logistic import Params, with_bias
from jaxlogreg.resources.budget import check_room
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.rows.source import Rows
from jaxlogreg.solvers import sampling
from jaxlogreg.solvers.curvature_forms import DENSE_LIMIT, is_dense, is_thinned
from jaxlogreg.solvers.degeneracy import diagnose
from jaxlogreg.solvers.driver import Method, drive
from jaxlogreg.solvers.firth import FirthObjective
from jaxlogreg.solvers.full_curvature import FullCurvature
from jaxlogreg.solvers.objective import Objective, Point
from jaxlogreg.solvers.outcome import Outcome, Solution, Stop
from jaxlogreg.solvers.pilot import piloted_start
from jaxlogreg.solvers.problem import Problem
from jaxlogreg.solvers.quasi_newton import Accuracy, QuasiNewton, State
from jaxlogreg.solvers.working_sets import ROUGH, Progress, UntilSettled, WorkingSets

DEFAULT_TOL = 1e-6
_DEFAULT_GAP = 0.005  # At the default tol: a tenth of a standard error, in any direction.
_ROUNDING_TOL = 1e-21  # The gap is quadratic, so this leaves 11 digits of the coefficients or more.
_TOL_MARGIN = 12  # The gap that a last step leaves is an estimate, and tol is a promise.
_SINGLE_TOL = 1e-9  # A tighter one is computed in float64, whatever the data.
_SMALL_ROWS, _SMALL_VALUES = 20_000, 1 << 24  # Within both, a fit is solved to rounding level.
_SPARSE_ROWS_PER_TERM = 1000  # With fewer, a blind sample misses too many of the rare columns.
_SCALING_ROWS = 512
_RESCUE_RIDGE = 1e-6  # Picks one finite model where there is no single optimum.
_FIRTH_RIDGE = 0.1  # Its optimum is finite, and a near start for Firth's.
_FIRTH_GAP = 1e-16  # The coefficients are then within 1e-8 standard errors.
_EASED_SIZE, _EASING, _MOST_STAGES = 300, 10.0, 8  # Past that size, by that factor at each stage.
_LEAST_STAGES = 3  # Nearer than this to the penalty that removes every weight, none is needed.
_LEAST_SPARSE_STAGES = 5  # Dense steps cost nothing extra there.
_ENTRIES_PER_COLUMN, _USED_SHARE = 50, 0.8  # With more of either, empty columns are left in.
_WIDE = 300  # With more terms and no sample, an L1 penalty is quicker on working sets.
_BYTES_PER_WEIGHT = 500  # In the vectors of L-BFGS, of its preconditioner and of a pass.
_BYTES_PER_EMPTY_WEIGHT = 40  # In finding that its column is empty, and in the result.
_log = logging.getLogger(__name__)

Watcher = Callable[[Callable[[], Params]], None]  # May ask for the parameters before each step.


class Run(NamedTuple):
    theta: np.ndarray
    stop: Stop
    history: list[float]


def solve(
    problem: Problem,
    init: Params | None,
    tol: float | None,
    max_passes: int,
    seed: int,
    watcher: Watcher = lambda _: None,
) -> Solution:
    _check_room(problem.rows, _BYTES_PER_EMPTY_WEIGHT)
    if (used := _used_columns(problem)) is not None:
        narrow = replace(problem, rows=problem.rows.with_columns(used))
        init = init and Params(init.weights[used], init.bias)
        found = solve(
            narrow, init, tol, max_passes, seed, lambda ask: watcher(lambda: widened(ask(), used))
        )
        return Solution(widened(found.params, used), found.outcome)
    _check_room(problem.rows, _BYTES_PER_WEIGHT)
    rng = np.random.default_rng(seed)
    problem, accuracy = with_accuracy(problem, tol)
    witnesses, fault = diagnose(problem, rng) if problem.alpha == 0 else (None, None)
    scaling = units_for(problem, rng) if witnesses is None else problem.scaling(witnesses)
    objective = problem.objective(
        scaling, _RESCUE_RIDGE if fault else _FIRTH_RIDGE * problem.is_firth
    )
    null = as_theta(objective, scaling, problem.null_model())
    given = None if init is None else as_theta(objective, scaling, init)

    def show(theta: np.ndarray) -> None:
        watcher(lambda: scaling.to_original(objective.params(theta)))

    run = minimise(replace(objective, watcher=show), null, given, accuracy, max_passes, rng)
    if problem.is_firth and fault is None:
        run = _firth(problem, scaling, run.theta, max_passes)
    found = solution(problem, objective, scaling, run)
    if fault is None:
        return found
    return replace(found, outcome=replace(found.outcome, stop=fault.stop, message=fault.message))


def _firth(problem: Problem, scaling: Scaling, start: np.ndarray, max_passes: int) -> Run:
    objective = FirthObjective.of(problem.in_double().objective(scaling), problem.unit_weight)
    method = QuasiNewton(Accuracy(_FIRTH_GAP / problem.unit_weight, checked=False), max_passes)
    return _run(objective, method, objective.started(objective.checked_at(start)))[1]


def _used_columns(problem: Problem) -> np.ndarray | None:
    """Those with an entry, if so many have none that they would be most of a step's cost."""
    rows, extent = problem.rows, problem.rows.extent
    is_full = extent.n_sparse < max(DENSE_LIMIT, extent.n_entries / _ENTRIES_PER_COLUMN)
    if is_full or problem.alpha == 0:
        return None

    def have_entries(part: Any) -> np.ndarray:
        return part.sparse.squared().transposed_times(np.ones(part.n_rows)) != 0

    used = np.append(np.ones(extent.n_dense, bool), rows.folded(have_entries, np.logical_or))
    return used if 0 < used.mean() < _USED_SHARE else None


def widened(params: Params, used: np.ndarray) -> Params:
    """With a weight of 0 for each column that was not `used`."""
    weights = np.zeros((len(used), *params.weights.shape[1:]))
    weights[used] = params.weights
    return Params(weights, params.bias)


def _check_room(rows: Rows, bytes_each: int) -> None:
    n_weights = rows.n_columns * (rows.n_classes or 1)
    advice = "use fewer columns, or bound a table's levels with --hashed"
    check_room(f"A fit of {n_weights:,} weights", n_weights * bytes_each, rows.room, advice)


def with_accuracy(problem: Problem, tol: float | None) -> tuple[Problem, Accuracy]:
    """How closely to solve, and the problem in the precision that this needs."""
    rows = problem.rows
    is_small = rows.n_rows <= _SMALL_ROWS and rows.n_rows * rows.row_size <= _SMALL_VALUES
    is_small &= rows.n_classes is None or rows.n_classes * rows.n_columns <= DENSE_LIMIT
    tol = DEFAULT_TOL if tol is None else min(tol, DEFAULT_TOL)
    tol = _ROUNDING_TOL if is_small else max(tol, _ROUNDING_TOL)
    absolute = _DEFAULT_GAP * tol / DEFAULT_TOL / max(problem.unit_weight, 1)
    return (
        problem.in_double() if tol < _SINGLE_TOL else problem,
        Accuracy(math.inf if is_small else absolute, tol, margin=_TOL_MARGIN),
    )


def uses_sample(objective: Objective) -> bool:
    rows = objective.rows
    return (
        rows.n_rows > _SMALL_ROWS
        and is_dense(objective)
        and not (is_thinned(objective) and rows.n_rows < _SPARSE_ROWS_PER_TERM * objective.size)
        and sampling.can_sample(rows, objective.size)
    )


def uses_working_sets(objective: Objective) -> bool:
    return (
        objective.lasso is not None
        and (objective.rows.n_columns > _WIDE or not is_dense(objective))
        and not uses_sample(objective)
    )


def units_for(problem: Problem, rng: np.random.Generator) -> Scaling:
    return problem.scaling(sampling.blind(problem.rows, _SCALING_ROWS, rng).indices)


def as_theta(objective: Objective, scaling: Scaling, params: Params) -> np.ndarray:
    weights, bias = with_bias(params)
    if objective.n_logits > 1 and objective.lasso is None:  # As the optimum is, and steps are.
        weights, bias = weights - weights.mean(axis=1, keepdims=True), bias - bias.mean()
    return objective.theta(scaling.from_original(Params(weights, bias)))


def solution(problem: Problem, objective: Objective, scaling: Scaling, run: Run) -> Solution:
    weights, bias = scaling.to_original(objective.params(run.theta))
    bias = bias if objective.n_logits == 1 else bias - bias.mean()
    rows, losses = objective.rows, np.array(run.history) / objective.rows.n_rows
    return Solution(
        Params(weights, bias if problem.fit_intercept else None),
        Outcome(run.stop, run.stop.value, rows.tally.passes, losses),
        scaling,
    )


def minimise(
    objective: Objective,
    null: np.ndarray,
    init: np.ndarray | None,
    accuracy: Accuracy,
    max_passes: int,
    rng: np.random.Generator,
) -> Run:
    """`null` is the model that ignores the columns."""
    method = QuasiNewton(accuracy, max_passes)
    if uses_sample(objective):
        return _run(objective, method, piloted_start(objective, null, init, rng))[1]
    point = objective.checked_at(null)
    if init is None and objective.lasso is not None:
        init = _eased_in(objective, point, max_passes, rng)
    if init is not None and (given := objective.at(init)).value < point.value:
        point = given
    if not uses_working_sets(objective):
        start = direct_start(objective, point)
        return _run(objective, method, _as_discriminant(start) if init is None else start)[1]
    sets = WorkingSets(objective, partial(_minimise_part, max_passes), accuracy, max_passes)
    if not objective.rows.is_sparse:
        return _run(objective, sets, Progress(point))[1]
    end, run = _run(objective, UntilSettled(method), direct_start(objective, point))
    if method.stop(end) is not None:
        return run
    return _run(objective, sets, Progress(end.point), run.history[:-1])[1]


def _run(
    objective: Objective, method: Method[Any], start: Any, before: Sequence[float] = ()
) -> tuple[Any, Run]:
    def before_step(state: Any, _: Any) -> None:
        _log.info("Fitting: pass %d", objective.rows.tally.passes)
        if objective.watcher is not None:
            objective.watcher(state.theta)

    end, stop, history = drive(method, start, before_step)
    return end, Run(end.theta, stop, [*before, start.point.value, *history])


def _eased_in(
    objective: Objective, null: Point, max_passes: int, rng: np.random.Generator
) -> np.ndarray | None:
    """A start from stronger penalties. Under a slight one, the first steps are far too dense."""
    assert objective.lasso is not None
    theta, is_penalised = None, objective.lasso > 0
    pulls = np.abs(null.gradient[is_penalised]) / objective.lasso[is_penalised]
    n_stages = int(np.log(pulls.max(initial=1)) / np.log(_EASING))
    least = _LEAST_SPARSE_STAGES if objective.rows.is_sparse else _LEAST_STAGES
    if objective.size <= _EASED_SIZE or n_stages < least:
        return None
    for factor in _EASING ** np.arange(min(n_stages - 1, _MOST_STAGES), 0, -1):
        stronger = replace(
            objective, penalty=factor * objective.penalty, lasso=factor * objective.lasso
        )
        theta = minimise(
            stronger, null.theta, null.theta if theta is None else theta, ROUGH, max_passes, rng
        ).theta
    return theta


def _minimise_part(
    max_passes: int, objective: Objective, theta: np.ndarray, accuracy: Accuracy
) -> tuple[np.ndarray, Stop]:
    start = direct_start(objective, objective.at(theta))
    end, stop, _ = drive(QuasiNewton(accuracy, 10 * max_passes), start)
    return end.theta, stop


def _as_discriminant(start: State) -> State:
    """From the null model, Newton's step times 1 / (1 - R^2) is linear discriminant analysis."""
    objective = start.curvature.objective
    if start.curvature.renewal_cost or objective.lasso is not None:
        return start
    explained = 2 * start.plan.gap / objective.rows.n_rows / max(objective.n_logits - 1, 1)
    return replace(start, reach=1 / (1 - min(explained, 0.5)))


def direct_start(objective: Objective, point: Point) -> State:
    return State(point, FullCurvature.at(objective, point.theta))
