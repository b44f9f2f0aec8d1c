"""What is to be fitted, and how that becomes an objective in well-behaved units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxlogreg.core.arrays import Array, jit_on_device
from jaxlogreg.core.logistic import Params, with_bias
from jaxlogreg.core.penalty import l1_penalty, l2_penalty
from jaxlogreg.resources.foreign import on_host
from jaxlogreg.rows.held import HeldRows
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.rows.source import Rows
from jaxlogreg.solvers import computations
from jaxlogreg.solvers.coordinates import Tie
from jaxlogreg.solvers.objective import Objective

_LARGEST_PENALTY = 1e16  # On a scaled weight. A column of tiny values would otherwise overflow it.


@dataclass(frozen=True)
class Problem:
    """Minimise the summed cross-entropy of `rows` + l1 |w|_1 + l2 |w|^2 / 2.

    The rows' weights have a mean of 1, on which the solvers' constants rely. `unit_weight` is what
    a weight of 1 stands for, and `alpha` is on the user's scale.
    """

    rows: Rows
    alpha: float
    fit_intercept: bool
    names: Sequence[str] | None
    l1_ratio: float = 0.0
    unit_weight: float = 1.0
    is_firth: bool = False  # Whether Jeffreys' prior takes the place of a penalty.

    @property
    def l1(self) -> float:
        return self.alpha * self.l1_ratio / self.unit_weight

    @property
    def l2(self) -> float:
        return self.alpha * (1 - self.l1_ratio) / self.unit_weight

    def on(self, rows: Rows) -> "Problem":
        """On rows whose weights may have any mean."""
        mean = float(rows.class_totals.sum()) / rows.n_rows
        rows = rows.weighted(lambda _: np.array(1 / mean))
        return replace(self, rows=rows, unit_weight=self.unit_weight * mean)

    def in_double(self) -> "Problem":
        return replace(self, rows=self.rows.in_double())

    def scaling(self, indices: np.ndarray) -> Scaling:
        """Units that suit the rows at `indices`."""
        least_spread = np.sqrt(self.l2 / _LARGEST_PENALTY) + self.l1 / _LARGEST_PENALTY
        return self.rows.scaling_for(indices, least_spread)

    def objective(
        self, scaling: Scaling, ridge: float = 0.0, rows: Rows | None = None
    ) -> Objective:
        """`ridge` is an extra penalty on the scaled weights. `rows` are already so scaled."""
        rows = rows or self.rows.scaled(scaling)
        penalty = np.append((np.sqrt(self.l2) * scaling.factor) ** 2 + ridge, 0.0)
        lasso, tie, tied = np.append(self.l1 * scaling.factor, 0.0), None, 0.0
        if not self.fit_intercept:
            origin = scaling.centre * scaling.factor
            # An L1 penalty needs every weight as a coordinate of its own.
            tie = Tie(len(origin), origin) if self.l1 else Tie.through(origin)
            penalty, lasso, tied = tie.free(penalty), tie.free(lasso), penalty[tie.index]
        penalty, lasso = (each.repeat(rows.n_classes or 1) for each in (penalty, lasso))
        return Objective(rows, penalty, tie, tied, lasso=lasso if self.l1 else None)

    def value(self, params: Params) -> float:
        """The objective for each row, in float64, for parameters in the columns' own units."""
        loss, *_ = self.rows.in_double().sum(
            computations.loss_and_gradient, with_bias(params), hot=True
        )
        penalty = l2_penalty(params.weights, self.l2) + l1_penalty(params.weights, self.l1)
        return float(loss + penalty) / self.rows.n_rows

    def null_model(self) -> Params:
        """The best model that ignores the columns, or near it if there are offsets."""
        logs = np.log(self.rows.class_totals)
        bias = logs[1] - logs[0] if self.rows.n_classes is None else logs - logs.mean()
        weights = np.zeros((self.rows.n_columns, *bias.shape))
        if self.rows.extent.has_offsets:
            shift = self.rows.folded(_summed_offsets) / self.rows.n_rows
            bias -= shift if self.rows.n_classes is None else shift - shift.mean()
        return Params(weights, bias if self.fit_intercept else None)


def _summed_offsets(part: HeldRows) -> np.ndarray:
    return on_host(_sum_weighted_rows(part.offsets, part.weights))


@jit_on_device
def _sum_weighted_rows(values: Array, weights: Array | None) -> Array:
    return values.sum(axis=0) if weights is None else weights @ values
