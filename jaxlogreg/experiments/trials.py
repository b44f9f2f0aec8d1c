"""A loss on generated rows, with its derivatives from SciPy in float64 as the reference."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.special import expit, softmax

from jaxlogreg.core import logistic
from jaxlogreg.core.logistic import Params
from jaxlogreg.experiments.plan import Plan
from jaxlogreg.resources.devices import choose_device
from jaxlogreg.rows.block import Block
from jaxlogreg.rows.placement import rows_of
from jaxlogreg.rows.scaling import Scaling
from jaxlogreg.solvers.few_pass import units_for
from jaxlogreg.solvers.objective import Objective
from jaxlogreg.solvers.problem import Problem

Record = dict[str, Any]  # One result, as in the JSON.
_CLASSES = 4
_STRENGTH = 1 / 128  # Of the penalised loss, on the scale of its mean.


class Setting(NamedTuple):
    device: str
    loss: str
    rows: int
    columns: int
    dtype: str
    logits: float


def settings_of(plan: Plan) -> Iterator[Setting]:
    grid = product(plan.platforms, plan.losses, plan.sizes, plan.dtypes, plan.logits)
    return (Setting(device, loss, n, d, dtype, z) for device, loss, (n, d), dtype, z in grid)


@dataclass(frozen=True, eq=False)
class Trial:
    """Its arrays are float64, and hold only numbers that the setting's dtype can."""

    setting: Setting
    params: Params
    direction: Params
    X: np.ndarray
    y: np.ndarray
    strength: float

    @classmethod
    def of(cls, setting: Setting, seed: int) -> "Trial":
        rng, classes = np.random.default_rng(seed), (_CLASSES,) * (setting.loss == "multinomial")
        X = rng.standard_normal((setting.rows, setting.columns)) + rng.uniform(
            -1, 1, setting.columns
        )
        params, direction = (
            Params(rng.standard_normal((setting.columns, *classes)), rng.standard_normal(classes))
            for _ in range(2)
        )
        scale = setting.logits / np.abs(logistic.logits(params, X)).max()
        params = Params(scale * params.weights, scale * params.bias)
        y = rng.random(setting.rows) * (classes or (2,))[0]  # So that some logits are far wrong.
        y = y / 2 if setting.loss == "proportions" else np.floor(y)
        params, direction, X, y = jax.tree.map(
            lambda array: np.asarray(array, setting.dtype).astype(np.float64),
            (params, direction, X, y),
        )
        return cls(setting, params, direction, X, y, _STRENGTH * (setting.loss == "penalised"))

    def sent(self, tree: Any, dtype: str | None = None) -> Any:
        """On the setting's device, in its precision. Call this with `jax.enable_x64` on."""
        cast = jax.tree.map(lambda leaf: np.asarray(leaf, dtype or self.setting.dtype), tree)
        return jax.device_put(cast, choose_device(self.setting.device))

    def bound(self, function: Callable[..., Any], dtype: str | None = None) -> Callable[..., Any]:
        """A function of some parameters, from one that also takes X, y and the strength."""
        rest = self.sent((self.X, self.y, self.strength), dtype)
        return lambda *params: function(*self.sent(params, dtype), *rest)

    @cached_property
    def logits(self) -> np.ndarray:
        return self.X @ self.params.weights + self.params.bias

    def gradient(self) -> Params:
        """X^T (p - y) / n."""
        z, y = self.logits, self.y
        errors = expit(z) - y if z.ndim == 1 else softmax(z, 1) - np.eye(_CLASSES)[y.astype(int)]
        return self._gathered(errors, self.params)

    def hessian_product(self) -> Params:
        """X^T diag(p (1 - p)) X v / n; or for more classes, with diag(p) - p p^T in the middle."""
        z, moves = self.logits, self.X @ self.direction.weights + self.direction.bias
        if z.ndim == 1:
            return self._gathered(expit(z) * expit(-z) * moves, self.direction)
        p = softmax(z, 1)
        return self._gathered(p * (moves - (p * moves).sum(1, keepdims=True)), self.direction)

    @contextmanager
    def as_solved(self) -> Iterator[tuple[Objective, Scaling]]:
        """The objective that a fit would make of it, and the units that the fit would choose."""
        is_multinomial = self.logits.ndim == 2
        labels = self.y.astype(np.int32) if is_multinomial else self.y
        labels = labels == 1 if self.setting.loss in ("binary", "penalised") else labels
        rows = rows_of(Block(self.sent(self.X), labels), _CLASSES if is_multinomial else None)
        problem = Problem(rows, self.strength * len(labels), True, None)
        with np.errstate(all="ignore"):
            scaling = units_for(problem, np.random.default_rng(0))
            yield problem.objective(scaling), scaling

    def from_solver(self, derivative: np.ndarray, objective: Objective, scaling: Scaling) -> Params:
        """A derivative of the solver's sum in its own units, as one of the mean in the columns'."""
        weights, bias = objective.params(derivative / len(self.y))
        return Params(
            (weights.T / scaling.factor).T + np.multiply.outer(scaling.centre, bias), bias
        )

    def _gathered(self, by_row: np.ndarray, penalised: Params) -> Params:
        weights = self.X.T @ by_row / len(by_row) + self.strength * penalised.weights
        return Params(weights, by_row.mean(axis=0))
