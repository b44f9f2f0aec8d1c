"""How far apart two right gradients may be, given the rounding error of each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core.family import family
from jaxlogreg.core.logistic import Params, logits

SAFETY = 8  # Between the estimate of a right derivative's rounding error and the tolerance.
_DOUBLE = float(np.finfo(np.float64).eps)
_LOGIT_STEP = _DOUBLE ** (1 / 3)  # Balances a central difference's truncation and rounding.


@dataclass(frozen=True)
class Comparison:
    """Two gradients, at the coordinate where they differ most for its tolerance.

    `error` and `tolerance` are relative to the column's mean size, so units do not matter.
    """

    name: str
    coordinate: str
    error: float
    tolerance: float

    @property
    def ok(self) -> bool:
        return self.error <= self.tolerance


class Estimate(NamedTuple):
    name: str
    gradient: np.ndarray
    rounding: np.ndarray  # The error that a right gradient may have, for each coordinate.


def flat(gradient: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(gradient)]).astype(np.float64)


def shaped(theta: np.ndarray, like: Params) -> Params:
    """Undoes `flat`."""
    weights, rest = (
        theta[: like.weights.size].reshape(like.weights.shape),
        theta[like.weights.size :],
    )
    return Params(weights, None if like.bias is None else rest.reshape(like.bias.shape))


class Yardstick:
    """For one loss at one point, whose arrays are NumPy's, in float64."""

    def __init__(
        self, loss: Callable[[Params], Any], params: Params, X: np.ndarray, y: np.ndarray
    ) -> None:
        self._loss, self._params, self._n_rows = loss, params, len(X)
        self._value, z = abs(float(loss(params))), logits(params, X)
        # The size in each row of what each term multiplies.
        sizes = np.abs(X) if params.bias is None else np.column_stack([np.abs(X), np.ones(len(X))])
        n_logits = params.weights[0].size
        with np.errstate(all="ignore"):
            formulas = family(z, y)
            # A user's loss may be a sum where ours is a mean.
            weight = np.fmax(self._value / (formulas.cross_entropy(z, y).mean() + 1e-3), 1)
            # A row's residual is off by one rounding, and by its logit's times the curvature.
            logit_error = sizes @ np.abs(flat(params)).reshape(-1, n_logits).sum(axis=1)
            residual_error = 1 + formulas.curvature(z).reshape(len(X), -1).max(axis=1) * logit_error
            unit, reach = sizes.mean(axis=0), np.cbrt((sizes**3).mean(axis=0))
        self._unit = weight * np.where(unit > 0, unit, 1).repeat(n_logits)
        self._noise = weight * (residual_error @ sizes).repeat(n_logits) / len(X)
        self._reach = reach.repeat(n_logits)

    def computed(self, name: str, gradient: Any, dtype: Any) -> Estimate:
        """A gradient from a formula or from autodiff, in that precision."""
        if (values := flat(gradient)).shape != self._unit.shape:
            raise ValueError(f"grad gave {values.size} numbers for {self._unit.size} parameters.")
        # A long sum's error grows with the root of its length.
        growth = np.sqrt(self._n_rows) * np.nan_to_num(np.abs(values), posinf=0)
        return Estimate(name, values, float(jax.numpy.finfo(dtype).eps) * (self._noise + growth))

    def differences(self) -> Estimate:
        """Central ones. Each step moves a typical logit by the same small amount, in any units."""
        theta, steps = flat(self._params), _LOGIT_STEP / np.where(self._reach > 0, self._reach, 1)

        def slope(index: int) -> float:
            up, down = theta.copy(), theta.copy()
            up[index], down[index] = theta[index] + steps[index], theta[index] - steps[index]
            high, low = (float(self._loss(shaped(each, self._params))) for each in (up, down))
            return (high - low) / (up - down)[index]

        with np.errstate(all="ignore"):
            gradient = np.array([*map(slope, range(len(theta)))])
            loss_error = self._value * (1 + np.log2(self._n_rows)) + self._unit @ np.abs(theta)
            truncation = _LOGIT_STEP**2 * np.fmax(self._unit, self._reach)
            return Estimate("differences", gradient, _DOUBLE * loss_error / steps + truncation)

    def size(self, estimate: Estimate) -> float:
        return float(np.max(np.abs(estimate.gradient) / self._unit))

    def compared(self, first: Estimate, second: Estimate) -> Comparison:
        with np.errstate(all="ignore"):
            errors = np.abs(first.gradient - second.gradient) / self._unit
            tolerances = SAFETY * (first.rounding + second.rounding) / self._unit
            errors = np.where(np.isfinite(errors), errors, np.nan)  # NaN passes no comparison.
            worst = int(np.argmax(np.where(errors == 0, 0, errors / tolerances)))
        weights, coordinate = self._params.weights, "bias"
        if worst < weights.size:
            coordinate = f"weights{list(map(int, np.unravel_index(worst, weights.shape)))}"
        name = f"{first.name} vs {second.name}"
        return Comparison(name, coordinate, float(errors[worst]), float(tolerances[worst]))
