"""The start of a large fit: solve a blind sample, and decide whether to believe it."""

from dataclasses import replace

import numpy as np

from jaxlogreg.solvers import computations, sampling
from jaxlogreg.solvers.full_curvature import FullCurvature, minimised
from jaxlogreg.solvers.objective import Objective, Point
from jaxlogreg.solvers.quasi_newton import Accuracy, State
from jaxlogreg.solvers.sampled_curvature import SampledCurvature

_NOISE_SHARE = 0.2  # A sample is solved to this share of its own distance from the full optimum.
_FEW_ROWS, _FEW_ROWS_PER_TERM = 2048, 4
_CHECK_DIRECTIONS = 8
_LEVERAGE = 0.1  # A sampled row with more has curvature that rows like it may not share...
_LEVERAGE_OVER_MEAN = 16  # ...unless the sample is so small that chance gives it that much.
_TAILS = 2.0  # A larger ratio between the data's tails and the sample's reveals missed outliers.


def piloted_start(
    objective: Objective, null: np.ndarray, init: np.ndarray | None, rng: np.random.Generator
) -> State:
    """The state after the first pass. `null` is the model that ignores the columns."""
    rows, terms = objective.rows, objective.size
    objective.prepare()

    # A rough Hessian is enough to solve the sample, so only the last one uses all of it.
    few = rows.take(*sampling.blind(rows, max(_FEW_ROWS, _FEW_ROWS_PER_TERM * terms), rng))
    rough = FullCurvature.at(_ridged(objective.on(few), null), null)
    draw = sampling.blind(rows, sampling.best_size(rows, terms), rng)
    sample = objective.on(rows.take(*draw))
    # Counting each row w times puts the sample's optimum about this far from the data's.
    noise = terms / 2 * float(sample.rows.class_totals.sum()) / len(draw.indices)

    ridged = _ridged(sample, null)
    start = ridged.checked_at(null)
    accuracy = Accuracy(_NOISE_SHARE * noise, checked=False)
    solved = minimised(replace(rough, objective=ridged), start, accuracy)
    # The sample's optimum also fits its noise. Shrink that away, as James and Stein would.
    trusted = 1 - noise / max(start.value - solved.point.value, 2 * noise)
    sampled = sample.at(null + trusted * (solved.theta - null))
    if init is not None and (given := sample.at(init)).value <= sampled.value + 3 * noise:
        sampled = given

    sample = replace(sample, rows=solved.curvature.objective.rows, is_stand_in=True)
    curvature = SampledCurvature(
        objective, FullCurvature.at(sample, sampled.theta, denoise=True), rng
    )
    point = objective.checked_at(sampled.theta)
    if _represents(curvature, draw, sampled, point):
        return State(point, curvature)
    renewed, point = curvature.renewed(point)
    return State(point, renewed)


def _ridged(sample: Objective, null: np.ndarray) -> Objective:
    """With one row's worth of pull towards `null`: a sample alone may be separable."""
    totals = sample.rows.class_totals
    shares = totals / totals.sum()
    variances = (shares * (1 - shares))[: sample.n_logits]
    ridge = variances.min() * totals.sum() / sample.rows.n_rows
    return sample.pulled(null, ridge)


def _represents(
    curvature: SampledCurvature, draw: sampling.Draw, sampled: Point, full: Point
) -> bool:
    """Whether the sample's Hessian may stand for the data's."""
    sample = curvature.sample.objective
    if not sampled.tails / _TAILS <= full.tails <= sampled.tails * _TAILS:
        return False
    if curvature.lacks_precision:
        return False
    is_empty = curvature.sample.form.diagonal == 0
    if (full.gradient != sampled.gradient)[is_empty].any():
        return False
    arguments = sample.params(sampled.theta), curvature.sketch(_CHECK_DIRECTIONS)
    leverage = sample.rows.map(computations.leverage, *arguments)
    uncertain = leverage[: len(draw.weights)] * (draw.weights > 1)
    return bool(uncertain.max() <= max(_LEVERAGE, _LEVERAGE_OVER_MEAN * leverage.mean()))
