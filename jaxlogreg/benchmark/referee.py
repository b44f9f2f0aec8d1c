"""The objective and its minimum in plain float64 NumPy, sharing no code with any contestant."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy.special import expit, log_softmax
from threadpoolctl import threadpool_limits

_VALUES_AT_ONCE = 1 << 19
_KKT = 1e-6  # Of a column's size. The gap is of the order of its square.


class Referee:
    """Coefficients are one vector: the weights, then the intercept if there is one."""

    def __init__(
        self, X: np.ndarray, y: np.ndarray, alpha: float, fit_intercept: bool = True
    ) -> None:
        self._X, self._signs = X, 1 - 2.0 * y
        self._fit_intercept = fit_intercept
        self._centre = np.median(X[:1001], axis=0).astype(np.float64) * fit_intercept
        self._penalty = np.append(np.full(X.shape[1], alpha), [0.0] * fit_intercept)

    def value(self, coefficients: np.ndarray) -> float:
        """Summed over the rows, and so in units of log-likelihood."""
        return self._value(self._centred(coefficients))

    def minimum(self, start: np.ndarray) -> float:
        """By Newton's method, until a step is lost in rounding and moves no live logit."""
        theta = self._centred(start)
        value = self._value(theta)
        for _ in range(200):
            step, length = self._newton_step(theta), 1.0
            while not (lower := self._value(theta + length * step)) <= value * (1 + 1e-15):
                length /= 2
            movement = self._movement(theta, step)
            theta, fall, value = theta + length * step, value - lower, lower
            if fall <= 1e-13 * value and length * movement < 0.1:
                break
        return value

    def _centred(self, coefficients: np.ndarray) -> np.ndarray:
        theta = np.array(coefficients, np.float64)
        theta[-1] += self._centre @ theta[: len(self._centre)]
        return theta

    def _each_piece(self, work: Callable[[np.ndarray, np.ndarray], Any]) -> Iterator[Any]:
        """`work` on the terms and the signs of some rows at a time, on every core."""
        width = self._X.shape[1]
        size = max(_VALUES_AT_ONCE // width, 2 * width)

        def on_piece(start: int) -> Any:
            rows = self._X[start : start + size]
            terms = np.ones((len(rows), len(self._penalty)))
            np.subtract(rows, self._centre, out=terms[:, :width])
            return work(terms, self._signs[start : start + size])

        if len(starts := range(0, len(self._X), size)) < 4:
            yield from map(on_piece, starts)
            return
        with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
            yield from pool.map(on_piece, starts)

    def _value(self, theta: np.ndarray) -> float:
        losses = self._each_piece(
            lambda terms, signs: np.logaddexp(0, signs * (terms @ theta)).sum()
        )
        return float(sum(losses) + (self._penalty * theta) @ theta / 2)

    def _movement(self, theta: np.ndarray, step: np.ndarray) -> float:
        def of(terms: np.ndarray, _: np.ndarray) -> float:
            return np.abs(terms @ step)[np.abs(terms @ theta) < 100].max(initial=0)

        return max(self._each_piece(of))

    def _newton_step(self, theta: np.ndarray) -> np.ndarray:
        def derivatives(terms: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            z = terms @ theta
            root = terms * np.sqrt(expit(z) * expit(-z))[:, None]
            return (signs * expit(signs * z)) @ terms, root.T @ root

        gradient, hessian = self._penalty * theta, np.diag(self._penalty)
        for first, second in self._each_piece(derivatives):
            gradient += first
            hessian += second
        scale = np.where(hessian.diagonal() > 0, hessian.diagonal(), 1) ** -0.5
        balanced = hessian * scale * scale[:, None]
        return -scale * np.linalg.lstsq(balanced, scale * gradient, rcond=1e-14)[0]


class PenalisedReferee:
    """For any penalty and any number of classes, and for a fit at each of several `alphas`.

    Each fit has a row for each logit: the weights, then the intercept.
    """

    def __init__(
        self, X: np.ndarray, y: np.ndarray, alphas: np.ndarray, l1_ratio: float, has_intercept: bool
    ) -> None:
        self._has_intercept = has_intercept
        self._X, self._truth = X.astype(np.float64), y == np.arange(y.max() + 1)[:, None]
        self._l1, self._l2 = alphas * l1_ratio, alphas * (1 - l1_ratio)

    def values(self, fits: np.ndarray) -> np.ndarray:
        losses = [-self._log_probabilities(fit)[self._truth].sum() for fit in fits]
        weights = fits[..., :-1].reshape(len(fits), -1)
        return losses + self._l1 * np.abs(weights).sum(1) + self._l2 * (weights**2).sum(1) / 2

    def minima(self, fits: np.ndarray) -> np.ndarray:
        """The values of fits that claim to be exact, once the KKT conditions have confirmed it."""
        sizes = np.append(
            np.ravel(abs(self._X).sum(axis=0)), self._X.shape[0] if self._has_intercept else np.inf
        )
        for fit, l1, l2 in zip(fits, self._l1, self._l2, strict=True):
            residuals = (np.exp(self._log_probabilities(fit)) - self._truth)[-len(fit) :]
            weights = fit[:, :-1]
            pull = residuals @ self._X + l2 * weights
            excess = np.where(weights == 0, np.abs(pull) - l1, np.abs(pull + l1 * np.sign(weights)))
            if (np.column_stack([excess, np.abs(residuals.sum(axis=1))]) > _KKT * sizes).any():
                raise ValueError("The reference fit does not meet the optimality conditions.")
        return self.values(fits)

    def _log_probabilities(self, fit: np.ndarray) -> np.ndarray:
        logits = fit[:, :-1] @ self._X.T + fit[:, -1:]
        return log_softmax(np.vstack([0 * logits, logits]) if len(fit) == 1 else logits, axis=0)
