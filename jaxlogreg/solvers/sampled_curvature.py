"""The Hessian of a weighted sample, which is what lets a large fit end in a few passes.

The first sample is drawn blind. Where it may have missed rows that matter (outliers, a nearly
empty column, a rare class's neighbours), one pass scores every row's influence, and a second
sample holds all the influential ones.
"""

from dataclasses import dataclass, replace

import numpy as np

from jaxlogreg.core.logistic import Params
from jaxlogreg.solvers import computations, sampling
from jaxlogreg.solvers.full_curvature import FullCurvature, minimised
from jaxlogreg.solvers.line_search import search
from jaxlogreg.solvers.objective import Objective, Point
from jaxlogreg.solvers.quasi_newton import Accuracy, Curvature
from jaxlogreg.solvers.steps import Steps

_SURVEY_DIRECTIONS = 4  # Scores need be right only to a small factor.
_LEAST_RESIDUAL = 0.1  # Times the mean loss: keeps outliers that are well predicted for now.
_SAMPLE_GAP = 0.01  # Rows of weight 1 are exact in a sample, so solve it as finely as the fit.
_MASKING = 30  # A column's curvature that falls by this factor had rested on an outlier.
_TROUBLED_RATE = 0.85  # Assumed where a second sample was not enough, whatever is measured.
_GROWTH = 2
_SINGLE_CURVATURE = 1e-7  # A float32 gradient resolves directions down to this curvature.
_SINGLE_RENEWALS = 2  # Trouble that outlasts these may be float32's rounding.
_RENEWALS = 4  # Then all the rows are used.


@dataclass(frozen=True)
class SampledCurvature:
    objective: Objective
    sample: FullCurvature
    rng: np.random.Generator
    renewals: int = 0
    may_lack_outliers: bool = False

    @property
    def steps(self) -> Steps:
        return self.sample.steps

    @property
    def renewal_cost(self) -> float:
        share = self.sample.objective.rows.n_rows / self.objective.rows.n_rows
        return 2 + share * (25 + 3 * self.sample.renewal_cost)

    @property
    def renewed_rate(self) -> float:
        return sampling.expected_rate(self.sample.objective.rows.n_rows, self.objective.size)

    @property
    def lifetime(self) -> float:
        return self.sample.lifetime

    def remaining_share(self, rate: float) -> float:
        return self.sample.remaining_share(rate if self.renewals < 2 else max(rate, _TROUBLED_RATE))

    def holds_between(self, before: np.ndarray, after: np.ndarray, slack: float) -> bool:
        return self.sample.holds_between(before, after, slack) and (
            not self.may_lack_outliers or self.objective.bend(before, after) <= slack
        )

    def renewed(self, point: Point) -> tuple[Curvature, Point]:
        objective = self.objective
        if self.lacks_precision or (self._is_single and self.renewals >= _SINGLE_RENEWALS):
            objective = objective.on(objective.rows.in_double())
            point = objective.at(point.theta)
        if self.renewals >= _RENEWALS:
            return FullCurvature.at(objective, point.theta), point

        # The tilt gives the sample the full data's gradient at this point. Its minimum is then a
        # Newton step that follows the influential rows' losses exactly.
        size = self.sample.objective.rows.n_rows * (_GROWTH if self.renewals else 1)
        sample = objective.on(objective.rows.take(*self.influential_draw(objective, point, size)))
        tilted = sample.tilted(point)
        start = FullCurvature.at(tilted, point.theta)
        solved = minimised(start, start.objective.at(point.theta), Accuracy(_SAMPLE_GAP))
        if solved.stop is None and objective.rows.dtype == np.float32:  # Rounding has held it up.
            objective = objective.on(objective.rows.in_double())
            return replace(self, objective=objective).renewed(objective.at(point.theta))
        trial = search(objective, point, solved.theta - point.theta)
        point = point if trial is None else trial.point
        stand_in = replace(sample, rows=start.objective.rows, is_stand_in=True)
        curvature = FullCurvature.at(stand_in, point.theta)
        # A huge outlier's curvature hides lesser ones in its column from the survey.
        was_masked = self.sample.form.diagonal > _MASKING * (
            curvature.form.diagonal + objective.penalty
        )
        renewed = SampledCurvature(
            objective, curvature, self.rng, self.renewals + 1, was_masked.any()
        )
        return renewed.renewed(point) if renewed.lacks_precision else (renewed, point)

    @property
    def lacks_precision(self) -> bool:
        return self._is_single and self.sample.form.whitener.least_curvature < _SINGLE_CURVATURE

    @property
    def _is_single(self) -> bool:
        return self.objective.rows.dtype == np.float32

    def sketch(self, directions: int) -> Params:
        """Random directions along which a row's squared logits sum to about x^T H^-1 x."""
        signs = self.rng.choice([-1.0, 1.0], (self.objective.size, directions))
        noise = signs * self.rng.uniform(0.5, 1.4, signs.shape)  # Never near 0; variance near 1.
        return self.objective.params(self.sample.form.whitener.times(noise / np.sqrt(directions)))

    def influential_draw(self, objective: Objective, point: Point, size: int) -> sampling.Draw:
        rows = objective.rows
        least = _LEAST_RESIDUAL * min(point.value / rows.n_rows, 1.0)
        arguments = objective.params(point.theta), self.sketch(_SURVEY_DIRECTIONS), least
        size = min(size, sampling.largest_size(rows))
        return sampling.by_influence(rows, size, self.rng, computations.influence, *arguments)
