"""Says how an optax run ended, by comparing it with the true minimum."""

from typing import NamedTuple

import numpy as np

from jaxlogreg.core.logistic import Params
from jaxlogreg.core.penalty import l2_penalty
from jaxlogreg.solvers import computations
from jaxlogreg.solvers.few_pass import DEFAULT_TOL
from jaxlogreg.solvers.outcome import Outcome, Stop
from jaxlogreg.solvers.problem import Problem

_SWING = 0.05  # Steps that can throw the loss up by this share of the gap are too long.
_FAR = 0.1  # A swing this far above the minimum, relatively, is divergence and not just noise.
_SLOW = 0.5  # A run that closes less of its gap, without swinging, had too small a rate.
_SLOW_STEP = 0.005  # Unless it was so short that each step closed this much.
_ROUNDING = 2e-7  # A float32 run sees its objective only this finely.


class Trace(NamedTuple):
    start: Params
    previous: Params
    end: Params
    losses: np.ndarray  # The last is on all the rows, even with minibatches.
    is_minibatch: bool
    overflowed: bool


def verdict(
    problem: Problem, optimum: Outcome, trace: Trace, tol: float | None
) -> tuple[Stop, str]:
    minimum, steps = optimum.loss_history[-1], len(trace.losses) - 1
    first, last = problem.value(trace.start), trace.losses[-1]
    gap = last - minimum
    is_close = gap <= ((DEFAULT_TOL if tol is None else tol) + _ROUNDING) * minimum

    # At the minimum, a line search may divide by a gradient of 0.
    if (trace.overflowed and not is_close) or not np.isfinite(last):
        return Stop.DIVERGED, Stop.DIVERGED.value.format(symptom="overflowed")
    if last - first > _FAR * first:
        symptom = f"rose from {first:.3g} to {last:.3g}"
        return Stop.DIVERGED, Stop.DIVERGED.value.format(symptom=symptom)
    if optimum.stop is Stop.SEPARATED or (is_close and not optimum.converged):
        return optimum.stop, optimum.message
    if is_close:
        return Stop.CONVERGED, Stop.CONVERGED.value

    closed = (first - last) / (first - minimum) if first > minimum else -np.inf
    swings = _swing(problem, trace) > _SWING * gap
    if swings and gap > _FAR * minimum:
        return Stop.DIVERGED, Stop.DIVERGED.value.format(symptom="swings up and down")
    if not swings and 0 <= closed < min(_SLOW, steps * _SLOW_STEP) and gap > _FAR**2 * minimum:
        return Stop.RATE_TOO_SMALL, Stop.RATE_TOO_SMALL.value.format(closed=closed)
    stop = Stop.STEP_LIMIT if not swings and _is_falling(trace.losses[:-1]) else Stop.UNSETTLED
    return stop, stop.value.format(gap=gap)


def _is_falling(history: np.ndarray) -> bool:
    """Whether the last quarter is below the one before, by more than their scatter explains."""
    quarter = len(history) // 4
    if quarter < 2:
        return len(history) < 2 or bool(history[-1] < history[-2])
    earlier, later = history[-2 * quarter :].reshape(2, quarter)
    scatter = np.diff(history[-2 * quarter :]).std() / np.sqrt(quarter)
    return bool(earlier.mean() - later.mean() > 3 * scatter)


def _swing(problem: Problem, trace: Trace) -> float:
    """How far late steps throw the loss up."""
    if not trace.is_minibatch:
        late = trace.losses[len(trace.losses) // 2 :]
        return float((late - np.minimum.accumulate(late)).max())
    # A batch's loss is too noisy to tell, so measure the curvature along the last step.
    bend = problem.rows.sum(computations.secant_curvature, trace.previous, trace.end).sum() / 2
    step = trace.end.weights - trace.previous.weights
    return float(bend + l2_penalty(step, problem.l2)) / problem.rows.n_rows
